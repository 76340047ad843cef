"""A table of measurements, one exam a row."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from app.domain.errors import InvalidInput
from app.domain.fields import describe_fault
from app.domain.imports import CellFault, ImportFields
from app.domain.measurement import MeasurementFields
from app.domain.parameters import MD, PARAMETERS
from app.formats import sheets
from app.formats.dates import as_iso

_VALUES = {name for limits in PARAMETERS.values() for name in limits}
_FIELDS = set(MeasurementFields.model_fields) - {"values"}
_TEXT = {"patient_id", "external_id", "device", "manufacturer", "acquired_at"}
_NOT_MEASURED = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "\N{EN DASH}"}
_UNREAD_DATE = (
    "acquired_at is not a date with one reading. If day and month could be swapped, or the year "
    "has two digits, send date_order=dmy or mdy."
)


@dataclass(frozen=True)
class Line:
    """It has either a measurement or faults."""

    row: int
    measurement: MeasurementFields | None
    faults: tuple[CellFault, ...] = ()


@dataclass(frozen=True)
class MeasurementTable:
    lines: list[Line]
    ignored_columns: list[str]


def read_measurements(data: bytes, options: ImportFields) -> MeasurementTable:
    """A field of `options` fills the rows that lack it."""
    renamed = {sheets.column_name(title): name for title, name in options.columns.items()}
    if unknown := set(renamed.values()) - _VALUES - _FIELDS - {None}:
        name = str(unknown.pop())[:40]
        raise InvalidInput("invalid_fields", f"columns: {name} is not a field or a value.")
    columns = sheets.Columns(_VALUES | _FIELDS, renamed, max_rows=10_000)
    sheet = sheets.read_sheet(data, columns, options.sheet)
    kinds = [
        kind for kind, names in PARAMETERS.items() if (names.keys() - {MD}) & set(sheet.titles)
    ]
    if not kinds:
        raise InvalidInput("invalid_table", "No column is a known value. Send columns to map them.")
    defaults = {"kind": kinds[0] if len(kinds) == 1 else None} | options.defaults()
    for name in ("patient_id", "eye", "acquired_at", "kind"):
        if name not in sheet.titles and not defaults.get(name):
            raise InvalidInput("invalid_table", f"The table has no {name} column.")
    order = options.date_order and options.date_order == "dmy"
    dates = as_iso([row.cells.get("acquired_at", "") for row in sheet.rows], order)
    lines = [
        _line(row, defaults | _named(row.cells | {"acquired_at": date}), sheet.titles)
        for row, date in zip(sheet.rows, dates, strict=True)
    ]
    return MeasurementTable(lines, sheet.ignored)


def _named(cells: Mapping[str, str]) -> dict[str, Any]:
    stated = {
        name: cell if name in _TEXT else sheets.number_text(cell)
        for name, cell in cells.items()
        if cell and (name == "patient_id" or cell.lower() not in _NOT_MEASURED)
    }
    values = {name: stated.pop(name) for name in list(stated) if name in _VALUES}
    return {**stated, "values": values}


def _line(row: sheets.Row, fields: dict[str, Any], titles: Mapping[str, str]) -> Line:
    if row.fault:
        return Line(row.number, None, (CellFault(None, row.fault),))
    try:
        return Line(row.number, MeasurementFields.model_validate(fields))
    except ValidationError as error:
        return Line(row.number, None, tuple(_fault(f, titles) for f in error.errors()[:10]))


def _fault(fault: Mapping[str, Any], titles: Mapping[str, str]) -> CellFault:
    name = str(fault["loc"][-1]) if fault["loc"] else ""
    unread = name == "acquired_at" and fault["type"] != "missing"
    return CellFault(
        titles.get(name, name) or None, _UNREAD_DATE if unread else describe_fault(fault)
    )
