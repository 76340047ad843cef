"""One A4 page, with fallback fonts for patient ids in other scripts."""

import io
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path

import matplotlib
from fontTools.ttLib import TTFont
from fpdf import FPDF
from matplotlib.figure import Figure

from app.domain.results import NOTICE
from app.reports.figures.canvas import png

_FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")
_MAIN = str(_FONTS / "DejaVuSans.ttf")
_FALLBACKS = (
    str(files("fontpkg_noto_sans") / "files" / "NotoSans[wdth,wght].ttf"),
    str(files("fontpkg_noto_sans_thai") / "files" / "NotoSansThai[wdth,wght].ttf"),
    str(files("noto_cjk_sans_otc") / "NotoSansCJK-Regular.ttc"),
)
_MARGIN_MM, _FOOT_MM = 14, 280


class Sheet:
    """An A4 page. Text is laid out first, and figures shrink to fit the room that it leaves."""

    def __init__(self, title: str) -> None:
        self._pdf = pdf = FPDF(format="A4")
        pdf.set_title(title)
        pdf.set_lang("en")
        pdf.set_margin(_MARGIN_MM)
        pdf.set_auto_page_break(False)
        pdf.add_font("main", "", _MAIN)
        pdf.add_font("main", "B", _FONTS / "DejaVuSans-Bold.ttf")
        # It would replace its usual mark for the page count, even inside a patient's id.
        pdf.alias_nb_pages(None)  # type: ignore[arg-type]
        pdf.add_page()
        self._added: list[str] = []
        pdf.set_y(_FOOT_MM + 2)
        self.text(NOTICE, 7.5)
        pdf.set_y(_MARGIN_MM)

    @property
    def y(self) -> float:
        return self._pdf.get_y()

    def text(self, words: str, size: float = 8.5, *, bold: bool = False) -> None:
        pdf = self._pdf
        pdf.set_font("main", "B" if bold else "", size)
        pdf.set_text_shaping(any(ord(letter) > 0x2FF for letter in words), direction="ltr")
        pdf.multi_cell(0, size * 0.46, self._printable(words), align="L", new_x="LMARGIN")

    def heading(self, words: str) -> None:
        self._pdf.ln(2)
        self.text(words, 9.5, bold=True)

    def finding(self, headline: str, sentences: Iterable[str], cautions: Iterable[str]) -> None:
        pdf = self._pdf
        pdf.ln(2)
        pdf.line(_MARGIN_MM, self.y, pdf.w - _MARGIN_MM, self.y)
        pdf.ln(2)
        self.text(headline, 16, bold=True)
        self.text(" ".join(sentences), 9.5)
        if warning := " ".join(cautions):
            self.text(warning, 9.5, bold=True)

    def table(self, rows: Sequence[Sequence[str]], widths_mm: Sequence[float]) -> None:
        """Adds a table, a line a row. It has no fallback fonts, so pass only our own words."""
        self._pdf.set_font("main", "", 8)
        self._pdf.set_text_shaping(False)
        for row in rows:
            for cell, width in zip(row, widths_mm, strict=False):
                self._pdf.cell(width, 3.9, cell)
            self._pdf.ln()

    def finished(self, rows: Sequence[Sequence[Figure]]) -> bytes:
        pdf, top = self._pdf, self.y + 3
        sizes = [[25.4 * each.get_size_inches() for each in row] for row in rows if row]
        if sizes and top < _FOOT_MM - 20:
            widest = max(sum(width for width, _ in row) for row in sizes)
            heights = [max(height for _, height in row) for row in sizes]
            scale = min(pdf.epw / widest, (_FOOT_MM - top) / sum(heights), 1.2)
            for row, height in zip(filter(None, rows), heights, strict=True):
                left = float(_MARGIN_MM)
                for drawn in row:
                    width = scale * 25.4 * drawn.get_figwidth()
                    pdf.image(io.BytesIO(png(drawn)), left, top, width)
                    left += width
                top += scale * height
        return bytes(pdf.output())

    def _printable(self, words: str) -> str:
        """Loads the fonts that the text needs. A character that none has is shown by its code."""
        shown = []
        for letter in words:
            font = next((f for f in (_MAIN, *_FALLBACKS) if ord(letter) in _characters(f)), None)
            if font and font not in (_MAIN, *self._added):
                self._added.append(font)
                self._pdf.add_font(f"extra{len(self._added)}", "", font)
                names = [f"extra{n + 1}" for n in range(len(self._added))]
                self._pdf.set_fallback_fonts(names, exact_match=False)
            shown.append(letter if font else f"[U+{ord(letter):04X}]")
        return "".join(shown)


@cache
def _characters(path: str) -> frozenset[int]:
    with TTFont(path, fontNumber=0, lazy=True) as font:
        return frozenset(font.getBestCmap())
