"""Importing a table of measurements. A bad row is reported, and holds up no other."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from app.domain.access import Caller
from app.domain.errors import InvalidInput
from app.domain.inputs.filing import acquisition_time
from app.domain.inputs.imports import CellFault, ImportedRow, ImportReport, Outcome
from app.domain.inputs.measurements import MeasurementFields
from app.domain.job import Queue
from app.formats.tables.measurement_tables import MeasurementTable
from app.services.access import audit
from app.services.intake import uploads
from app.services.runtime.context import Context
from app.storage import jobs, patients
from app.storage.base import now

_Rows = list[tuple[int, MeasurementFields]]


def import_table(
    context: Context, caller: Caller, table: MeasurementTable, *, dry_run: bool
) -> ImportReport:
    """Each patient is one transaction. If it stops midway, importing again adds the rest."""
    rows, by_patient = [], defaultdict[str, _Rows](list)
    for line in table.lines:
        faults = line.faults or _date_faults(caller, line.measurement)
        if faults or line.measurement is None:
            rows.append(ImportedRow(line.row, Outcome.REFUSED, faults=faults))
        else:
            by_patient[line.measurement.patient_id].append((line.row, line.measurement))
    if not dry_run:
        with context.db.read(caller.clinic_id) as session:
            context.throttle.count_exams(session, Queue.BACKFILL, len(table.lines))
    for patient_id, own in by_patient.items():
        rows += _import_patient(context, caller, patient_id, own, dry_run)
    counts = Counter(row.outcome for row in rows)
    rows.sort(key=lambda row: row.row)
    return ImportReport(dry_run, {o: counts[o] for o in Outcome}, table.ignored_columns, rows)


def _date_faults(caller: Caller, measurement: MeasurementFields | None) -> tuple[CellFault, ...]:
    try:
        if measurement:
            acquisition_time(measurement.acquired_at, caller.timezone, now())
    except InvalidInput as error:
        return (CellFault("acquired_at", error.detail),)
    return ()


def _import_patient(
    context: Context, caller: Caller, patient_id: str, rows: _Rows, dry_run: bool
) -> Iterator[ImportedRow]:
    with context.write(caller.clinic_id) as session:
        patient = patients.lock_or_create(session, patient_id)
        for number, fields in rows:
            arrival = uploads.Arrival.of(fields)
            exam, outcome = uploads.take_in(session, caller, patient, arrival, later=True)
            exam_id = None if dry_run and outcome is Outcome.CREATED else exam.id
            yield ImportedRow(number, outcome, exam_id, patient_id, fields.eye, exam.acquired_at)
        if dry_run:
            jobs.added(session).clear()
            session.rollback()
        else:
            audit.record(session, caller, "exam.sent", [patient.id])
