"""A column of dates, as a spreadsheet spells them."""

import re
from collections.abc import Sequence
from datetime import datetime

from dateutil import parser

_NUMERIC = re.compile(r"(\d\d?)[-./] ?\d\d?[-./] ?\d{4}")
_SHORT_YEAR = re.compile(r"^(\d\d?[-./ ](\d\d?|[A-Za-z]{3,9})[-./ ])(\d\d)(?![\d:])")


def as_iso(column: Sequence[str], day_first: bool | None = None) -> list[str]:
    """Each date in ISO 8601, if it has one reading. Other cells are returned as they are.

    A date such as 25/03/2024 shows that the day comes first in the whole column.
    """
    whole = {cell: _with_century(cell, day_first is not None) for cell in set(column)}
    readings = {cell: (_read(w, True), _read(w, False)) for cell, w in whole.items()}
    orders = {
        int(numbers[1]) == date.day
        for cell, (date, _) in readings.items()
        if date and date.day > 12 and (numbers := _NUMERIC.match(whole[cell]))
    } | ({day_first} - {None})
    dates = {
        cell: a if a == b or orders == {True} else b if orders == {False} else None
        for cell, (a, b) in readings.items()
    }
    return [date.isoformat() if (date := dates[cell]) else cell for cell in column]


def _with_century(cell: str, order_is_known: bool) -> str:
    """Expands a two-digit year, unless the order is unknown: 05/03/24 may start with its year."""
    short = _SHORT_YEAR.match(cell)
    if not short or (short[2].isdigit() and not order_is_known):
        return cell
    return f"{short[1]}{19 if short[3] >= '80' else 20}{cell[short.start(3) :]}"


def _read(cell: str, day_first: bool) -> datetime | None:
    """Parses a date. None unless it has a day, a month and a four-digit year, and names no zone."""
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
