"""Finding the header in a CSV or xlsx table, and reading the rows under it as text."""

import csv
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from statistics import median_high

from app.domain.errors import InvalidInput, PapillaError, TooLarge
from app.formats.errors import invalid_table
from app.formats.tables import workbooks
from app.formats.tables.headers import Columns, column_name, without_eye
from app.formats.tables.workbooks import MAX_COLUMNS
from app.formats.text import decoded, lines_of

MAX_BYTES = 32 * 2**20
SEPARATORS = ",;\t| "
_IDS = "patient_id", "external_id"
TITLE_ROWS = 100

_MAX_ROWS, _LONGEST_TITLE = 1_000_000, 80
_FULL_HEADER_COLUMNS = 4
"""A complete header names at least four columns: the patient, the eye, the date and a value."""

_CHANGES_MEANING = re.compile(
    r"(target|goal|baseline|previous|prior|max|maximum|peak|highest|corrected|change|slope"
    r"|macula|macular|10_2)(_|$)"
)
"""Matches words, such as "Target", that change the meaning of the title below them."""

_Lines = Iterator[tuple[int, list[str]]]


class NoHeader(InvalidInput):
    """Raised for a table in which no line names a known column."""


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a table, with a cell for each known column.

    `fault` is set if the row has the wrong number of cells. `titles` is set in a table with columns
    for both eyes, and holds this eye's titles.
    """

    number: int
    cells: tuple[str, ...]
    fault: str | None = None
    titles: Mapping[str, str] | None = None


@dataclass(frozen=True)
class Sheet:
    """A table's rows as text. `titles` maps Papilla's column names to the titles in the file."""

    titles: dict[str, str]
    ignored: list[str]
    rows: list[Row]

    def column(self, name: str) -> set[str]:
        if name not in self.titles:
            return set()
        index = list(self.titles).index(name)
        return {row.cells[index] for row in self.rows if not row.fault} - {""}


def is_workbook(data: bytes) -> bool:
    return data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def require_table_size(file_bytes: int) -> None:
    if file_bytes > MAX_BYTES:
        raise TooLarge("too_large", "The table is over the limit of 32 MB. Split it.")


def read_sheet(
    data: bytes, columns: Columns, sheet: str | None = None, encoding: str | None = None
) -> Sheet:
    with _opened(data, columns, sheet, encoding) as (lines, other_sheets):
        found = _sheet(lines, columns, ragged=is_workbook(data))
    return replace(found, ignored=found.ignored + other_sheets)


def read_header(
    data: bytes, columns: Columns, sheet: str | None = None, encoding: str | None = None
) -> list[str]:
    return read_top(data, columns, 0, sheet, encoding)[0]


def read_top(
    data: bytes, columns: Columns, rows: int, sheet: str | None, encoding: str | None
) -> list[list[str]]:
    with _opened(data, columns, sheet, encoding) as (lines, _):
        return [cells[: MAX_COLUMNS + 1] for _, cells in islice(lines, rows + 1)] or [[]]


@contextmanager
def _opened(
    data: bytes, columns: Columns, sheet: str | None, encoding: str | None
) -> Iterator[tuple[_Lines, list[str]]]:
    """Yields a table's lines, starting at the header, and the names of any unread xlsx sheets."""
    if not is_workbook(data):
        yield _text(decoded(data, encoding), columns, len(data)), []
        return
    require_table_size(len(data))
    if not data.startswith(b"PK"):
        raise invalid_table(
            "The file is an old or protected Excel workbook. Save it as xlsx or CSV."
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            yield _workbook(data, columns, sheet)
    except (PapillaError, MemoryError):
        raise
    except Exception as error:
        # The reader raises all manner of errors on damaged files, and may quote them.
        raise invalid_table(
            "The workbook is damaged, or is not xlsx. Save it again as xlsx."
        ) from error


def split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """Splits CSV lines into cells, and refuses an unclosed quote that would swallow whole rows."""
    reader, read = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    with suppress(csv.Error):
        for cells in reader:
            if reader.line_num > read + 1 and any(_holds_a_row(c, separator, cells) for c in cells):
                break
            yield cells
            read = reader.line_num
        else:
            return
    raise invalid_table(
        f'A quote (") is left open in or after line {read + 1}. Close or delete it.'
    )


def _holds_a_row(cell: str, separator: str, row: list[str]) -> bool:
    later = cell.splitlines()[1:]
    return any(line.count(separator) >= max(len(row) - 2, 2) for line in later)


def _text(text: str, columns: Columns, file_bytes: int) -> _Lines:
    if not text or text.isspace():
        raise invalid_table("The file is empty. Export it again.")
    top = [line[:50_000] for line in islice(lines_of(text), TITLE_ROWS)]
    worded = [start for start, line in enumerate(top) if re.search(r"[^\W\deE]", line)]
    counts = {
        (start, separator): columns.count(next(split([top[start]], separator)))
        for separator in SEPARATORS
        for start in worded
    }
    if not any(counts.values()):
        raise _no_header()
    require_table_size(file_bytes)
    separator = max(counts, key=counts.__getitem__)[1]
    start = _header_among({start: counts[start, separator] for start in worded})
    above = next(split([top[start - 1]], separator)) if start else []
    lines = split(islice(lines_of(text), start, None), separator)
    return _under_one_header(above, enumerate(lines, start + 1), columns)


def _workbook(data: bytes, columns: Columns, wanted: str | None) -> tuple[_Lines, list[str]]:
    every = workbooks.worksheets(data)
    pages = [page for page in every[:50] if wanted in (None, page.title)]
    tops = [list(islice(workbooks.rows_of(page), TITLE_ROWS)) or [[]] for page in pages]
    counts = [list(map(columns.count, top)) for top in tops]
    least = min(max(map(max, counts), default=0), _FULL_HEADER_COLUMNS)
    best = [i for i, each in enumerate(counts) if max(each) >= least]
    if not pages or (best[1:] and least):
        raise invalid_table(
            f"Name one of the workbook's {len(every)} sheets in the `sheet` option, and send the "
            "file once for each sheet."
        )
    page, start = pages[best[0]], _header_among(dict(enumerate(counts[best[0]])))
    ids = [i for i, name in enumerate(columns.names(tops[best[0]][start])) if name in _IDS]
    rows = workbooks.unmerged(page, workbooks.rows_of(page, ids))
    above = tops[best[0]][start - 1] if start else []
    filled = (each for each, top in zip(pages, tops, strict=True) if any(map(any, top)))
    others = [f"sheet {each.title[:_LONGEST_TITLE]}" for each in filled if each is not page]
    return _under_one_header(above, islice(enumerate(rows, 1), start, None), columns), others


def _under_one_header(above: list[str], lines: _Lines, columns: Columns) -> _Lines:
    """Merges a header that is spread over two or three lines into one line."""
    if not (first := list(islice(lines, 2))):
        return lines
    (number, header), *rest = first
    joined = _joined(above, header, columns)
    # A line's first cell may be the title of the whole table.
    groups = map(column_name, above[1:MAX_COLUMNS])
    is_grouped = any(_CHANGES_MEANING.match(g) or without_eye(f"{g}_x")[1] for g in groups)
    if is_grouped or columns.count(joined) > columns.count(header):
        header = joined
    if rest and _are_titles(first[0][1], rest[0][1], columns):
        header = _joined(header, rest.pop()[1], columns)
    return chain([(number, header)], rest, lines)


def _are_titles(header: list[str], below: list[str], columns: Columns) -> bool:
    """True if the line below a table's header is a second header line, such as a line of units."""
    if not any(map(str.strip, below)) or any(re.match(r"\s*[-+<]?\d", cell) for cell in below):
        return False
    names = columns.names(header[:MAX_COLUMNS])
    own = zip(names, header, below, strict=False)
    has_no_id = any(name == "patient_id" and cell.strip() in ("", top) for name, top, cell in own)
    knows_more = columns.count(_joined(header, below, columns)) > columns.count(header)
    return knows_more or (has_no_id and "acquired_at" in names)


def _joined(upper: list[str], lower: list[str], columns: Columns) -> list[str]:
    """Merges two header lines. An empty upper cell takes the nearest title on its left."""
    titles, group = [], ""
    for top, own in islice(zip_longest(upper, lower, fillvalue=""), MAX_COLUMNS + 1):
        group = top.strip() or group
        both = f"{group} {own}" if own.strip() not in ("", top.strip()) else top
        is_better_alone = columns.count([own]) > columns.count([both])
        titles.append(
            own if is_better_alone and not _CHANGES_MEANING.match(column_name(group)) else both
        )
    return titles


def _header_among(counts: Mapping[int, int]) -> int:
    """Picks the header line. `counts` gives the number of known column titles in each line."""
    enough = max(_FULL_HEADER_COLUMNS, max(counts.values()) // 2)
    return max(counts, key=lambda line: min(counts[line], enough))


def _sheet(lines: _Lines, columns: Columns, ragged: bool) -> Sheet:
    """Reads a table's header and rows. With `ragged`, a row may be shorter than the header."""
    header = [title.strip() for title in next(lines, (0, []))[1]]
    if len(header) > MAX_COLUMNS:
        raise TooLarge("too_large", f"The table has over {MAX_COLUMNS:,} columns. Delete some.")
    names = columns.names(header)
    if not (kept := [i for i, name in enumerate(names) if name]):
        raise _no_header()
    if twice := [names[i] for i in kept if names.count(names[i]) > 1]:
        raise invalid_table(f"The header names {twice[0]} twice. Rename or delete one.")
    rows, untitled = _rows(lines, header, kept, ragged)
    if next(lines, None) or not rows:
        raise invalid_table(
            "The table has a header but no rows, or has millions of empty ones. Export it again."
        )
    # Each bad row repeats its column's title, so a long one is cut.
    titles = [title[:_LONGEST_TITLE] for title in header]
    ignored = [title for title, name in zip(titles, names, strict=True) if title and not name]
    ignored += [f"column {i + 1} (no title)" for i in sorted(untitled)]
    return Sheet({str(names[i]): titles[i] for i in kept}, ignored, rows)


def _rows(
    lines: _Lines, header: list[str], kept: list[int], ragged: bool
) -> tuple[list[Row], set[int]]:
    """Reads a table's rows, and notes the columns that hold values but have no header."""
    blank, untitled = [i for i, title in enumerate(header) if not title], set[int]()
    rows, widths, titles = list[Row](), list[int](), {header[i] for i in kept}
    for number, line in islice(lines, 2 * _MAX_ROWS):
        if not any(cells := list(map(str.strip, line))) or cells == header:
            continue
        if len(titles.intersection(cells)) > 2:
            raise invalid_table(
                f"Row {number} is another header, with other columns. Send each table separately."
            )
        if len(rows) == _MAX_ROWS:
            raise TooLarge("too_large", f"The table has over {_MAX_ROWS:,} rows. Split it.")
        fits = (ragged or len(cells) > kept[-1]) and not any(cells[len(header) :])
        fault = None if fits else _wrong_width(len(cells), len(header))
        widths.append(len(cells))
        cells += [""] * (len(header) - len(cells))
        untitled.update(i for i in blank if cells[i])
        # Cells repeat, so one copy of each keeps a long table small.
        rows.append(Row(number, tuple([sys.intern(cells[i]) for i in kept]), fault))
    # All rows may end in a spare separator. If only a few are longer, their cells have shifted.
    most = MAX_COLUMNS + 1 if ragged else max(len(header), median_high(widths or [0]))
    return [
        row if width <= most else replace(row, fault=_wrong_width(width, len(header)))
        for row, width in zip(rows, widths, strict=True)
    ], untitled


def _wrong_width(cells: int, titles: int) -> str:
    return (
        f"The row has {cells} cells, but the header has {titles}. Look for a stray or missing "
        "separator, such as a comma."
    )


def _no_header() -> NoHeader:
    return NoHeader(
        "invalid_table",
        "The table has no header with a known column. Name its columns patient_id, eye, "
        "acquired_at and so on, or use the columns option to say what each holds.",
    )
