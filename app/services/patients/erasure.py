"""Erasing a patient and all of their data."""

from collections.abc import Sequence
from contextlib import suppress
from uuid import UUID

from sqlalchemy import delete, exists, select

from app.domain.access import Caller
from app.domain.errors import no_such
from app.domain.job import Queue
from app.domain.naming import Naming
from app.formats.fhir import rest
from app.formats.fhir.resources import WITHDRAWN
from app.services.access import audit
from app.services.exams import identity, twins
from app.services.models import catalog, management
from app.services.patients import audit_traces, import_traces, traces
from app.services.runtime.context import Context
from app.storage import exams, jobs, look_alikes, patients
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
    """Deletes a patient and all their data. The audit trail keeps only their internal id."""
    while True:
        with (
            suppress(traces.NotStripped),
            traces.stripped_files(context, caller.clinic_id, number) as stripped,
            context.write(caller.clinic_id, alone=True) as session,
        ):
            if is_known := patients.find_id(session, number) is not None:
                _erase(session, caller, patients.require(session, number), stripped)
            # A dry run, a refused row or a waiting import may hold someone who has no record.
            was_held = is_known or import_traces.remove(session, Naming.of([number], ()))
            break
    context.db.purge_log()
    if not was_held:
        raise no_such("patient")


def _erase(session: Session, caller: Caller, patient: Patient, stripped: traces.Stripped) -> None:
    rows = exams.of_patient(session, patient.id)
    naming, copies = traces.naming_of(session, patient, rows), traces.copies(session, patient, rows)
    for model in _models_trained_on(session, [*rows, *copies]):
        management.retire(session, caller, model)
    alike = look_alikes.near(session, patient.id)
    for alias in patients.spellings(session, *naming.numbers):
        # It must not answer to the erased patient's spelling.
        alias.exact_only = alias.exact_only or alias.patient_id != patient.id or None
    flagged = look_alikes.eyes_of(session, alike) | set(twins.eyes_to_mark(session, rows))
    flagged -= {row.eye_id for row in rows}
    jobs.mark_changed(session, {row.eye for row in copies}, Queue.HISTORY, flagged)
    holders = _earlier_patients(session, [*rows, *copies]) | {row.eye.patient_id for row in copies}
    _unpublish(session, holders)
    audit_traces.remove(session, patient.id, naming, holders)
    traces.remove(session, patient.id, stripped)
    import_traces.remove(session, naming)
    gone = [row.id for row in (*rows, *copies)]
    sent = select(SentExam.submission_id).where(SentExam.exam_id.in_(gone))
    submissions = Submission.id.in_(session.scalars(sent).all())
    session.flush()
    session.execute(delete(ExamRow).where(ExamRow.id.in_([row.id for row in copies])))
    session.execute(delete(Patient).filter_by(id=patient.id))
    is_needed = exists().where(SentExam.submission_id == Submission.id)
    session.execute(delete(Submission).where(submissions, ~is_needed))
    identity.refresh(session, {row.eye.patient for row in copies})
    audit.record(session, caller, "patient.erased", [patient.id])
    for row in copies:
        audit.record(session, caller, "exam.erased", [row.eye.patient_id], row.id)


def _earlier_patients(session: Session, rows: Sequence[ExamRow]) -> set[UUID]:
    """Returns the patients under whom any of these exams was once filed by mistake."""
    misfilings = select(Misfiling).where(Misfiling.exam_id.in_([row.id for row in rows]))
    return {each.eye.patient_id for each in session.scalars(misfilings)}


def _unpublish(session: Session, patient_ids: set[UUID]) -> None:
    """Empties these patients' stored FHIR resources, in case any describes an erased exam.

    The next FHIR request rebuilds the resources of the patients' remaining exams.
    """
    for patient_id in patient_ids:
        for row in session.scalars(select(FhirResource).filter_by(patient_id=patient_id)):
            row.content, row.status = rest.withdrawn(row.content), WITHDRAWN
            row.updated_at, row.version = now(), row.version + 1
        for eye in patients.eyes(session, patient_id):
            eye.published = None


def _models_trained_on(session: Session, rows: Sequence[ExamRow]) -> list[ClinicModel]:
    """Returns the clinic's models that were trained on any of these exams.

    An imported model has no exam ids, so its training exams are matched by hashes of their data.
    """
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
