"""Finding exams."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, bindparam, select, tuple_
from sqlalchemy.orm import Session, joinedload

from app.domain.exam import Exam, ExamFilter, Kind, Status
from app.domain.inputs.filing import Remarks
from app.domain.inputs.measurements import MeasurementFields
from app.domain.inputs.parsing import parse_inputs
from app.domain.inputs.scans import UploadInputs
from app.storage import patients
from app.storage.tables import Change, ExamRow, Patient, PatientEye, Result

Fields = UploadInputs | MeasurementFields

# Built once, since every exam passes through them several times.
_IS_WANTED = ExamRow.id == bindparam("exam_id")
_BY_ID = select(ExamRow).where(_IS_WANTED).execution_options(populate_existing=True)
_LOCK_PATIENT = (
    select(Patient.id)
    .filter_by(id=select(PatientEye.patient_id).join(ExamRow).where(_IS_WANTED).scalar_subquery())
    .with_for_update(key_share=True)
)
_OUTLINED = (
    select(ExamRow.id)
    .join(ExamRow.result)
    .where(ExamRow.eye_id == bindparam("eye_id"), Result.outlined)
)
_OF_EYE = (
    select(ExamRow)
    .filter_by(eye_id=bindparam("eye_id"))
    .order_by(ExamRow.acquired_at, ExamRow.content_sha256)
)
_WITH_FIELDS = _OF_EYE.options(joinedload(ExamRow.result).undefer(Result.wide_field))
_STATUSES = select(ExamRow.id, ExamRow.status).where(ExamRow.id.in_(bindparam("ids")))


def unfinished(session: Session, exam_ids: set[UUID]) -> set[UUID]:
    rows = session.connection().execute(_STATUSES, {"ids": list(exam_ids)})
    return {exam_id for exam_id, status in rows if not Status(status).ended}


def get(session: Session, exam_id: UUID) -> ExamRow | None:
    return session.scalar(_BY_ID, {"exam_id": exam_id})


def first(session: Session, *conditions: ColumnElement[bool]) -> ExamRow | None:
    """For searches that mostly find nothing, and so need not plan the joins of a whole exam."""
    exam_id = session.scalar(select(ExamRow.id).where(*conditions).limit(1))
    return get(session, exam_id) if exam_id else None


def lock(session: Session, exam_id: UUID) -> ExamRow | None:
    """The exam as it stands once its patient is locked."""
    while patient_id := session.scalar(_LOCK_PATIENT, {"exam_id": exam_id}):
        # The exam may have moved to another patient while we waited.
        if (exam := get(session, exam_id)) and exam.eye.patient_id == patient_id:
            return exam
    # Or that patient may have been merged away, which leaves no row to lock.
    return lock(session, exam_id) if get(session, exam_id) else None


def was_sent_by(session: Session, exam: ExamRow, key_id: UUID) -> bool:
    revised = select(Change.id).filter_by(exam_id=exam.id, key_id=key_id).limit(1)
    return exam.key_id == key_id or session.scalar(revised) is not None


def of_eye(session: Session, eye_id: UUID, *, with_fields: bool = False) -> list[ExamRow]:
    """In order of acquisition. Ties do not depend on the order of arrival."""
    return list(session.scalars(_WITH_FIELDS if with_fields else _OF_EYE, {"eye_id": eye_id}))


def outlined(session: Session, eye_id: UUID) -> list[ExamRow]:
    if not (exam_ids := set(session.scalars(_OUTLINED, {"eye_id": eye_id}))):
        return []
    return [row for row in of_eye(session, eye_id) if row.id in exam_ids]


def newest_first(
    session: Session, wanted: ExamFilter, before: tuple[datetime, UUID] | None, limit: int
) -> list[ExamRow]:
    query = select(ExamRow).order_by(ExamRow.received_at.desc(), ExamRow.id.desc()).limit(limit)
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
    if before:
        query = query.where(tuple_(ExamRow.received_at, ExamRow.id) < before)
    return list(session.scalars(query))


def stated(row: ExamRow) -> dict[str, Any]:
    """What its sender said, with any corrections."""
    filed = {"patient_id": row.eye.patient.external_id, "eye": row.eye.side}
    remarks = {name: getattr(row, name) for name in ("acquired_at", *Remarks.model_fields)}
    return row.inputs | remarks | filed


def fields_of(row: ExamRow, values: Mapping[str, Any] | None = None) -> Fields:
    values = stated(row) if values is None else values
    if row.kind == Kind.TOPOGRAPHY:
        return parse_inputs(UploadInputs, values)
    return parse_inputs(MeasurementFields, values)


def site_of(row: ExamRow) -> str:
    """What a model is validated on: the device, or for want of one its maker."""
    return row.device or row.inputs.get("manufacturer") or ""


def view(row: ExamRow) -> Exam:
    result = row.result
    return Exam.model_validate(
        {
            **{name: getattr(row, name) for name in _SHOWN},
            "patient_id": row.eye.patient.external_id,
            "eye": row.eye.side,
            **{name: row.inputs.get(name) for name in ("manufacturer", "values")},
            **(result.details if result else {}),
            "quality": result and result.quality,
            "assessment": result and result.assessment,
            "morphology": result and result.morphology,
        }
    )


_SHOWN = (
    "id", "kind", "status", "acquired_at", "received_at", "revision", "excluded", "baseline",
    "label", "device", "external_id", "age_years", "failure",
)  # fmt: skip
