"""Parsing a table's cells: numbers, rates, times and ids, as people and spreadsheets write them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime, time, timedelta
from functools import partial
from typing import Any

from app.domain.errors import InvalidInput
from app.domain.eye import Eye, parse_eye
from app.domain.inputs.imports import CellFault
from app.formats.found import BadRow
from app.formats.tables import dates
from app.formats.tables.headers import column_name
from app.formats.tables.sheets import Row, Sheet
from app.formats.tables.workbooks import DAMAGED_ID

Reader = Callable[[str], Any]
"""A function that parses a cell. It returns None for a blank, or raises ValueError."""

_NOT_MEASURED = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "\N{EN DASH}", "\\n"}
_UNITS = {
    "um": r"[uµ\u03bc]m|microns?", "db": "db", "percent": "%", "mmhg": r"mm ?hg|mm\[hg]",
    "mm": "mm", "mm2": r"mm\^?[2²]", "mm3": r"mm\^?[3³]", "years": "y|yrs?|years?",
}  # fmt: skip
_SIGNIFICANCE = r"(,? *\(?p *[<>] *[\d.,]+ *%\)?)?"
_DECIMAL = r"(?i:\d*\.?\d+(?:e[-+]?\d{1,2})?)"
_DATES = "acquired_at", "birth_date"


def is_stated(cell: str) -> bool:
    return cell.lower() not in _NOT_MEASURED


def text(cell: str) -> str | None:
    return cell if is_stated(cell) else None


def eye_or_none(cell: object) -> Eye | None:
    try:
        return parse_eye(cell)
    except ValueError:
        return None


def number_text(cell: str) -> str | None:
    """Normalises a number's minus sign and decimal comma. A comma never separates thousands."""
    return text(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-"))


def number(cell: str) -> float | None:
    try:
        # Python would read 1_4 as 14.
        return None if (plain := number_text(cell)) is None else float(plain.replace("_", " "))
    except ValueError:
        raise ValueError(
            "must be a number. Translate coded cells with the `values` option."
        ) from None


def reader_in_the_unit_of(name: str) -> Reader:
    """Makes a number parser that allows the column's unit in a cell: "90 um" in rnfl_g_um.

    A value in dB may be followed by a P value, as in "-3.1 dB P < 2%".
    """
    if (unit := name.rpartition("_")[2]) not in _UNITS:
        return number
    after = _SIGNIFICANCE if unit == "db" else ""
    pattern = re.compile(
        rf"(\W?[\d.,]++(?:e[-+]?\d+)?)\s*(?:{_UNITS[unit]})?{after}", re.IGNORECASE
    )

    def read(cell: str) -> float | None:
        try:
            return number(found[1] if (found := pattern.fullmatch(cell)) else cell)
        except ValueError:
            shown = {"db": "dB", "mmhg": "mmHg"}.get(unit, unit)
            raise ValueError(
                f"must be a number, in {shown}. Translate coded cells with the `values` option."
            ) from None

    return read


def or_fault(read: Reader) -> Reader:
    """Makes a cell parser return its errors instead of raising them, so the row is still read."""

    def tolerant(cell: str) -> object:
        try:
            return read(cell)
        except ValueError as error:
            return CellFault(None, str(error))

    return tolerant


def percent_reader(column: set[str]) -> Reader:
    """Makes a parser for a column of percentages, which refuses fractions such as 0.99 for 99%."""
    read = reader_in_the_unit_of("percent")
    has_fractions = any(re.fullmatch(r"0?[.,]\d*[1-9]\d*", cell[:30]) for cell in column)

    def checked(cell: str) -> float | None:
        value: float | None = read(cell)
        if has_fractions and value and value <= 1 and "%" not in cell:
            raise ValueError("looks like a fraction. Write it as a percentage, such as 99 or 99%.")
        return value

    return checked


def grid(cell: str) -> str | None:
    """Finds a test pattern such as 24-2 in a cell, even a 10-2 that Excel turned into a date."""
    if found := re.search(r"(?<![\d-])(24-2C?|30-2|10-2)(?![\d-])|^G$", cell.upper()):
        return found[0]
    as_a_date = r"(?i)10-Feb|Feb-10|0?2-Oct|Oct-0?2|\d{4}-(10-02|02-10)"
    return "10-2" if re.match(as_a_date, cell) else None


def time_of_day(cell: str) -> time | None:
    if not is_stated(cell):
        return None
    if re.fullmatch(r"0[.,]\d+", cell):
        # A spreadsheet counts time as a share of the day.
        return (dates.SERIAL_DAY_0 + timedelta(seconds=round((number(cell) or 0) * 86_400))).time()
    clock = re.sub(r"^[-\d]{10}[T ]", "", re.sub(r"^(\d\d)(\d\d)(\d\d)$", r"\1:\2:\3", cell))
    if ":" in clock and (moment := dates.parsed(f"2000-01-01 {clock[:20]}")) and not moment.tzinfo:
        return moment.time()
    raise ValueError("must be a time of day, such as 14:30, with no time zone.")


def record_number(cell: str) -> str:
    """Reads a patient's id from a cell, and refuses one that a spreadsheet has altered.

    Once long ids are rounded, several people can share one.
    """
    if cell == DAMAGED_ID or re.fullmatch(r"\d([.,]\d+E\+?|E\+)\d\d?", cell, re.IGNORECASE):
        raise ValueError(
            "was changed by a spreadsheet into scientific notation, a rounded number or a date, so "
            "two patients could share it. Export the table again with this column as text."
        )
    if re.fullmatch(r"#+|#[A-Z/0]+[!?]|#N/A|#NV|N/A|NULL|NaN|-+", cell, re.IGNORECASE):
        raise ValueError("is a spreadsheet's error or a placeholder. Fill in the real id.")
    return formula[1] if (formula := re.fullmatch(r'="(.+)"', cell)) else cell


_IDS: dict[str, Reader] = {
    "patient_id": record_number,
    "external_id": lambda cell: text(cell) and record_number(cell),
}


def rate_reader(title: str, column: set[str]) -> Reader:
    """Makes a parser for a column of rates, written as 3%, 3/14 or 0.03.

    If the column's header mentions percent, a number without a % sign is read as a percentage.
    """
    is_percent = re.search("%|percent|pct", title, re.IGNORECASE)
    plain = (number_text(cell) or "" for cell in column)
    bare = [float(each) for each in plain if re.fullmatch(_DECIMAL, each)]
    top, has_fractions = max(bare, default=0), any(each % 1 for each in bare)
    # A column of only 0 and 1 could be counts, unless its title says "rate".
    is_whole = not has_fractions and (top > 1 or "rate" not in title.lower())
    is_unclear = (top <= 1 and has_fractions) if is_percent else is_whole

    def read(cell: str) -> float | None:
        # A Humphrey prints XX beside a rate that is too high.
        cell = re.sub(r"(?<=[\d%])[\sxX*]+$", "", cell)
        if counts := re.fullmatch(r"(\d{1,4}) ?/ ?(\d{1,4})", cell):
            return share(int(counts[1]), int(counts[2]))
        if not (found := re.fullmatch(rf"(-?{_DECIMAL}) ?(%?)", number_text(cell) or "")):
            if is_stated(cell.lower().replace("off", "")):
                raise ValueError("must be a rate such as 0.03, 3% or 3/14.")
            return None
        if float(found[1]) and is_unclear and not found[2]:
            raise ValueError(
                "could be a fraction, a percentage or a count. Write it as 3% or 3/14."
            )
        return round(float(found[1]) / 100, 6) if found[2] or is_percent else float(found[1])

    return read


def share(errors: float | None, trials: float | None) -> float | None:
    """The rate of errors in a field's catch trials, or None if there were no trials."""
    if errors is None or errors < 0 or not trials or trials < 0:
        return None
    return round(min(errors / trials, 1), 3)


def date_readers(sheet: Sheet, day_first: bool | None, usual: str | None) -> dict[str, Reader]:
    def read(known: Mapping[str, datetime], cell: str) -> datetime | None:
        if cell not in known and is_stated(cell):
            raise ValueError(dates.UNREAD)
        return known.get(cell)

    found = dates.read_dates({name: sheet.column(name) for name in _DATES}, day_first, usual)

    def born(cell: str) -> datetime | None:
        """Parses a birth date. Returns None for a placeholder: a word, or a year up to 1900."""
        date = read(found["birth_date"], cell) if re.search("[1-9]", cell) else None
        return date if date and date.year > 1900 else None

    return {"acquired_at": partial(read, found["acquired_at"]), "birth_date": born}


def translated(sheet: Sheet, values: Mapping[str, Mapping[str, object]], points: set[str]) -> Sheet:
    """Replaces codes in a table's cells, such as 99 for "missing", as the import's options say.

    `values` is {header: {code: replacement}}. The header "db" stands for every threshold column.
    """
    if not values:
        return sheet
    tables: dict[str, dict[str, str]] = {name: {} for name in sheet.titles}
    for title, codes in values.items():
        wanted = {column_name(title)} | (points if title == "db" else set())
        titles = sheet.titles.items()
        names = [n for n, own in titles if {n.split(" ")[0], column_name(own)} & wanted]
        if not names:
            raise InvalidInput(
                "invalid_fields",
                f"The import's `values` option names {title[:40]}, but that is not a column of "
                "the table. Check the spelling.",
            )
        for name in names:
            tables[name] |= {k.casefold(): "" if v is None else str(v) for k, v in codes.items()}

    def of(row: Row) -> Row:
        pairs = zip(tables.values(), row.cells, strict=True)
        return replace(row, cells=tuple(own.get(c.casefold(), c) if own else c for own, c in pairs))

    return replace(sheet, rows=list(map(of, sheet.rows)))


def read_row(sheet: Sheet, row: Row, readers: Mapping[str, Reader]) -> dict[str, Any]:
    """Parses a table's row into values by column name. A column with no parser is kept as text."""
    if row.fault:
        raise BadRow(row.fault)
    found = {}
    for name, cell in zip(sheet.titles, row.cells, strict=True):
        read = readers.get(name) or _IDS.get(name, text)
        try:
            if cell and (value := read(cell)) is not None:
                found[name] = value
        except ValueError as error:
            raise BadRow(f"{name} {error}", (row.titles or sheet.titles)[name]) from None
    return found
