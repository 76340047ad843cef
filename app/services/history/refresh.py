"""The job that recomputes an eye's history, and tells subscribers what has changed."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import bindparam, delete, select

from app.analysis.progression.discs.scan import Scan
from app.analysis.progression.history import EyeAnalysis, HistoryModels, analyse_eye
from app.analysis.topography.quality.anatomy import OF_THE_SHAPE
from app.domain.events import EventType
from app.domain.exam import Kind, Status
from app.domain.history import NoiseFlags
from app.domain.job import Claim, Queue
from app.domain.results import FILED_TWICE
from app.formats.grids.stored_grids import unpack_field
from app.reports import losses
from app.services.exams import scoring, twins
from app.services.history import alerts, histories, key_figures, worklist
from app.services.history.eye_records import Readings, record_of
from app.services.models import catalog
from app.services.notify import events
from app.services.runtime.context import Context
from app.storage import exams, jobs, patients
from app.storage.base import Json
from app.storage.database import Session
from app.storage.tables import ExamRow, EyeHistory, HistoryEntry, PatientEye, Result

log = logging.getLogger(__name__)

_REVISION = select(PatientEye.revision).filter_by(id=bindparam("eye"))
_BY_ANOTHER_METHOD = (
    select(EyeHistory.progression)
    .filter_by(eye_id=bindparam("eye"), revision=bindparam("revision"))
    .where(EyeHistory.method != bindparam("method"))
)
_CLEARING = [
    delete(table).filter_by(eye_id=bindparam("eye")) for table in (HistoryEntry, EyeHistory)
]


def run(context: Context, held: Claim) -> None:
    """Recomputes and stores a history. If the eye or models changed meanwhile, it runs again."""
    with context.db.snapshot(held.clinic_id) as session:
        revision = session.scalar(_REVISION, {"eye": held.subject_id})
        rows = exams.of_eye(session, held.subject_id, with_fields=True)
        serving = catalog.serving(session)
    models, readings = serving.for_histories(), Readings.of(rows, serving)
    # An exam that is being scored again would drop out for a moment, and take an alert with it.
    rescoring = any(row.revision > 1 and not Status(row.status).ended for row in rows)
    analysis = None if rescoring else _analyse(rows, readings, models)
    twinned = []
    with context.write(held.clinic_id) as session:
        eye = patients.lock_eye(session, held.subject_id)
        if not (queue := jobs.end(session, held)) or eye is None:
            return
        method = catalog.serving(session).for_histories().method
        if (eye.revision, method) != (revision, models.method):
            jobs.refresh_histories(session, [eye.id], queue)
        elif analysis:
            rows = exams.of_eye(session, eye.id)
            for row in (twinned := twins.mark(session, rows)):
                events.about_exam(session, EventType.EXAM_QUALITY_FLAGGED, row, [FILED_TWICE])
            before = _losses_by_an_earlier_method(session, eye, models.method)
            _store(session, eye, rows, analysis, models.method)
            series, flags = [each.series for each in analysis.series], analysis.noise_flags
            record = record_of(session, rows, readings, flags, analysis.progression, series)
            worklist.update(session, eye, rows, record, series, models.norms.model, before or ())
            scoring.requeue_dependent_scans(session, rows)
            if before is None:
                alerts.tell_of_noise(session, rows, analysis)
            alerts.tell_of_losses(session, eye, rows, analysis, before)
    if twinned:
        # Two that were scored at the same moment saw nothing of each other.
        with context.write(held.clinic_id) as session:
            jobs.refresh_histories(session, twins.eyes_to_mark(session, twinned), Queue.HISTORY)


def give_up(context: Context, held: Claim, reason: str) -> None:
    """Ends the job. The history stays marked as out of date, and reading it queues another try.

    The eye is still triaged, by its last history, so that an emergency reaches the worklist.
    """
    log.error("The history of eye %s was not refreshed. %s", held.subject_id, reason)
    with context.write(held.clinic_id) as session:
        eye = patients.lock_eye(session, held.subject_id)
        if not (jobs.end(session, held) and eye):
            return
        try:
            with session.begin_nested():
                rows = exams.of_eye(session, eye.id)
                history, norms = histories.view(session, eye, rows), catalog.serving(session)
                record = histories.record_now(session, rows, history)
                worklist.update(
                    session, eye, rows, record, history.series, norms.field_norms().model
                )
        except Exception:
            log.exception("Eye %s could not be triaged either", eye.id)


def _losses_by_an_earlier_method(
    session: Session, eye: PatientEye, method: str
) -> set[Kind] | None:
    """The kinds in which another method found a loss in these same exams; None if none ran."""
    asked = {"eye": eye.id, "revision": eye.revision, "method": method}
    if (stored := session.scalar(_BY_ANOTHER_METHOD, asked)) is None:
        return None
    status = histories.STATUS.validate_python(stored)
    kinds = {kind for kind, own in status.by_kind.items() if own.status.shows_loss}
    return kinds or set(status.joined if status.status.shows_loss else ())


def _analyse(rows: Sequence[ExamRow], readings: Readings, models: HistoryModels) -> EyeAnalysis:
    scans = [_scan(row, row.result) for row in rows if row.result and row.result.rows]
    counted = [row for row in rows if not (row.excluded or row.noisy)]
    baselines = [(row.acquired_on, Kind(row.kind)) for row in counted if row.baseline]
    found = analyse_eye(scans, [*readings.by_exam.values()], baselines, models)
    status = replace(found.progression, summary=losses.summary(found.progression))
    fields = [each.series for each in found.series if each.prospects is found.prospects]
    if found.prospects and key_figures.is_overtaken(fields[-1].exam_ids[-1], rows, after_days=0):
        # Later fields that the series could not use may be far worse.
        found = replace(found, prospects=None)
    return replace(found, progression=status)


def _scan(row: ExamRow, result: Result) -> Scan:
    return Scan(
        exam_id=row.id,
        acquired_at=row.acquired_at,
        day=row.acquired_on,
        device=row.device,
        shape=(result.rows or 0, result.columns or 0),
        pixel_um=(row.inputs["pixel_x_um"], row.inputs["pixel_y_um"]),
        field=unpack_field(result.wide_field) if result.wide_field else None,
        morphology=result.morphology,
        excluded=row.excluded,
        overruled=row.noisy,
        looks_abnormal=not (result.wide_field or row.excluded or row.noisy)
        and any(each["code"] in OF_THE_SHAPE for each in result.quality["findings"]),
    )


def _store(
    session: Session, eye: PatientEye, rows: Sequence[ExamRow], found: EyeAnalysis, method: str
) -> None:
    for clearing in _CLEARING:
        session.connection().execute(clearing, {"eye": eye.id})
    eye.published = None
    series, maps = [s.series for s in found.series], [s.change_map for s in found.series]
    history = {
        "eye_id": eye.id,
        "revision": eye.revision,
        "method": method,
        "compactness": found.compactness,
        "progression": histories.STATUS.dump_python(found.progression, mode="json"),
        "series": histories.SERIES.dump_python(series, mode="json"),
        "prospects": histories.PROSPECTS.dump_python(found.prospects, mode="json"),
        "change_maps": histories.CHANGE_MAPS.dump_python(maps, mode="json"),
    }
    session.insert_all(EyeHistory, [history])
    entries = []
    for position, row in enumerate(rows):
        entry: Json = {"eye_id": eye.id, "position": position, "exam_id": row.id}
        entry |= vars(found.noise_flags.get(row.id, NoiseFlags()))
        entry["map_row"], entry["map_column"] = entry.pop("map_unit") or (None, None)
        entries.append(entry)
    session.insert_all(HistoryEntry, entries)
