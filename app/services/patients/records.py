"""Reading a patient."""

from app.analysis.topography import both_eyes
from app.domain.access import Caller
from app.domain.exam import Exam
from app.domain.patient import PatientRecord
from app.services.access import audit
from app.services.history import histories
from app.services.runtime.context import Context
from app.storage import exams, patients


def get(context: Context, caller: Caller, number: str) -> PatientRecord:
    with context.db.snapshot(caller.clinic_id) as session:
        patient, seen, by_eye = patients.require(session, number), list[Exam](), {}
        for eye in patients.eyes(session, patient.id):
            if rows := exams.of_eye(session, eye.id):
                by_eye[eye.id] = histories.view(session, eye, rows)
                seen += map(exams.view, rows)
    audit.note_read(context, caller, "patient.read", [patient.id])
    for eye_id, history in by_eye.items():
        histories.retry_if_stale(context, caller, eye_id, history)
    noisy = {exam.id for history in by_eye.values() for exam in history.exams if exam.noisy}
    return PatientRecord(
        patient_id=patient.external_id,
        assessment=both_eyes.assess(seen, noisy),
        up_to_date=all(history.up_to_date for history in by_eye.values()),
    )
