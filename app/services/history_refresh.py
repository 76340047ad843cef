"""The job that recomputes an eye's history, and tells subscribers what has changed."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.analysis.progression.history import EyeAnalysis, HistoryModels, analyse_eye
from app.analysis.progression.readings import Reading
from app.analysis.progression.scans import Scan
from app.domain.events import EventType
from app.domain.exam import Kind, Status
from app.domain.history import Standing
from app.domain.job import Claim, JobKind, Queue
from app.domain.measurement import MeasurementFields
from app.formats.stored_grids import unpack_field
from app.services import assessing, events, histories, worklist
from app.services.catalog import Catalog
from app.services.context import Context
from app.storage import exams, jobs, patients
from app.storage.base import Json
from app.storage.tables import ExamRow, EyeHistory, HistoryEntry, PatientEye, Result

log = logging.getLogger(__name__)


def run(context: Context, held: Claim) -> None:
    """It writes only if the eye is unchanged, and otherwise runs again."""
    with context.db.snapshot(held.clinic_id) as session:
        revision = session.scalar(select(PatientEye.revision).filter_by(id=held.subject_id))
        rows = exams.of_eye(session, held.subject_id, with_fields=True)
        models = Catalog(session).for_histories()
    # An exam that is being scored again would drop out for a moment, and take an alert with it.
    rescoring = any(row.revision > 1 and not Status(row.status).ended for row in rows)
    analysis = None if rescoring else _analyse(rows, models)
    with context.write(held.clinic_id) as session:
        eye = patients.lock_eye(session, held.subject_id)
        if not jobs.end(session, held) or eye is None:
            return
        if eye.revision != revision:
            # Whatever changed it may have counted on this job, which was then still waiting.
            histories.queue_refresh(session, eye.id, held.queue)
        elif analysis:
            rows = exams.of_eye(session, eye.id)
            _store(session, eye, rows, analysis, models.method)
            series = [each.series for each in analysis.series]
            grounds = worklist.grounds_of(rows, analysis.standings, analysis.progression, series)
            worklist.update(session, eye.id, rows, *grounds)
            _carry_contours(session, rows)
            _tell_of_noise(session, rows, analysis)
            _tell_of_progression(session, eye, rows, analysis)


def give_up(context: Context, held: Claim, reason: str) -> None:
    """The history stays marked as not up to date, and reading it asks for another try."""
    log.error("The history of eye %s was not refreshed. %s", held.subject_id, reason)
    with context.write(held.clinic_id) as session:
        jobs.end(session, held)


def _analyse(rows: Sequence[ExamRow], models: HistoryModels) -> EyeAnalysis:
    scans = [_scan(row, row.result) for row in rows if row.result and row.kind == Kind.TOPOGRAPHY]
    baselines = [row.acquired_on for row in rows if row.baseline]
    readings = [reading for row in rows if row.result and (reading := _reading(row))]
    return analyse_eye(scans, readings, baselines, models)


def _reading(row: ExamRow) -> Reading | None:
    if row.kind == Kind.TOPOGRAPHY or not isinstance(
        fields := exams.fields_of(row), MeasurementFields
    ):
        return None
    reading = Reading.of(row.id, row.acquired_on, fields)
    return reading and replace(reading, excluded=row.excluded, overruled=row.noisy)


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
    )


def _store(
    session: Session, eye: PatientEye, rows: Sequence[ExamRow], found: EyeAnalysis, method: str
) -> None:
    if session.scalar(delete(EyeHistory).filter_by(eye_id=eye.id).returning(EyeHistory.eye_id)):
        session.execute(delete(HistoryEntry).filter_by(eye_id=eye.id))
    series, maps = [s.series for s in found.series], [s.change_map for s in found.series]
    session.add(
        EyeHistory(
            eye_id=eye.id,
            revision=eye.revision,
            method=method,
            compactness=found.compactness,
            progression=histories.STATUS.dump_python(found.progression, mode="json"),
            series=histories.SERIES.dump_python(series, mode="json"),
            change_maps=histories.CHANGE_MAPS.dump_python(maps, mode="json"),
        )
    )
    for position, row in enumerate(rows):
        standing = found.standings.get(row.id, Standing())
        map_row, map_column = standing.map_unit or (None, None)
        session.add(
            HistoryEntry(
                eye_id=eye.id,
                position=position,
                exam_id=row.id,
                map_row=map_row,
                map_column=map_column,
                subtype=standing.subtype,
                distance_to_centroid=standing.distance_to_centroid,
                learned_probability=standing.learned_probability,
                noisy=standing.noisy,
                unconfirmed=standing.unconfirmed,
                noisy_reasons=list(standing.noisy_reasons),
            )
        )


def _carry_contours(session: Session, rows: Sequence[ExamRow]) -> None:
    """A contour may arrive, change or go after the scans that borrow it."""
    for row in rows:
        if row.result and row.kind == Kind.TOPOGRAPHY:
            wanted = assessing.key_of(assessing.contour_source(rows, row))
            if wanted != row.result.contour_source and not jobs.exists(session, row.id):
                jobs.add(session, JobKind.RESCORE, Queue.BACKFILL, row.id, row.revision)


def _tell_of_noise(session: Session, rows: Sequence[ExamRow], found: EyeAnalysis) -> None:
    """An excluded exam is not judged, which is not the same as being cleared."""
    for row in rows:
        standing = found.standings.get(row.id)
        if standing and not row.excluded and not row.backfill and standing.noisy != row.told_noisy:
            row.told_noisy = standing.noisy
            kind = EventType.EXAM_NOISY if standing.noisy else EventType.EXAM_NOISY_CLEARED
            events.about_exam(session, kind, row, standing.noisy_reasons)


def _tell_of_progression(
    session: Session, eye: PatientEye, rows: Sequence[ExamRow], found: EyeAnalysis
) -> None:
    """An alert stands while a finding shares exams of two of its days."""
    by_id, untold, standing = {str(row.id): row for row in rows}, list(eye.alerts), list[Json]()

    def rests_on(alert: Json, exam_ids: list[str]) -> bool:
        return len({by_id[i].acquired_on for i in set(alert["exam_ids"]) & set(exam_ids)}) >= 2

    for finding in found.findings:
        exam_ids = list(map(str, finding.exam_ids))
        latest = max(
            (by_id[i] for i in exam_ids), key=lambda row: (row.acquired_at, not row.backfill)
        )
        told = [alert for alert in untold if rests_on(alert, exam_ids)]
        untold = [alert for alert in untold if alert not in told]
        is_news = not any(rests_on(alert, exam_ids) for alert in [*standing, *eye.alerts])
        if told:
            standing.append({**told[0], "exam_ids": exam_ids})
        elif finding.raises_alert and is_news and not latest.backfill:
            events.about_exam(session, EventType.PROGRESSION_DETECTED, latest, finding.kinds)
            standing.append(
                {"exam_id": str(latest.id), "device": latest.device, "exam_ids": exam_ids}
            )
    for alert in untold:
        kind = EventType.PROGRESSION_WITHDRAWN
        # Its exam may have been refiled under a patient who has since been erased.
        named = exams.get(session, UUID(alert["exam_id"])) or (rows[-1] if rows else None)
        events.publish(session, kind, named.id if named else None, alert["device"])
    eye.alerts = standing
