"""Finding exams in the database, and reading their inputs, ages and quality from their rows."""

from collections.abc import Iterator
from datetime import datetime, time
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from sqlalchemy import ColumnElement, Select, bindparam, select, update
from sqlalchemy.orm import joinedload

from app.analysis import kinds
from app.domain import names
from app.domain.errors import no_such
from app.domain.exam import Exam, ExamFilter, Status
from app.domain.inputs.filing import Remarks, age_on
from app.domain.inputs.layers import without_derived_age
from app.domain.job import Queue
from app.domain.results import FILED_TWICE, OTHER_PATIENT, Action, Finding, Quality, Verdict
from app.storage import jobs, patients
from app.storage.database import EVERY_CLINIC, Session
from app.storage.tables import Clinic, ExamRow, PatientEye, Result, SentExam, Submission

# Built once, since every exam passes through them several times.
_IS_WANTED = ExamRow.id == bindparam("exam_id")
_BY_ID = select(ExamRow).where(_IS_WANTED).execution_options(populate_existing=True, by_ids=True)
_OF_EYE = (
    select(ExamRow)
    .filter_by(eye_id=bindparam("eye_id"))
    .order_by(ExamRow.acquired_at, ExamRow.content_sha256)
)
_FOR_SCORING = _OF_EYE.options(joinedload(ExamRow.result).undefer(Result.wide_field)).add_columns(
    select(Clinic.catalog_revision).where(Clinic.id == ExamRow.clinic_id).scalar_subquery()
)
_STATUSES = select(ExamRow.id, ExamRow.status).where(ExamRow.id.in_(bindparam("ids")))


def unfinished(session: Session, exam_ids: set[UUID]) -> set[UUID]:
    rows = session.connection().execute(_STATUSES, {"ids": list(exam_ids)})
    return {exam_id for exam_id, status in rows if not Status(status).ended}


def get(session: Session, exam_id: UUID) -> ExamRow | None:
    row = session.scalar(_BY_ID, {"exam_id": exam_id})
    return row if row and session.clinic_id in (row.clinic_id, EVERY_CLINIC) else None


def require(session: Session, exam_id: UUID) -> ExamRow:
    if (row := get(session, exam_id)) is None:
        raise no_such("exam")
    return row


def was_sent_by(session: Session, exam: ExamRow, actor_id: UUID) -> bool:
    own = select(SentExam.position).filter_by(exam_id=exam.id).join(Submission)
    return session.scalar(own.filter_by(actor_id=actor_id).limit(1)) is not None


def of_eye(session: Session, eye_id: UUID) -> list[ExamRow]:
    """Returns an eye's exams in the order they were taken, whatever their order of upload."""
    return list(session.scalars(_OF_EYE, {"eye_id": eye_id}))


def of_eye_for_scoring(session: Session, eye_id: UUID) -> tuple[list[ExamRow], int | None]:
    """Returns an eye's exams with their height maps, and the clinic's model catalog revision."""
    found = session.execute(_FOR_SCORING, {"eye_id": eye_id}).all()
    return [row for row, _ in found], found[0][1] if found else None


def ask_to_rescore(session: Session, *conditions: ColumnElement[bool]) -> int:
    """Queues the matching exams to be scored again, and returns how many were newly queued."""
    marked = update(ExamRow).where(*conditions, ~ExamRow.to_rescore).returning(ExamRow.eye_id)
    eye_ids = session.scalars(marked.values(to_rescore=True, attempts=0)).all()
    jobs.queue_eyes(session, eye_ids, Queue.BACKFILL)
    return len(eye_ids)


def of_patient(session: Session, patient_id: UUID) -> list[ExamRow]:
    return [row for eye in patients.eyes(session, patient_id) for row in of_eye(session, eye.id)]


def matching(session: Session, wanted: ExamFilter) -> Select[ExamRow]:
    query = select(ExamRow)
    for name in ("kind", "status", "external_id"):
        if (value := getattr(wanted, name)) is not None:
            query = query.where(getattr(ExamRow, name) == value)
    if wanted.patient_id is not None:
        patient_id = patients.find_id(session, wanted.patient_id)
        eyes = select(PatientEye.id).where(PatientEye.patient_id == patient_id)
        query = query.where(ExamRow.eye_id.in_(eyes))
    if wanted.eye:
        query = query.where(ExamRow.eye.has(PatientEye.side == wanted.eye))
    if wanted.category:
        query = query.where(ExamRow.result.has(Result.category == wanted.category))
    return query


def filing_of(row: ExamRow) -> dict[str, Any]:
    number = row.eye.patient.external_id
    return {"patient_id": number, "eye": row.eye.side, "acquired_at": row.acquired_at}


def local_time(row: ExamRow, timezone: str) -> datetime:
    """Returns the time at which an exam was taken, in the clinic's time zone.

    If that time falls on a day other than the exam's stored date, returns midnight of that date.
    """
    local = row.acquired_at.astimezone(zone := ZoneInfo(timezone))
    return (
        local
        if local.date() == row.acquired_on
        else datetime.combine(row.acquired_on, time(), zone)
    )


def stated(row: ExamRow) -> dict[str, Any]:
    """Returns an exam's inputs as they were sent, with any corrections applied."""
    remarks = without_derived_age({name: getattr(row, name) for name in Remarks.model_fields})
    return row.inputs | remarks | filing_of(row)


def inputs_of(row: ExamRow) -> kinds.Inputs:
    """Returns an exam's inputs for scoring. A missing age is taken from the patient's record."""
    return kinds.inputs(stated(row) | {"age_years": age_of(row)})


def takes_age_from_the_record(row: ExamRow) -> bool:
    """True if an exam needs the patient's age but came without one. Disc scans need no age."""
    return row.age_years is None and "kind" in row.inputs


def age_of(row: ExamRow) -> float | None:
    return age_from_the_record(row) if takes_age_from_the_record(row) else row.age_years


def age_from_the_record(row: ExamRow) -> float | None:
    born = row.eye.patient.birth_date
    return age_on(datetime.combine(row.acquired_on, time()), born) if born else None


def unlike_the_record(row: ExamRow) -> list[str]:
    """Lists where an exam disagrees with its patient's record: in name, birth date or both."""
    patient = row.eye.patient
    differs = {
        "name": row.patient_name
        and patient.name
        and not names.agree(row.patient_name, patient.name),
        "birth date": row.birth_date and patient.birth_date not in (None, row.birth_date),
    }
    return [detail for detail, is_other in differs.items() if is_other]


def site_of(row: ExamRow) -> str:
    """Returns an exam's device name, or else its manufacturer, to group exams for validation."""
    return row.device or row.inputs.get("manufacturer") or ""


def parts_seen(row: ExamRow) -> frozenset[str]:
    return kinds.of(row.kind).parts_seen(row.inputs)


def quality_of(row: ExamRow) -> Quality | None:
    """Returns an exam's quality check, plus any warnings that the exam may be misfiled.

    Misfiling warnings are not stored with the result, since they can change after scoring.
    """
    found = row.result.quality if row.result else None
    doubts = list(filing_doubts(row))
    return Quality.of([*doubts, *found.findings]) if found and doubts else found


def filing_doubts(row: ExamRow) -> Iterator[Finding]:
    if row.twin_id:
        text = (
            f"Identical data are also filed as exam {row.twin_id}, under another eye or patient. "
            "Exclude the misfiled one."
        )
        yield Finding(FILED_TWICE, Action.FIX_METADATA, Verdict.SUSPECT, text, 2, 1)
    if details := unlike_the_record(row):
        text = (
            f"The exam and the patient's record differ in {' and '.join(details)}. Move the exam "
            "to the right patient, or correct the exam or the record."
        )
        yield Finding(OTHER_PATIENT, Action.FIX_METADATA, Verdict.SUSPECT, text, len(details), 0)


def view(row: ExamRow) -> Exam:
    result = row.result
    return Exam.model_validate(
        {
            **{name: getattr(row, name) for name in _SHOWN},
            "patient_id": row.eye.patient.external_id,
            "eye": row.eye.side,
            "age_years": age_of(row),
            "noisy_override": row.noisy,
            **{name: row.inputs.get(name) for name in _SHOWN_INPUTS},
            **(result.details if result else {}),
            "quality": quality_of(row),
            "assessment": result and result.assessment,
            "morphology": result and result.morphology,
        }
    )


_SHOWN = (
    "id", "kind", "status", "acquired_at", "received_at", "revision", "excluded", "baseline",
    "label", "device", "external_id", "birth_date", "operator", "failure",
)  # fmt: skip
_SHOWN_INPUTS = (
    "manufacturer", "values", "signal_quality", "circle_mm", "circle_deg", "sector_layout",
    "background_asb", "unused", "has_printout", "strategy", "stimulus_size",
    "max_luminance_asb", "device_hemifield", "device_category", "method", "eye_confirmed",
)  # fmt: skip
