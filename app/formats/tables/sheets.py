"""A table as people save it, CSV or xlsx, as rows of text under a header."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from ftfy import guess_bytes

from app.domain.errors import InvalidInput, PapillaError, TooLarge
from app.domain.inputs.parsing import folded

MAX_BYTES, MAX_COLUMNS = 32 * 2**20, 1000
_MAX_UNPACKED_BYTES = 100 * 2**20
_TITLE_ROWS = 100


@dataclass(frozen=True)
class Row:
    """A table's row. `cells` has its known, non-empty columns. A misshapen row has a `fault`."""

    number: int
    cells: dict[str, str]
    fault: str | None = None


@dataclass(frozen=True)
class Sheet:
    """A table that was read. `titles` gives each known column's header as it was written."""

    titles: dict[str, str]
    ignored: list[str]
    rows: list[Row]


@dataclass(frozen=True)
class Columns:
    """The columns to read. `renamed` maps vendors' headers to `known` names, or None to skip."""

    known: Collection[str]
    renamed: Mapping[str, str | None]
    max_rows: int

    def names(self, header: Iterable[str]) -> list[str | None]:
        names = (self.renamed.get(name, name) for name in map(column_name, header))
        return [name if name in self.known else None for name in names]

    def count(self, header: Iterable[str]) -> int:
        return len(set(self.names(islice(header, MAX_COLUMNS))) - {None})


def column_name(title: str) -> str:
    """A header as a column name: RNFL G (um) gives rnfl_g_um."""
    plain = str(folded(unicodedata.normalize("NFKC", title[:200])))
    return re.sub(r"[\W_]+", "_", plain).strip("_")


def number_text(cell: str) -> str:
    """A cell as a number's text. A comma is a decimal mark: our values never group thousands."""
    return cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")


def read_sheet(data: bytes, columns: Columns, sheet: str | None = None) -> Sheet:
    """Reads a table. Its header is the line, of the first hundred, with the most known columns."""
    if len(data) > MAX_BYTES:
        raise TooLarge("too_large", "The table is over the limit of 32 MB. Split it.")
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise _invalid("The file is an old or protected Excel workbook. Save it as xlsx or CSV.")
    try:
        if data.startswith(b"PK\x03\x04"):
            return _workbook(data, columns, sheet)
        return _text(guess_bytes(data)[0].removeprefix("\ufeff"), columns)
    except (csv.Error, UnicodeError):
        raise _invalid(
            "The file is not a table of text: a quote is left open, or it is binary."
        ) from None


def _text(text: str, columns: Columns) -> Sheet:
    def split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=separator, skipinitialspace=True)

    lines = io.StringIO(text, newline="")
    top = [line[:50_000] for line in islice(lines, _TITLE_ROWS)] or [""]
    tried = [(start, separator) for separator in ",;\t| " for start in range(len(top))]
    start, separator = max(tried, key=lambda t: columns.count(next(split([top[t[0]]], t[1]))))
    lines.seek(0)
    return _sheet(enumerate(split(islice(lines, start, None), separator), start + 1), columns)


def _workbook(data: bytes, columns: Columns, wanted: str | None) -> Sheet:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
                raise TooLarge("too_large", "The workbook unpacks to over 100 MB.")
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            pages = [page for page in book.worksheets[:50] if wanted in (None, page.title)]
            counts = [
                list(map(columns.count, islice(_cells(p), _TITLE_ROWS))) or [0] for p in pages
            ]
            best = [i for i, each in enumerate(counts) if max(each) == max(map(max, counts))]
            if not pages or (best[1:] and max(counts[best[0]])):
                raise _invalid(
                    f"Name one of the workbook's {len(book.worksheets)} sheets as sheet."
                )
            start = counts[best[0]].index(max(counts[best[0]]))
            return _sheet(islice(enumerate(_cells(pages[best[0]]), 1), start, None), columns, True)
    except PapillaError:
        raise
    except Exception as error:
        # The reader raises all manner of errors on damaged files, and may quote them.
        raise _invalid("The file is not an xlsx workbook, or is damaged.") from error


def _cells(page: Any) -> Iterator[list[str]]:
    # Programs other than Excel often state a wrong size.
    page.reset_dimensions()
    return ([_shown(cell) for cell in row[: MAX_COLUMNS + 1]] for row in page.iter_rows())


def _shown(cell: Any) -> str:
    """A cell as text. A record number keeps the leading zeros that its format shows."""
    value = cell.value
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int) and re.fullmatch("0{2,40}", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else str(value)


def _sheet(lines: Iterator[tuple[int, list[str]]], columns: Columns, ragged: bool = False) -> Sheet:
    """Reads a header and rows. A short row is a fault unless `ragged`: any cell may be missing."""
    header = [title.strip() for title in next(lines, (0, []))[1]]
    if len(header) > MAX_COLUMNS:
        raise TooLarge("too_large", f"The table has over {MAX_COLUMNS:,} columns.")
    names = columns.names(header)
    titles = {name: title for name, title in zip(names, header, strict=True) if name}
    if not titles:
        raise _invalid("The table has no header with a known column.")
    if twice := [name for name in titles if names.count(name) > 1]:
        raise _invalid(f"The header names {twice[0]} twice.")
    rows: list[Row] = []
    least = 0 if ragged else max(i for i, name in enumerate(names, 1) if name)
    for number, line in islice(lines, 2**21):
        if not any(cells := [cell.strip() for cell in line]) or cells == header:
            continue
        if len(rows) == columns.max_rows:
            raise TooLarge("too_large", f"The table has over {columns.max_rows:,} rows. Split it.")
        fits = len(cells) >= least and not any(cells[len(header) :])
        fault = None if fits else f"It has {len(cells)} cells, but the header has {len(header)}."
        named = zip(names, cells, strict=False)
        rows.append(Row(number, {name: cell for name, cell in named if name and cell}, fault))
    if next(lines, None) or not rows:
        raise _invalid("The table has no rows under its header, or millions of empty ones.")
    return Sheet(titles, [t[:80] for t, n in zip(header, names, strict=True) if t and not n], rows)


def _invalid(detail: str) -> InvalidInput:
    return InvalidInput("invalid_table", detail)
