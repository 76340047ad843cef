"""Exams that arrive as numbers: one as JSON, a table of them, or FHIR Observations."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

from app.analysis import kinds
from app.analysis.measurements.measurement import Measurement
from app.domain.access import Caller
from app.domain.errors import Conflict, InvalidInput
from app.domain.exam import Exam, Page
from app.domain.inputs.filing import acquisition_time
from app.domain.inputs.imports import CellFault, ImportedRow, ImportInputs, ImportReport, Outcome
from app.domain.inputs.measurements import MeasurementFields
from app.domain.inputs.parsing import parse_inputs, parse_stated
from app.domain.job import Queue
from app.formats.fhir.observations import ObservationOrBundle, measurements_of
from app.services.access import clinics
from app.services.intake import reading
from app.services.intake.submissions import Arrival, Receipt, submit
from app.services.runtime.context import Context

_Rows = list[tuple[int, Measurement]]
_ROWS_AT_ONCE = 25
"""The rows imported in one transaction, so that a long history holds up no other writer."""


def send_measurement(
    context: Context, caller: Caller, sent: MeasurementFields, key: str
) -> Receipt:
    inputs = parse_stated(kinds.measured(sent.kind), sent.model_dump(exclude_unset=True))
    return submit(context, caller, [Arrival(inputs, key=key)])[0]


def send_observations(
    context: Context, caller: Caller, sent: ObservationOrBundle, defaults: Mapping[str, Any]
) -> Page[Exam]:
    with context.db.read(caller.clinic_id) as session:
        found = measurements_of(sent, clinics.identifier_system(session, caller), defaults)
    arrivals = [Arrival(each, amends=amends) for each, amends in found]
    return Page(items=[receipt.exam for receipt in submit(context, caller, arrivals)])


def import_table(
    context: Context, caller: Caller, sent: Mapping[str, object], path: Path
) -> ImportReport:
    """Imports a table, skipping bad rows. If it stops midway, importing again adds the rest."""
    options = parse_inputs(ImportInputs, sent)
    table = context.readers.run(reading.table, path, options, deadline_s=60)
    rows, by_patient = [], defaultdict[str, _Rows](list)
    for line in table.lines:
        faults = line.faults or _date_faults(caller, line.measurement)
        if faults or line.measurement is None:
            rows.append(ImportedRow(line.row, Outcome.REFUSED, faults=faults))
        else:
            by_patient[line.measurement.patient_id].append((line.row, line.measurement))
    if not options.dry_run:
        with context.db.read(caller.clinic_id) as session:
            context.throttle.count_exams(session, Queue.BACKFILL, len(table.lines))
    for batch in (batch for own in by_patient.values() for batch in _batches(own)):
        rows += _import_rows(context, caller, batch, options.dry_run)
    counts = Counter(row.outcome for row in rows)
    rows.sort(key=lambda row: row.row)
    return ImportReport(
        options.dry_run, {o: counts[o] for o in Outcome}, table.ignored_columns, rows
    )


def _date_faults(caller: Caller, measurement: MeasurementFields | None) -> tuple[CellFault, ...]:
    try:
        if measurement:
            acquisition_time(measurement.acquired_at, caller.timezone)
    except InvalidInput as error:
        return (CellFault("acquired_at", error.detail),)
    return ()


def _batches(rows: _Rows) -> Iterator[_Rows]:
    """Splits rows into batches. A day's rows stay together, so that a dry run sees repeats."""
    batch: _Rows = []
    in_order = sorted(rows, key=lambda row: row[1].acquired_at.date())
    for _, of_one_day in groupby(in_order, lambda row: row[1].acquired_at.date()):
        if len(batch) >= _ROWS_AT_ONCE:
            yield batch
            batch = []
        batch += of_one_day
    yield batch


def _import_rows(context: Context, caller: Caller, rows: _Rows, dry_run: bool) -> list[ImportedRow]:
    arrivals = [Arrival(each) for _, each in rows]
    try:
        receipts = submit(context, caller, arrivals, later=True, dry_run=dry_run)
    except (Conflict, InvalidInput) as error:
        if rows[1:]:
            return [each for row in rows for each in _import_rows(context, caller, [row], dry_run)]
        return [ImportedRow(rows[0][0], Outcome.REFUSED, faults=(CellFault(None, error.detail),))]
    return [
        ImportedRow(
            number, r.outcome, None if dry_run and r.outcome is Outcome.CREATED else r.exam.id,
            sent.patient_id, sent.eye, r.exam.acquired_at,
        )
        for (number, sent), r in zip(rows, receipts, strict=True)
    ]  # fmt: skip
