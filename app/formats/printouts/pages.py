"""Reading a PDF's first page, as words with their positions or as a picture."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import pypdfium2

from app.formats.errors import unreadable
from app.formats.printouts import unknown_layout

_MOST_CHARACTERS, _PICTURE_PIXELS = 20_000, 1600
_NEXT_LABEL = r"(?:^| )(?:DOB|Sex|Exam\.|Date|Time|Age|Stimulus|Strategy|Background):"


@dataclass(frozen=True)
class Word:
    """A word on a PDF's page, with its bounding box in points from the lower left corner."""

    text: str
    left: float
    bottom: float
    right: float
    top: float

    @property
    def x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def height(self) -> float:
        return self.top - self.bottom

    def is_level_with(self, other: "Word") -> bool:
        return abs(self.bottom - other.bottom) < 0.4 * self.height


@dataclass(frozen=True)
class Page:
    """A PDF's first page, with its `words` in drawing order. `pages` is the file's page count."""

    words: list[Word]
    width: float
    height: float
    pages: int

    @cached_property
    def text(self) -> str:
        """The page's text, line by line from the top. A tab stands for a wide gap between words."""
        rows: list[list[Word]] = []
        for word in sorted(self.words, key=lambda each: -each.bottom):
            if not (rows and word.is_level_with(rows[-1][0])):
                rows.append([])
            rows[-1].append(word)
        return "\n".join(_line(sorted(row, key=lambda each: each.left)) for row in rows)

    def after(self, label: str) -> str:
        """The text after a label and its colon. Empty if the label is missing or occurs twice.

        `label` is a regular expression.
        """
        found = re.findall(rf"(?<!\S)(?:{label}):[ \t]?([^\t\n]*)", self.text, re.IGNORECASE)
        texts = {re.split(_NEXT_LABEL, each)[0].strip() for each in found}
        # If nothing is filled in, another label follows.
        texts = {each for each in texts if each.strip("-") and not re.search(":( |$)", each)}
        return texts.pop() if len(texts) == 1 else ""


def read_page(data: bytes) -> Page:
    with _opened(data) as document:
        page = document[0]
        text = page.get_textpage()
        if not 0 < text.count_chars() <= _MOST_CHARACTERS:
            raise unknown_layout(
                "The PDF is a scanned picture, or has too much text to be a device's report."
            )
        return Page(_words(text), page.get_width(), page.get_height(), len(document))


def picture(data: bytes) -> bytes:
    """Renders a PDF's first page as a PNG, so that a browser never has to open the PDF."""
    with _opened(data) as document, io.BytesIO() as png:
        page = document[0]
        page.render(scale=_PICTURE_PIXELS / max(*page.get_size(), 1)).to_pil().save(
            png, "PNG", compress_level=1
        )
        return png.getvalue()


@contextmanager
def _opened(data: bytes) -> Iterator[pypdfium2.PdfDocument]:
    damaged = unreadable("The PDF is damaged, cut short or has a password. Export it again.")
    # PDFium would repair a file that is cut short, and return only part of its text.
    if b"%%EOF" not in data[-1024:]:
        raise damaged
    try:
        with pypdfium2.PdfDocument(data) as document:
            yield document
    except pypdfium2.PdfiumError:
        raise damaged from None


def _words(text: pypdfium2.PdfTextPage) -> list[Word]:
    words: list[Word] = []
    is_in_word = False
    for index in range(text.count_chars()):
        code = pypdfium2.raw.FPDFText_GetUnicode(text, index)
        if code > 0xFFFF or (letter := chr(code)).isspace() or not letter.isprintable():
            # The sign in "< 0" belongs to the number.
            is_in_word = is_in_word and words[-1].text == "<"
            continue
        own = Word(letter, *text.get_charbox(index, loose=True))
        if is_in_word and _continues(last := words[-1], own):
            corner = min(last.left, own.left), min(last.bottom, own.bottom)
            far = max(last.right, own.right), max(last.top, own.top)
            words[-1] = Word(last.text + letter, *corner, *far)
        elif own.height > 0:
            words.append(own)
        is_in_word = bool(words)
    return words


def _continues(word: Word, letter: Word) -> bool:
    """True if a letter on a PDF's page lies close enough after a word to be part of it."""
    gap = (0.6 if word.text == "<" else 0.2) * letter.height
    is_beside = letter.is_level_with(word) and abs(letter.left - word.right) < gap
    is_above = abs(letter.bottom - word.top) < 0.2 * (letter.right - letter.left)
    return is_beside or (is_above and word.left < letter.x < word.right)


def _line(row: list[Word]) -> str:
    spaced = ((" ", "\t")[b.left - a.right > a.height] + b.text for a, b in pairwise(row))
    return row[0].text + "".join(spaced)
