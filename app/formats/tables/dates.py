"""Parsing columns of dates, without guessing between day-first and month-first."""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta

from dateutil import parser

from app.formats.errors import invalid_table

SERIAL_DAY_0 = datetime(1899, 12, 30)  # noqa: DTZ001
"""Day 0 for spreadsheets and Windows programs, which store a date as a count of days."""

UNREAD = (
    "is not a date, or can be read in two ways. Write it as 2024-03-25. If day and month could be "
    "swapped or the year has two digits, send date_order=dmy or mdy."
)

_NUMERIC = re.compile(r"(\d\d?)[-./] ?(\d\d?)[-./] ?(\d{4}|\d\d)(?![\d:])\.?(.*)")
_NAMED_MONTH = re.compile(
    r"(\d\d?[-./ ]*[A-Za-z]{3,9}[-./, ]*|[A-Za-z]{3,9}\.? \d\d?,? )(\d\d)(?![\d:])(.*)"
)
_SERIAL = re.compile(r"(?!(18|19|20)\d\d$)\d{3,5}([.,]\d+)?")
_CONVERTED = re.compile(rf"{_SERIAL.pattern}|\d{{4}}-\d\d-\d\d(T\d\d:[\d:.]+| 00:00:00)")
_ZONE = re.compile(r"(?<=[\d\sMm])\s*(Z|UTC|GMT)?([-+]\d\d:?\d\d)?$", re.IGNORECASE)

_Readings = dict[str, datetime]
"""A cell's possible dates, keyed by order: "dmy", "mdy", or "" if the order makes no difference."""


def read_dates(
    columns: Mapping[str, Iterable[str]], day_first: bool | None, usual: str | None = None
) -> dict[str, dict[str, datetime]]:
    """Parses columns of dates, and omits any date whose day and month cannot be told apart.

    One date such as 25/03/2024 proves that its whole column is day-first. A column without such
    proof takes the order of the other columns, or failing that the device's `usual` order.
    """
    cells = {
        name: {cell: _readings(cell, name == "birth_date") for cell in set(column) if cell}
        for name, column in columns.items()
    }
    shown = {name: _orders_shown(own.values()) for name, own in cells.items()}
    stated = set() if day_first is None else {"dmy" if day_first else "mdy"}
    anywhere = stated or set[str]().union(*shown.values()) or {usual or ""}
    for name, own in cells.items():
        _refuse_half_converted(name, own)
    return {
        name: {
            cell: date
            for cell, readings in own.items()
            if (date := _settled(readings, shown[name] | stated or anywhere))
        }
        for name, own in cells.items()
    }


def _orders_shown(column: Iterable[_Readings]) -> set[str]:
    return {order for readings in column if len(readings) == 1 for order in readings} - {""}


def _settled(readings: _Readings, orders: set[str]) -> datetime | None:
    fitting = {date for order, date in readings.items() if order in orders}
    dates = fitting or set(readings.values())
    return dates.pop() if len(dates) == 1 else None


def _refuse_half_converted(name: str, column: Mapping[str, _Readings]) -> None:
    """Refuses a column of dates in which a spreadsheet has swapped some days and months.

    For example, a US spreadsheet turns the day-first 03/04/2024 into March 4, but leaves 25/04/2024
    as text. That mix of date cells and text reveals the swap.
    """
    converted = [r[""] for cell, r in column.items() if r and _CONVERTED.fullmatch(cell)]
    is_swappable = all(d.day <= 12 for d in converted) and any(d.day != d.month for d in converted)
    texts = (date for r in column.values() if "" not in r for date in r.values())
    if is_swappable and any(date.day > 12 for date in texts):
        raise invalid_table(
            f"In {name}, a spreadsheet has turned some dates into date cells and left those with a "
            "day over 12 as text, so day and month are probably swapped. Send the original export "
            "without opening it in a spreadsheet.",
        )


def _readings(cell: str, is_birth: bool) -> _Readings:
    if len(cell) > 48:
        return {}
    if _SERIAL.fullmatch(cell):
        seconds = round(float(cell.replace(",", ".")) * 86_400)
        return {"": SERIAL_DAY_0 + timedelta(seconds=seconds)}
    if short := _NAMED_MONTH.fullmatch(cell):
        spelled = {"": f"{short[1]}{_whole_year(short[2], is_birth)}{short[3]}"}
    elif numbers := _NUMERIC.fullmatch(cell):
        a, b, c, time = numbers.groups()
        parts = {"dmy": (c, b, a), "mdy": (c, a, b)}
        parts |= {"ymd": (a, b, c)} if len(a) == len(b) == len(c) == 2 else {}
        spelled = {
            order: f"{_whole_year(year, is_birth)}-{month:0>2}-{day:0>2}{time}"
            for order, (year, month, day) in parts.items()
            if int(month) <= 12
        }
    else:
        spelled = {"": cell}
    found = {order: date for order, text in spelled.items() if (date := parsed(text))}
    past = {order: d for order, d in found.items() if d.year <= datetime.now(UTC).year}
    return past or found


def _whole_year(year: str, is_birth: bool) -> str:
    """Expands a two-digit year, assuming no exam before 1980 and no birth in the future."""
    first = datetime.now(UTC).year % 100 + 1 if is_birth else 80
    return year if len(year) == 4 else f"{19 if int(year) >= first else 20}{year}"


def parsed(text: str) -> datetime | None:
    """Parses a date with a four-digit year, or returns None if it is incomplete or ambiguous.

    The only time zone that is known by name is UTC.
    """
    if not re.match(r"(19|20)\d{6}|.*(?<!\d)\d{4}(?!\d)", text):
        return None
    zone = _ZONE.search(text) if re.search(r":\d|\d{6}|[ZzCcTt]$", text) else None
    bare = text[: zone.start()] if zone else text
    offset = zone and (zone[2] or (zone[1] and "+00:00"))
    if re.search(r":\d\d(\.\d+)?\s*(?![AaPp]\.?[Mm]\.?$)[-+A-Za-z]", bare):
        return None
    try:
        local = _local(bare)
        return datetime.fromisoformat(local.isoformat() + offset) if local and offset else local
    except (ValueError, ArithmeticError):
        return None


def _local(text: str) -> datetime | None:
    if re.fullmatch(r"\d{4}-\d\d-\d\d([T ][\d:]+)?", text) and text[10:].count(":") != 0:
        return datetime.fromisoformat(re.sub(r"(?<=[T ])(\d:)", r"0\1", text))
    defaults = datetime(2000, 1, 1), datetime(2004, 3, 2)  # noqa: DTZ001
    first, second, swapped = (
        parser.parse(text, default=default, dayfirst=day_first, ignoretz=True)
        for default, day_first in zip((*defaults, defaults[0]), (False, False, True), strict=True)
    )
    has_one_order = first == swapped or re.match(r"\d{4}", text)
    return first if first == second and has_one_order else None
