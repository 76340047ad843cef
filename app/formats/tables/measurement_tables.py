"""Reading exams from a table in which each row is an exam, or one point of a visual field."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from app.analysis import kinds
from app.analysis.fields.checks import HIGHEST_MD_DB, MEAN_DEFECT, why_not_thresholds
from app.domain import acuity, names
from app.domain.exam import Kind
from app.domain.eye import parse_eye
from app.domain.inputs.filing import sex_of
from app.domain.inputs.imports import CellFault, ImportInputs
from app.domain.inputs.measurements import LOGMAR, MD, VFI
from app.domain.inputs.parsing import folded
from app.formats.devices import heyex
from app.formats.devices.humphrey import ZEISS
from app.formats.errors import invalid_table
from app.formats.found import BadRow, Contents, Found, with_quadrants_named
from app.formats.tables import cells, numbered_points, shapes, sheets
from app.formats.tables.headers import Columns, column_name
from app.formats.tables.measurement_columns import (
    ACUITY_SCALES,
    BELONGS_TO,
    CIRRUS,
    COLUMNS_OF,
    DAYS_IN,
    FACTS,
    HEYEX,
    NAME_PARTS,
    NUMBERED,
    OF_AN_EYE,
    OF_POINTS,
    POINT,
    RATES,
    REQUIRED,
    VALUES,
    columns_of,
)
from app.formats.tables.one_person import require_one_person
from app.formats.tables.sheets import Row, Sheet

_AT_ANY_VISIT = Kind.TONOMETRY, Kind.ACUITY
"""Pressure and acuity, which are read from any row, even one marked as another kind of exam."""
_SCAN_DETAILS = (
    "device",
    "manufacturer",
    "operator",
    "signal_quality",
    "circle_mm",
    "circle_deg",
)
"""The columns that describe a scan. If a row also holds a visual field, they do not apply to it."""
_NUMBERS = (
    "age_years", "signal_quality", "circle_mm", "circle_deg", "max_luminance_asb", "background_asb",
    *DAYS_IN,
)  # fmt: skip
_FILING = {*REQUIRED, "exam_time", "external_id", *DAYS_IN}
_TEST_COLUMNS = OF_AN_EYE - FACTS
_ONE_EYE_COLUMNS = VALUES | FACTS | {*RATES, "device_hemifield", "device_category"}
"""Columns that describe a single eye, so one cell must never be applied to both eyes."""
_Cells = dict[str, Any]
_CENTRAL_INDICES = (
    "The MD of a 10-2 cannot be compared with the MD of a 24-2 or 30-2. Send the thresholds too."
)
_OCTOPUS_MD = f"{MEAN_DEFECT} Then rename the column to {MD}, to confirm the sign."
_MEAN_DEFECTS = f"Many MDs are implausibly high, over {HIGHEST_MD_DB:+g} dB. {MEAN_DEFECT}"


def read_measurements(data: bytes, options: ImportInputs) -> Contents:
    """Reads the exams in a table. The import's options fill in what a row leaves out."""
    columns, maker = columns_of(data, options)
    sheet = sheets.read_sheet(data, columns, options.sheet, options.encoding)
    whose = require_one_person(data, columns, sheet, options)
    sheet = cells.translated(sheet, options.values, NUMBERED)
    # The eyes may be named by the headers, or by a long table's tests.
    sheet = shapes.by_eye(sheet, _ONE_EYE_COLUMNS, options.eye)
    sheet = shapes.widened(sheet, columns, _TEST_COLUMNS, VALUES | FACTS)
    sheet = shapes.by_eye(sheet, _ONE_EYE_COLUMNS, options.eye)
    sheet = shapes.without(sheet, set(_unused(sheet, options)))
    exams = _Table(sheet, columns, options, is_heyex=maker == HEYEX).exams()
    exams = {HEYEX: heyex.exams, CIRRUS: _with_cirrus_defaults}.get(maker, iter)(exams)
    macular = (title for name, title in sheet.titles.items() if name.startswith("macula_"))
    ignored = [*sheet.ignored, *(f"{each} (stored, but not used)" for each in macular)]
    return Contents(exams, ignored, whose=whose)


def _unused(sheet: Sheet, options: ImportInputs) -> Iterator[str]:
    """Yields the known columns that do not apply, such as GHT in a table of OCT scans."""
    yield from (n for n, kind in BELONGS_TO.items() if not COLUMNS_OF[kind] & sheet.titles.keys())
    if "acquired_at" in sheet.titles:
        yield from DAYS_IN
    if _is_guessed(sheet, "grid", options) and not any(map(cells.grid, sheet.column("grid"))):
        yield "grid"
    times = map(cells.or_fault(cells.time_of_day), sheet.column("exam_time"))
    if _is_guessed(sheet, "exam_time", options) and all(isinstance(t, CellFault) for t in times):
        yield "exam_time"


def _is_guessed(sheet: Sheet, name: str, options: ImportInputs) -> bool:
    """True if a column's meaning was guessed from a synonym in its header."""
    return name not in (column_name(sheet.titles.get(name, name)), *options.columns.values())


def _with_cirrus_defaults(rows: Iterable[Found]) -> Iterator[Found]:
    """Fills in Zeiss as the maker, and `as_tested` as the orientation, in a Cirrus table's OCTs."""
    for each in rows:
        if each.stated.get("kind") == Kind.OCT:
            usual = {"manufacturer": ZEISS, "orientation": "as_tested"}
            yield replace(each, stated=usual | each.stated)
        else:
            yield each


class _Table:
    def __init__(
        self, sheet: Sheet, columns: Columns, options: ImportInputs, is_heyex: bool
    ) -> None:
        self._sheet, self._grid, self._defaults = sheet, options.grid, options.defaults()
        self._require_columns(columns)
        if sheet.column("patient_id") - {options.patient_id}:
            # Among other patients' rows, one with no id could be anybody's.
            self._defaults.pop("patient_id", None)
        self._last_point = max(numbered_points.COLUMNS.get(name, 0) for name in sheet.titles)
        self._has_mean_defects = _are_mean_defects(sheet.column(MD))
        self._has_explicit_md = MD in (sheet.titles.get(MD), *options.columns.values())
        usual_order = heyex.date_order(sheet) if is_heyex else None
        of_one_exam: dict[str, cells.Reader] = {
            **{n: cells.reader_in_the_unit_of(n) for n in sheet.titles.keys() & VALUES - POINT},
            **{n: cells.rate_reader(sheet.titles.get(n, ""), sheet.column(n)) for n in RATES},
            VFI: cells.percent_reader(sheet.column(VFI)),
        }
        self._readers: dict[str, cells.Reader] = {
            **{name: cells.or_fault(read) for name, read in of_one_exam.items()},
            **{name: cells.reader_in_the_unit_of(name) for name in (*_NUMBERS, *POINT)},
            **dict.fromkeys((*NUMBERED, "db"), numbered_points.threshold),
            **cells.date_readers(sheet, options.day_first, usual_order),
            "exam_time": cells.time_of_day,
            "grid": cells.grid if _is_guessed(sheet, "grid", options) else _grid_or_text,
            "signal_quality": lambda cell: cells.number(cell.removesuffix("/10")),
            "patient_name": lambda cell: cells.text(names.joined(cell)),
            # Numeric codes for sex are ignored, since studies use them in either order.
            "sex": sex_of,
            "diagnosis": lambda cell: cell if cell.lower() == "none" else cells.text(cell),
            **dict.fromkeys(ACUITY_SCALES, cells.text),
        }

    def exams(self) -> Iterator[Found]:
        for rows in self._rows_by_exam():
            try:
                yield from self._exams(rows)
            except BadRow as bad:
                yield Found(rows[0].number, faults=bad.faults)

    def _require_columns(self, columns: Columns) -> None:
        titles = self._sheet.titles.keys()
        has_exams = VALUES & titles
        if not (has_exams or FACTS & titles):
            raise invalid_table(
                "No column holds a measurement that Papilla recognises. Use the `columns` option "
                "to say what each column holds."
            )
        for name in REQUIRED if has_exams else REQUIRED[:2]:
            if name not in titles and name not in self._defaults:
                rivals = [t for t in self._sheet.ignored if columns.names([t]) == [name]]
                cause = f"{' or '.join(rivals[:5])} could be {name}" if rivals[1:] else ""
                cause = cause or f"The table has no {name} column"
                raise invalid_table(f"{cause}. Use the `columns` option to say which one it is.")
        if POINT & titles and (POINT - titles or NUMBERED & titles):
            raise invalid_table(
                "A table with one visual field point in each row needs the columns x_deg, y_deg "
                "and db, and no numbered threshold columns (s1, s2 and so on)."
            )

    def _rows_by_exam(self) -> Iterator[Sequence[Row]]:
        """Groups a table's rows by exam.

        A visual field may be spread over one row for each point.
        """
        sheet = self._sheet
        if "db" not in sheet.titles:
            return ([row] for row in sheet.rows)
        if broken := next((row for row in sheet.rows if row.fault), None):
            # The whole table is refused, since any of its fields could be missing this point.
            raise invalid_table(f"Row {broken.number}: {broken.fault}")
        groups = defaultdict[tuple[object, ...], list[Row]](list)
        for row in sheet.rows:
            groups[tuple(self._filing(row))].append(row)
        return iter(groups.values())

    def _filing(self, row: Row) -> Iterator[object]:
        """Yields a row's patient, eye and time. Rows that share these form one visual field."""
        for name, cell in zip(self._sheet.titles, row.cells, strict=True):
            if name in REQUIRED and not cell and name not in self._defaults:
                raise invalid_table(f"Row {row.number} has no {name}. Every row needs one.")
            if name in _FILING:
                try:
                    yield parse_eye(cell) if name == "eye" else self._readers.get(name, str)(cell)
                except ValueError:
                    yield cell

    def _exams(self, rows: Sequence[Row]) -> list[Found]:
        """Reads the exams in a row. Without a `kind` cell, its measurements decide the kinds."""
        read = [self._read(row, rows[0]) for row in rows]
        fields = self._defaults | _merged_rows(read)
        values = with_quadrants_named(
            {name: fields.pop(name) for name in list(fields) if name in VALUES}
        )
        facts = {name: fields.pop(name) for name in FACTS & fields.keys()}
        held = [kind for kind, own in COLUMNS_OF.items() if own & values.keys()]
        if "device_hemifield" in fields and Kind.VISUAL_FIELD not in held:
            held.append(Kind.VISUAL_FIELD)
        if not (held or facts):
            raise BadRow("The row holds no measurement. Fill it in, or delete it.")
        self._settle_time(fields)
        exams = self._measured(rows[0], held, read, values, fields) if held else []
        if not facts:
            return exams
        filing = {name: fields[name] for name in REQUIRED if name in fields}
        own = Found(rows[0].number, filing, titles=self._sheet.titles, is_only_facts=True)
        own = own.with_facts(filing | facts)
        # A fact that cannot be read refuses no exam.
        return (
            [replace(exams[0], facts=own.facts), *exams[1:]]
            if exams and own.facts
            else [*exams, own]
        )

    def _measured(
        self, row: Row, held: Sequence[str], read: Sequence[_Cells], values: _Cells, fields: _Cells
    ) -> list[Found]:
        if name := names.joined(*(fields.pop(part, "") for part in NAME_PARTS)):
            fields.setdefault("patient_name", name)
        grid = fields.pop("grid", "").upper() or self._grid
        points = self._points(read, values, fields, grid)
        exams = []
        named = str(folded(fields["kind"])) if "kind" in fields else None
        for_one_kind = {name: fields.pop(name) for name in BELONGS_TO if name in fields}
        beside = [kind for kind in _AT_ANY_VISIT if kind != named and kind in held]
        if named != Kind.VISUAL_FIELD and Kind.VISUAL_FIELD in held and not points:
            beside.append(Kind.VISUAL_FIELD)
        their_columns = {name for kind in beside for name in COLUMNS_OF[kind]}
        for kind in (taken := [named, *beside] if named else held):
            own = {k: v for k, v in values.items() if kind == named or k in COLUMNS_OF[kind]}
            if kind == named:
                own = {k: v for k, v in own.items() if k not in their_columns}
            if kind != Kind.VISUAL_FIELD and self._is_plausible_md(values.get(MD)):
                own[MD] = values[MD]
            stated = fields | {n: v for n, v in for_one_kind.items() if BELONGS_TO[n] == kind}
            stated |= {"kind": kind, "values": own}
            if points and kind in (named, Kind.VISUAL_FIELD):
                stated["points"] = points
            titles = row.titles or self._sheet.titles
            bad = ((n, v) for n, v in (stated | own).items() if isinstance(v, CellFault))
            faults = tuple(CellFault(titles.get(n), f"{n} {fault.detail}") for n, fault in bad)
            found = Found(row.number, stated, faults, titles)
            if kind == Kind.VISUAL_FIELD and not points:
                found = self._as_indices(found, grid, bool({*taken} - {kind, *_AT_ANY_VISIT}))
            exams.append(self._as_logmar(found) if kind == Kind.ACUITY else found)
        # The row's facts go with its first exam, which a bad MD must not refuse.
        return sorted(exams, key=lambda e: e.stated["kind"] == Kind.VISUAL_FIELD and not points)

    def _is_plausible_md(self, value: object) -> bool:
        low, high = kinds.measured(Kind.VISUAL_FIELD).ranges()[MD]
        return isinstance(value, float) and low <= value <= high and not self._has_mean_defects

    def _as_indices(self, found: Found, grid: str | None, is_beside_a_scan: bool) -> Found:
        """Reads a row as a visual field that has an MD but no thresholds.

        The row is refused if the MD is from a 10-2, or might be an Octopus's mean defect, which has
        the opposite sign.
        """
        md = found.stated["values"].get(MD)
        maker = f"{found.stated.get('device')} {found.stated.get('manufacturer')}".lower()
        is_unsure = not self._has_explicit_md and isinstance(md, float) and md > 0
        for text, applies in (
            (_CENTRAL_INDICES, grid == "10-2"),
            (_MEAN_DEFECTS, self._has_mean_defects),
            (_OCTOPUS_MD, is_unsure and re.search("octopus|haag", maker)),
        ):
            if applies:
                return replace(found, faults=(CellFault(found.titles.get(MD), text),))
        dropped = _SCAN_DETAILS if is_beside_a_scan else ()
        return replace(found, stated={k: v for k, v in found.stated.items() if k not in dropped})

    def _as_logmar(self, found: Found) -> Found:
        """Converts a row's acuity to logMAR, from the scale that its column names."""
        values = found.stated["values"]
        if (name := next((each for each in ACUITY_SCALES if each in values), None)) is None:
            return found
        try:
            logmar = acuity.logmar_of(values[name], ACUITY_SCALES[name])
        except ValueError as error:
            return replace(found, faults=(CellFault(found.titles[name], f"{name} {error}"),))
        return replace(found, stated=found.stated | {"values": {LOGMAR: logmar}})

    def _points(
        self, rows: Sequence[_Cells], values: _Cells, fields: _Cells, grid: str | None
    ) -> list[dict[str, float]]:
        """Removes a visual field's thresholds from `values`, and returns them as points."""
        own = {name: values.pop(name) for name in list(values) if name in OF_POINTS}
        if not own:
            return []
        if "db" in self._sheet.titles:
            points = [{k: row[k] for k in POINT & row.keys()} for row in rows if "db" in row]
        else:
            db = {numbered_points.COLUMNS[name]: value for name, value in own.items()}
            points = numbered_points.placed(db, self._last_point, grid, fields)
        if cause := why_not_thresholds([point["db"] for point in points]):
            raise BadRow(f"{cause} Translate coded cells with the `values` option.")
        return points

    def _read(self, row: Row, first: Row) -> _Cells:
        try:
            return cells.read_row(self._sheet, row, self._readers)
        except BadRow as bad:
            where = "" if row is first else f"In row {row.number}, "
            raise BadRow(f"{where}{bad}", bad.faults[0].column) from None

    def _settle_time(self, fields: dict[str, Any]) -> None:
        """Sets the exam's time from the row's date, time of day, and any time in follow-up."""
        titles, time = self._sheet.titles, fields.pop("exam_time", None)
        offsets = {name: fields.pop(name, None) for name in DAYS_IN if name in titles}
        if offsets and "acquired_at" not in titles:
            name, offset = next(iter(offsets.items()))
            try:
                fields["acquired_at"] += timedelta(round(offset * DAYS_IN[name]))
            except (TypeError, ValueError, OverflowError):
                raise BadRow(
                    f"`{name}` must be a number of days or years after acquired_at."
                ) from None
        if time and (day := fields.get("acquired_at")):
            fields["acquired_at"] = day.combine(day, time, day.tzinfo)


def _grid_or_text(cell: str) -> str | None:
    return cells.grid(cell) or cells.text(cell)


def _are_mean_defects(column: set[str]) -> bool:
    """True if so many MDs are implausibly high that the whole column must have the wrong sign."""
    read = cells.or_fault(cells.reader_in_the_unit_of(MD))
    numbers = [each for each in map(read, column) if isinstance(each, float)]
    # Larger values are codes for a missing one, such as 99.
    too_good = sum(HIGHEST_MD_DB < each < 40 for each in numbers)
    return too_good >= max(3, len(numbers) / 4)


def _merged_rows(rows: Sequence[_Cells]) -> _Cells:
    """Merges the cells of one exam's rows, and refuses rows that disagree."""
    said = dict(rows[0])
    for name, value in (pair for row in rows[1:] for pair in row.items()):
        if said.setdefault(name, value) != value and name not in (*POINT, "eye"):
            raise BadRow(
                f"{name} differs between rows of one patient, eye and time. If they are two "
                "exams, give each its time of day or an external_id."
            )
    return said
