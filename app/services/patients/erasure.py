"""Erasing a patient."""

from collections.abc import Sequence

from sqlalchemy import delete, exists, select

from app.domain.access import Caller
from app.domain.job import Queue
from app.formats.fhir import rest
from app.formats.fhir.resources import WITHDRAWN
from app.services.access import audit
from app.services.exams import twins
from app.services.models import catalog, management
from app.services.patients import traces
from app.services.runtime.context import Context
from app.storage import exams, jobs, patients
from app.storage.base import now
from app.storage.database import Session
from app.storage.tables import (
    ClinicModel,
    ExamRow,
    FhirResource,
    Misfiling,
    Patient,
    Result,
    SentExam,
    Submission,
    TrainingExam,
)


def erase(context: Context, caller: Caller, number: str) -> None:
    """Deletes a patient and all rows that depend on them. The audit trail keeps only our id."""
    with context.write(caller.clinic_id, alone=True) as session:
        own_id = patients.require(session, number).id
        rows = exams.of_patient(session, own_id)
        for model in _models_that_hold(session, rows):
            management.retire(session, model)
        alike = [alias for pair in patients.look_alikes(session, own_id) for alias in pair]
        for alias in alike:
            alias.exact_only = True
        flagged = {eye.id for alias in alike for eye in patients.eyes(session, alias.patient_id)}
        flagged |= set(twins.eyes_to_mark(session, rows))
        jobs.refresh_histories(session, flagged - {row.eye_id for row in rows}, Queue.HISTORY)
        _unpublish_misfiled(session, rows)
        traces.remove(context, session, own_id)
        sent = select(SentExam.submission_id).where(SentExam.exam_id.in_([row.id for row in rows]))
        submissions = Submission.id.in_(session.scalars(sent).all())
        session.execute(delete(Patient).filter_by(id=own_id))
        is_needed = exists().where(SentExam.submission_id == Submission.id)
        session.execute(delete(Submission).where(submissions, ~is_needed))
        audit.record(session, caller, "patient.erased", [own_id])
    context.db.purge_log()


def _unpublish_misfiled(session: Session, rows: Sequence[ExamRow]) -> None:
    """Empties the FHIR resources of those under whom an exam was once filed.

    The next read fills in those that still hold, and so only the exam's own stay withdrawn.
    """
    misfilings = select(Misfiling).where(Misfiling.exam_id.in_([row.id for row in rows]))
    for patient_id in {each.eye.patient_id for each in session.scalars(misfilings)}:
        for row in session.scalars(select(FhirResource).filter_by(patient_id=patient_id)):
            row.content, row.status = rest.withdrawn(row.content), WITHDRAWN
            row.updated_at, row.version = now(), row.version + 1
        for eye in patients.eyes(session, patient_id):
            eye.published = None


def _models_that_hold(session: Session, rows: Sequence[ExamRow]) -> list[ClinicModel]:
    """The models trained on any of these exams. An imported one is matched by the exams' hashes."""
    exam_ids = [row.id for row in rows]
    trained = select(TrainingExam.model_id).where(TrainingExam.exam_id.in_(exam_ids))
    used = set(session.scalars(trained))
    hashes = set(session.scalars(select(Result.fingerprint).where(Result.exam_id.in_(exam_ids))))
    hashes |= {row.content_sha256[:12] for row in rows}
    return [
        model
        for model in session.scalars(select(ClinicModel)).all()
        if model.id in used or hashes & set(catalog.find(session, model.version).training_cases)
    ]
