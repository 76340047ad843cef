"""Reading an eye's history, and asking for it to be refreshed."""

from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID

from pydantic import TypeAdapter
from sqlalchemy import literal, select
from sqlalchemy.orm import Session

from app.domain.access import Caller
from app.domain.errors import NotFound
from app.domain.exam import Kind, Status
from app.domain.eye import Eye
from app.domain.history import ChangeMap, EyeStatus, History, HistoryExam, NoisyReason, Series
from app.domain.job import JobKind, Queue
from app.services.access import audit
from app.services.models.catalog import Catalog
from app.services.runtime.context import Context
from app.storage import exams, jobs, patients
from app.storage.database import EVERY_CLINIC
from app.storage.tables import Clinic, ExamRow, EyeHistory, HistoryEntry, Job, PatientEye

STATUS = TypeAdapter(EyeStatus)
SERIES = TypeAdapter(list[Series])
CHANGE_MAPS = TypeAdapter(list[ChangeMap | None])


def method(session: Session) -> str:
    return Catalog(session).for_histories().method


def mark_changed(session: Session, eye: PatientEye, *, backfill: bool = False) -> None:
    """The eye's patient must be locked."""
    eye.revision += 1
    queue_refresh(session, eye.id, Queue.BACKFILL if backfill else Queue.HISTORY)


def queue_refresh(session: Session, eye_id: UUID, queue: Queue) -> None:
    """One waiting job is enough, since it reads the eye as it is by then."""
    if not jobs.exists(session, eye_id, unclaimed_in=queue):
        jobs.add(session, JobKind.HISTORY, queue, eye_id)


def queue_outdated(context: Context) -> None:
    """After an upgrade, refresh every history that another method or map made."""
    with context.db.read(EVERY_CLINIC) as session:
        clinics = session.scalars(select(Clinic.id)).all()
    for clinic_id in clinics:
        with context.write(clinic_id) as session:
            queue_outdated_of_clinic(session)


def queue_outdated_of_clinic(session: Session) -> None:
    waiting = select(Job.subject_id).filter_by(attempt=0)
    outdated = select(EyeHistory.eye_id, literal(0)).where(
        EyeHistory.method != method(session), EyeHistory.eye_id.not_in(waiting)
    )
    jobs.add_many(session, JobKind.HISTORY, Queue.BACKFILL, session.execute(outdated).all())


def get(context: Context, caller: Caller, patient_id: str, side: Eye) -> History:
    with audit.reading(context, caller, "history.read") as session:
        eye = find_eye(session, patient_id, side)
        history = view(session, eye, exams.of_eye(session, eye.id))
    mend(context, caller, eye.id, history)
    return history


def view(session: Session, eye: PatientEye, rows: Sequence[ExamRow]) -> History:
    stored = session.scalar(select(EyeHistory).filter_by(eye_id=eye.id))
    entries = session.scalars(select(HistoryEntry).filter_by(eye_id=eye.id))
    by_exam = {entry.exam_id: entry for entry in entries}
    fresh = stored and (stored.revision, stored.method) == (eye.revision, method(session))
    return History(
        patient_id=eye.patient.external_id,
        eye=Eye(eye.side),
        up_to_date=bool(fresh) and all(Status(row.status).ended for row in rows),
        compactness=stored.compactness if stored else None,
        exams=[_exam(row, by_exam.get(row.id)) for row in rows],
        progression=STATUS.validate_python(stored.progression) if stored else EyeStatus(),
        series=SERIES.validate_python(stored.series) if stored else [],
    )


def mend(context: Context, caller: Caller, eye_id: UUID, history: History) -> None:
    """A stale history that no job is mending, as after one gave up, gets a job here."""
    if not history.up_to_date and all(exam.status.ended for exam in history.exams):
        with context.write(caller.clinic_id) as session:
            queue_refresh(session, eye_id, Queue.HISTORY)


def change_maps(session: Session, eye_id: UUID) -> list[ChangeMap | None]:
    """One for each series."""
    stored = session.scalar(select(EyeHistory.change_maps).filter_by(eye_id=eye_id))
    return CHANGE_MAPS.validate_python(stored or [])


def change_map(
    context: Context, caller: Caller, patient_id: str, side: Eye, series: int | None
) -> ChangeMap:
    with audit.reading(context, caller, "history.read") as session:
        maps = change_maps(session, find_eye(session, patient_id, side).id)
    wanted = maps if series is None else maps[series : series + 1]
    if found := next(filter(None, reversed(wanted)), None):
        return found
    raise NotFound("no_change_map", "There is no such series with at least two usable visits.")


def find_eye(session: Session, patient_id: str, side: Eye) -> PatientEye:
    found = patients.find_id(session, patient_id)
    if found is None or (eye := patients.find_eye(session, found, side)) is None:
        raise NotFound("no_such_eye", "There is no exam of that patient's eye.")
    return eye


def _exam(row: ExamRow, entry: HistoryEntry | None) -> HistoryExam:
    exam = HistoryExam(
        id=row.id,
        kind=Kind(row.kind),
        status=Status(row.status),
        acquired_at=row.acquired_at,
        device=row.device,
        excluded=row.excluded,
        baseline=row.baseline,
    )
    if entry is None:
        return exam
    return replace(
        exam,
        noisy=entry.noisy,
        noisy_reasons=tuple(map(NoisyReason, entry.noisy_reasons)),
        unconfirmed=entry.unconfirmed,
        subtype=entry.subtype,
        map_unit=None if entry.map_row is None else (entry.map_row, entry.map_column or 0),
        distance_to_centroid=entry.distance_to_centroid,
        learned_probability=entry.learned_probability,
    )
