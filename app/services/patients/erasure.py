"""Erasing a patient."""

from uuid import UUID

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.analysis.case import Case
from app.domain.access import Caller
from app.domain.inputs.measurements import MeasurementFields
from app.services.access import audit
from app.services.models import management
from app.services.models.catalog import Catalog, begin_change
from app.services.runtime.context import Context
from app.storage import exams, patients
from app.storage.tables import (
    Change,
    ClinicModel,
    ExamRow,
    Misfiling,
    Patient,
    PatientAlias,
    PatientEye,
    Result,
    TrainingExam,
)


def erase(context: Context, caller: Caller, patient_id: str) -> None:
    """All that hangs on the patient's row goes with it. The audit trail keeps our id alone."""
    with audit.changing(context, caller, "patient.erased") as session:
        own_id = patients.find_id(session, patient_id)
        if own_id is None or patients.lock(session, own_id) is None:
            raise patients.no_such_patient()
        # A training run stores its model under this lock, and first checks for erasures.
        begin_change(session)
        for model in _models_that_hold(session, own_id):
            management.retire(session, model)
        _forget_misfilings(session, own_id)
        session.flush()
        session.execute(delete(Patient).filter_by(id=own_id))
    context.db.purge_log()


def _models_that_hold(session: Session, patient_id: UUID) -> list[ClinicModel]:
    """An imported model is known by the hashes of its training exams."""
    own = select(ExamRow).join(PatientEye).where(PatientEye.patient_id == patient_id)
    exam_ids = own.with_only_columns(ExamRow.id)
    used = set(
        session.scalars(select(TrainingExam.model_id).where(TrainingExam.exam_id.in_(exam_ids)))
    )
    hashes = set(session.scalars(select(Result.fingerprint).where(Result.exam_id.in_(exam_ids))))
    for row in session.scalars(own):
        if isinstance(fields := exams.fields_of(row), MeasurementFields):
            hashes.add(Case.of_measurement(fields, "").fingerprint)
    return [
        model
        for model in session.scalars(select(ClinicModel)).all()
        if model.id in used or hashes & set(Catalog(session).find(model.version).training_cases)
    ]


def _forget_misfilings(session: Session, patient_id: UUID) -> None:
    """Another patient's exam that was once filed here still names this patient in its changes."""
    numbers = set(
        session.scalars(select(PatientAlias.external_id).filter_by(patient_id=patient_id))
    )
    moved = select(Misfiling.exam_id).join(PatientEye).where(PatientEye.patient_id == patient_id)
    for change in session.scalars(select(Change).where(Change.exam_id.in_(moved))):
        for side in ("before", "after"):
            if (values := getattr(change, side)).get("patient_id") in numbers:
                setattr(change, side, values | {"patient_id": None})
                change.reason = "(Erased with the patient.)"
        if any(number in change.reason for number in numbers):
            change.reason = "(Erased with the patient.)"
