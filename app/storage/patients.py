"""Patients and their eyes."""

from uuid import UUID

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from app.domain.errors import NotFound
from app.domain.eye import Eye
from app.storage.tables import Patient, PatientAlias, PatientEye


def find_id(session: Session, external_id: str) -> UUID | None:
    return session.scalar(
        select(PatientAlias.patient_id).where(PatientAlias.external_id == external_id)
    )


def lock(session: Session, patient_id: UUID) -> Patient | None:
    """Whatever changes a patient's exams takes this lock first, so such changes run in turn."""
    return session.scalar(
        select(Patient)
        .where(Patient.id == patient_id)
        .with_for_update(key_share=True)
        .execution_options(populate_existing=True)
    )


def lock_or_create(session: Session, external_id: str) -> Patient:
    patient_id = find_id(session, external_id)
    if patient_id and (patient := lock(session, patient_id)):
        return patient
    try:
        with session.begin_nested():
            session.add(patient := Patient(external_id=external_id))
            session.flush()
            session.add(PatientAlias(external_id=external_id, patient_id=patient.id))
    except IntegrityError:
        # Another upload created the patient first.
        return lock_or_create(session, external_id)
    return patient


def eye_of(session: Session, patient: Patient, side: Eye) -> PatientEye:
    """The patient must be locked."""
    eye = find_eye(session, patient.id, side)
    if eye is None:
        session.add(eye := PatientEye(patient=patient, side=side))
        session.flush()
    return eye


def find_eye(session: Session, patient_id: UUID, side: Eye) -> PatientEye | None:
    return session.scalar(select(PatientEye).filter_by(patient_id=patient_id, side=side))


def lock_eye(session: Session, eye_id: UUID) -> PatientEye | None:
    """The eye as it stands once its patient is locked."""
    query = select(PatientEye).filter_by(id=eye_id).execution_options(populate_existing=True)
    owner = select(PatientEye.patient_id).filter_by(id=eye_id).scalar_subquery()
    session.execute(select(Patient.id).filter_by(id=owner).with_for_update(key_share=True))
    return session.scalar(query)


def eyes(session: Session, patient_id: UUID) -> list[PatientEye]:
    query = select(PatientEye).filter_by(patient_id=patient_id).order_by(PatientEye.side)
    return list(session.scalars(query))


def no_such_patient() -> NotFound:
    return NotFound("no_such_patient", "There is no such patient.")
