"""Reading a height map from text, such as CSV, that has one row of the map on each line."""

import csv
import heapq
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from app.domain.arrays import Floats
from app.domain.errors import InvalidInput
from app.domain.inputs.limits import MAX_SIDE, MIN_SIDE
from app.formats.errors import unreadable
from app.formats.text import lines_of

_MAX_LINES = 4 * MAX_SIDE
_MAX_CELLS = MAX_SIDE + 16
_MAX_LINE_CHARS = 64 * MAX_SIDE
_MISSING = frozenset({"", "na", "n/a", "#n/a", "#nv", "null", "none", "nan"})
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")
_WHOLE = re.compile(r"[-+]?\d{1,3}")
_GROUP_MARK = re.compile(r"(?<=\d)[ '\u2019\u00a0\u202f](?=\d{3})")


@dataclass(frozen=True, eq=False)
class _Row:
    """One line of a height map in text: its numbers, or None for a line such as a title.

    `filled` holds the positions of the line's first and last non-empty cells.
    """

    line: int
    values: Floats | None
    filled: list[int]


def read_text_grid(text: str, shape: tuple[int, int] | None) -> Floats:
    """Reads a grid of heights from text, skipping titles, footers, and row and column numbers.

    An empty row could be padding or missing pixels. The expected `shape`, if given, decides which.
    """
    # The longest lines are rows of the grid, whatever stands above or below it.
    longest = heapq.nlargest(MIN_SIDE, _lines(text), key=len)
    separator = _separator(longest[len(longest) // 2] if longest else "")
    decimal = _decimal_mark([_cells(line, separator) for line in longest])
    rows = [
        _parse(number, _cells(line, separator), decimal)
        for number, line in enumerate(_lines(text), 1)
        if line.strip(" ")
    ]
    # Freed early, since the text can take twice the memory of its grid.
    del text
    return _without_axes(_without_empty_lines(_grid(rows), shape))


def _lines(text: str) -> Iterator[str]:
    for number, line in enumerate(lines_of(text)):
        if number >= _MAX_LINES or len(line) >= _MAX_LINE_CHARS:
            raise _too_large()
        yield line.rstrip("\r\n")


def _too_large() -> InvalidInput:
    return InvalidInput(
        "unsupported_size",
        f"The text has over {MAX_SIDE} rows or columns. Send a grid with one row of the map on "
        "each line, not one pixel per line.",
    )


def _separator(line: str) -> str | None:
    """Detects the character between a line's cells. None stands for runs of spaces."""
    for mark in ";\t|":
        if line.count(mark) > 3:
            return mark
    spaced = len(re.findall(r"[^\s,] +[^\s,]", line))
    return None if "," not in line or (spaced > 3 and not line.lstrip().startswith('"')) else ","


def _cells(line: str, separator: str | None) -> list[str]:
    line = line.replace("\N{MINUS SIGN}", "-")
    if separator and '"' in line:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.replace('"', "").split(separator, _MAX_CELLS)
    if len(cells) > _MAX_CELLS:
        raise _too_large()
    return cells


def _decimal_mark(sample: list[list[str]]) -> str:
    numbers = [c.strip() for row in sample for c in row if re.fullmatch(r" *[-+\d.,eE]+ *", c)]
    marked = [cell for cell in numbers if "," in cell or "." in cell]
    if both := [cell for cell in marked if "," in cell and "." in cell]:
        return max(",.", key=both[0].rfind)
    whole = {cell for cell in numbers if _WHOLE.fullmatch(cell)}
    if marked and len(whole) > 10 and all(map(_GROUPED.fullmatch, marked)):
        raise unreadable(
            f"A value such as {marked[0]} could have a decimal mark or a thousands separator. "
            "Save the grid without thousands separators."
        )
    return "," if 2 * sum("," in cell for cell in marked) > len(marked) else "."


def _parse(line: int, cells: list[str], decimal: str) -> _Row:
    try:
        plain = cells if decimal == "." else [cell.replace(",", ".") for cell in cells]
        return _Row(line, np.array(plain, dtype=float), [0, len(cells) - 1])
    except ValueError:
        pass
    values = [_number(cell, decimal) for cell in cells]
    filled = [column for column, cell in enumerate(cells) if cell.strip()]
    if None not in values:
        return _Row(line, np.array(values, dtype=float), filled[:1] + filled[-1:])
    numbers = sum(values[column] is not None for column in filled)
    if numbers >= MIN_SIDE // 2 and not _rises_evenly(np.array(values[1:], dtype=float)):
        raise unreadable(
            f"Line {line}, column {values.index(None) + 1} is not a number. Correct it, or write "
            "NaN for a missing pixel."
        )
    return _Row(line, None, [])


def _number(cell: str, decimal: str) -> float | None:
    cell = _GROUP_MARK.sub("", cell.strip())
    if cell.lower() in _MISSING:
        return np.nan
    if "," in cell and "." in cell:
        cell = cell.replace("." if decimal == "," else ",", "")
    try:
        return float(cell.replace(decimal, "."))
    except ValueError:
        return None


def _grid(rows: list[_Row]) -> list[_Row]:
    """Keeps the lines that form the grid of heights, and drops titles above and footers below."""
    wide = [i for i, row in enumerate(rows) if row.filled and row.filled[-1] >= MIN_SIDE // 4]
    if not wide:
        raise unreadable(
            f"The file holds no grid of numbers with at least {MIN_SIDE} columns. Send text with "
            "one row of the map on each line, or a .npy, TIFF, 16-bit PNG or .mat file. For raw "
            "numbers, set `shape` and `dtype`."
        )
    first, last = wide[0], wide[-1]
    # A line of column numbers has no cell above the row numbers, if spaces separate them.
    if last > first and rows[first].filled[-1] + 1 == rows[last].filled[-1]:
        head = rows[first].values
        first += head is not None and _rises_evenly(head)
    while first > 0 and _is_empty(rows[first - 1]):
        first -= 1
    while last + 1 < len(rows) and _is_empty(rows[last + 1]):
        last += 1
    return rows[first : last + 1]


def _is_empty(row: _Row) -> bool:
    return row.values is not None and not row.filled


def _without_empty_lines(rows: list[_Row], shape: tuple[int, int] | None) -> Floats:
    full = [row for row in rows if not _is_empty(row)]
    values = [_values(row, like=full[0]) for row in full]
    columns = slice(min(r.filled[0] for r in full), max(r.filled[-1] for r in full) + 1)
    width = len(values[0])
    if shape and shape[1] == width:
        columns = slice(0, width)
    grid = np.array(values)[:, columns]
    height = shape[0] if shape else grid.shape[1]
    inner = [row.line for row in rows if _is_empty(row) and full[0].line < row.line < full[-1].line]
    if len(full) == height or (not inner and len(rows) != height):
        return grid
    if len(rows) != height:
        rows = [row for row in rows if full[0].line <= row.line <= full[-1].line]
    if len(rows) != height:
        raise unreadable(
            f"Line {inner[0]} has only empty cells, and could be a spacer or a row of missing "
            "pixels. Remove the line, fill it with NaN, or set the `shape` option."
        )
    whole = np.full((height, grid.shape[1]), np.nan)
    whole[[not _is_empty(row) for row in rows]] = grid
    return whole


def _values(row: _Row, like: _Row) -> Floats:
    if row.values is None or like.values is None:
        raise unreadable(f"Line {row.line} is text in the middle of a grid. Send one map per file.")
    if len(row.values) != len(like.values):
        raise unreadable(
            f"Line {row.line} has {len(row.values)} values, but line {like.line} has "
            f"{len(like.values)}. Every row of the map must be as long as the others."
        )
    return row.values


def _without_axes(grid: Floats) -> Floats:
    """Drops a first row of column numbers and a first column of row numbers, if present."""
    if min(grid.shape) > 3 and _is_axis(grid[0, 1:], beside=grid[1, 1:]):
        grid = grid[1:]
    if min(grid.shape) > 3 and _is_axis(grid[:, 0], beside=grid[:, 1]):
        grid = grid[:, 1:]
    return grid


def _is_axis(line: Floats, beside: Floats) -> bool:
    """True if a grid's first row or column holds index numbers instead of heights.

    Index numbers rise evenly, while the heights next to them do not.
    """
    return _rises_evenly(line) and not _rises_evenly(beside)


def _rises_evenly(values: Floats) -> bool:
    if len(values) < 3 or not (np.abs(values) < 1e9).all():
        return False
    even, step = np.linspace(values[0], values[-1], len(values), retstep=True)
    return bool(np.abs(values - even).max() < 0.12 * abs(step))
