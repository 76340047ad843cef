"""A table of measurements, one exam a row."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, cast

from pydantic import ValidationError

from app.analysis import kinds
from app.analysis.measurements.measurement import Measurement
from app.domain.errors import InvalidInput
from app.domain.exam import Kind
from app.domain.inputs.imports import CellFault, ImportInputs
from app.domain.inputs.measurements import MD, MEASURED_KINDS, MeasurementFields
from app.domain.inputs.parsing import describe_fault, folded
from app.domain.visual_field import GRID_24_2, Place, Point
from app.formats.tables import sheets
from app.formats.tables.dates import as_iso

_POINTS = {f"s{number}" for number in range(1, len(GRID_24_2) + 1)}
_COLUMNS_OF = {kind: set(kinds.measured(kind).ranges()) for kind in MEASURED_KINDS}
_COLUMNS_OF[Kind.VISUAL_FIELD] |= _POINTS
_VALUES = set[str]().union(*_COLUMNS_OF.values())
_FIELDS = set(MeasurementFields.model_fields) - {"values", "points"}
_DAYS_IN = {"day": 1.0, "years": 365.25}
_TEXT = {"patient_id", "external_id", "device", "manufacturer", "acquired_at"}
_NOT_MEASURED = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "\N{EN DASH}"}
_UNREAD_DATE = (
    "acquired_at is not a date with one reading. If day and month could be swapped, or the year "
    "has two digits, send date_order=dmy or mdy."
)


@dataclass(frozen=True)
class Line:
    """An exam read from a row. It has either a measurement or faults."""

    row: int
    measurement: Measurement | None
    faults: tuple[CellFault, ...] = ()


@dataclass(frozen=True)
class MeasurementTable:
    lines: list[Line]
    ignored_columns: list[str]


def read_measurements(data: bytes, options: ImportInputs) -> MeasurementTable:
    """Reads a table of measurements. A field of `options` fills the rows that lack it."""
    renamed = {sheets.column_name(title): name for title, name in options.columns.items()}
    if unknown := set(renamed.values()) - _VALUES - _FIELDS - {None, *_DAYS_IN}:
        name = str(unknown.pop())[:40]
        raise InvalidInput("invalid_fields", f"columns: {name} is not a field or a value.")
    known = _FIELDS | _COLUMNS_OF.get(options.kind or "", _VALUES) | set(_DAYS_IN)
    sheet = sheets.read_sheet(data, sheets.Columns(known, renamed, max_rows=10_000), options.sheet)
    if not (_VALUES - {MD}) & set(sheet.titles):
        raise InvalidInput("invalid_table", "No column is a known value. Send columns to map them.")
    defaults = options.defaults()
    for name in ("patient_id", "eye", "acquired_at"):
        if name not in sheet.titles and name not in defaults:
            raise InvalidInput("invalid_table", f"The table has no {name} column.")
    order = options.date_order and options.date_order == "dmy"
    dates = as_iso([row.cells.get("acquired_at", "") for row in sheet.rows], order)
    lines = [
        line
        for row, date in zip(sheet.rows, dates, strict=True)
        for line in _lines(row, defaults | _stated(row.cells | {"acquired_at": date}), sheet.titles)
    ]
    return MeasurementTable(lines, sheet.ignored)


def _stated(cells: Mapping[str, str]) -> dict[str, Any]:
    return {
        name: cell if name in _TEXT else sheets.number_text(cell)
        for name, cell in cells.items()
        if cell and (name == "patient_id" or cell.lower() not in _NOT_MEASURED)
    }


def _lines(row: sheets.Row, fields: dict[str, Any], titles: Mapping[str, str]) -> Iterator[Line]:
    """A row's exams. If it names no kind, it gives one of each kind that it has values of."""
    values = {name: fields.pop(name) for name in list(fields) if name in _VALUES}
    held = [kind for kind, own in _COLUMNS_OF.items() if (own - {MD}) & set(values)]
    if fault := row.fault or (not held and "values is missing.") or _shift_date(fields, titles):
        yield Line(row.number, None, (CellFault(None, fault),))
        return
    for kind in [str(folded(fields["kind"]))] if "kind" in fields else held:
        own = {k: v for k, v in values.items() if "kind" in fields or k in _COLUMNS_OF[kind]}
        numbered = {name: own.pop(name) for name in list(own) if name in _POINTS}
        grid = _grid(fields)
        points = [
            dict(zip(Point.model_fields, (*grid[int(k[1:]) - 1], db), strict=True))
            for k, db in numbered.items()
        ]
        stated = fields | {"kind": kind, "values": own} | ({"points": points} if points else {})
        try:
            yield Line(
                row.number, cast(Measurement, kinds.class_for(stated).model_validate(stated))
            )
        except ValidationError as error:
            faults = (_fault(each, titles, list(numbered)) for each in error.errors()[:10])
            yield Line(row.number, None, tuple(faults))


def _grid(fields: Mapping[str, Any]) -> Sequence[Place]:
    """The places of the numbered points, in reading order, which differs on a left eye's chart."""
    is_left = str(fields.get("eye")).upper() in ("OS", "L", "LEFT")
    if is_left and folded(fields.get("orientation")) == "as_tested":
        return sorted(((-x, y) for x, y in GRID_24_2), key=lambda place: (-place[1], place[0]))
    return GRID_24_2


def _shift_date(fields: dict[str, Any], titles: Mapping[str, str]) -> str | None:
    """With no date column, adds the row's day or years to the form's date. Returns any fault."""
    offsets = {name: fields.pop(name, "") for name in _DAYS_IN if name in titles}
    if offsets and "acquired_at" not in titles:
        name = next(iter(offsets))
        try:
            fields["acquired_at"] += timedelta(round(float(offsets[name]) * _DAYS_IN[name]))
        except (ValueError, OverflowError):
            return f"{name} must be a number, counted from acquired_at."
    return None


def _fault(fault: Mapping[str, Any], titles: Mapping[str, str], points: list[str]) -> CellFault:
    place = list(fault["loc"]) or [""]
    name = points[place[1]] if place[-1] == "db" else str(place[-1])
    unread = name == "acquired_at" and fault["type"] != "missing"
    return CellFault(
        titles.get(name, name) or None, _UNREAD_DATE if unread else describe_fault(fault)
    )
