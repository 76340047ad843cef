"""Finding exams."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import select, tuple_
from sqlalchemy.orm import Session, joinedload

from app.domain.exam import Exam, ExamFilter, Kind
from app.domain.fields import Remarks, UploadFields, parse_fields
from app.domain.measurement import MeasurementFields
from app.storage import patients
from app.storage.tables import Change, ExamRow, PatientEye, Result

Fields = UploadFields | MeasurementFields


def get(session: Session, exam_id: UUID) -> ExamRow | None:
    query = select(ExamRow).where(ExamRow.id == exam_id)
    return session.scalar(query.execution_options(populate_existing=True))


def lock(session: Session, exam_id: UUID) -> ExamRow | None:
    """The exam as it stands once its patient is locked."""
    patient_of_exam = select(PatientEye.patient_id).join(ExamRow).where(ExamRow.id == exam_id)
    while patient_id := session.scalar(patient_of_exam):
        patients.lock(session, patient_id)
        # The exam may have moved to another patient while we waited.
        if (exam := get(session, exam_id)) and exam.eye.patient_id == patient_id:
            return exam
    return None


def was_sent_by(session: Session, exam: ExamRow, key_id: UUID) -> bool:
    revised = select(Change.id).filter_by(exam_id=exam.id, key_id=key_id).limit(1)
    return exam.key_id == key_id or session.scalar(revised) is not None


def of_eye(session: Session, eye_id: UUID, *, with_fields: bool = False) -> list[ExamRow]:
    """In order of acquisition. Ties do not depend on the order of arrival."""
    query = select(ExamRow).filter_by(eye_id=eye_id)
    if with_fields:
        query = query.options(joinedload(ExamRow.result).undefer(Result.wide_field))
    return list(session.scalars(query.order_by(ExamRow.acquired_at, ExamRow.content_sha256)))


def outlined(session: Session, eye_id: UUID) -> list[ExamRow]:
    query = select(ExamRow).filter_by(eye_id=eye_id).where(ExamRow.result.has(Result.outlined))
    return list(session.scalars(query.order_by(ExamRow.acquired_at, ExamRow.content_sha256)))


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
        return parse_fields(UploadFields, values)
    return parse_fields(MeasurementFields, values)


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
