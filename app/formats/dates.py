"""A column of dates, as a spreadsheet spells them."""

import re
from collections.abc import Sequence
from datetime import datetime

from dateutil import parser


def as_iso(column: Sequence[str]) -> list[str]:
    """Each date in ISO 8601, if it has one reading. Other cells are returned as they are.

    A date such as 25/03/2024 shows that the day comes first in the whole column.
    """
    readings = [(_read(cell, day_first=True), _read(cell, day_first=False)) for cell in column]
    orders = {
        int(numbers[1]) == date.day
        for cell, (date, _) in zip(column, readings, strict=True)
        if date and date.day > 12 and (numbers := re.match(r"(\d\d?)[-./]\d\d?[-./]\d{4}", cell))
    }
    dates = [
        first if first == second or orders == {True} else second if orders == {False} else None
        for first, second in readings
    ]
    return [date.isoformat() if date else cell for date, cell in zip(dates, column, strict=True)]


def _read(cell: str, *, day_first: bool) -> datetime | None:
    """None unless the cell holds a day, a month and a four-digit year, and names no zone."""
    if len(cell) > 40 or not re.search(r"(?<!\d)\d{4}(?!\d)", cell):
        return None
    if re.search(r":\d\d(\.\d+)?\s*(?![AaPp][Mm]$)[-+A-Za-z]", cell):
        return None
    day_first = day_first and not re.match(r"\d{4}", cell)
    try:
        first, second = (
            parser.parse(cell, default=default, dayfirst=day_first, ignoretz=True)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))  # noqa: DTZ001
        )
    except (ValueError, OverflowError):
        return None
    return first if first == second else None
