"""Who a patient is: what a person has stated, and otherwise what most of their exams say."""

from collections import Counter
from collections.abc import Iterable
from datetime import date
from uuid import UUID

from sqlalchemy import select

from app.domain import names
from app.domain.exam import Status
from app.domain.job import Queue
from app.services.exams import layers
from app.storage import exams, patient_search, patients
from app.storage.database import Session
from app.storage.tables import ExamRow, Patient, PatientEye

_IN_AN_EXAM = {"name": "patient_name", "birth_date": "birth_date", "sex": "sex"}


def may_change(exam: ExamRow) -> bool:
    """Whether a newly scored exam could change its patient's record."""
    said = ((getattr(exam, own), getattr(exam.eye.patient, k)) for k, own in _IN_AN_EXAM.items())
    return exam.revision > 1 or any(value not in (None, known) for value, known in said)


def refresh(session: Session, patient: Patient) -> list[UUID]:
    """Updates a locked patient's record, and returns the eyes whose histories must follow."""
    session.flush()
    query = (
        select(*(getattr(ExamRow, own) for own in _IN_AN_EXAM.values()))
        .join(ExamRow.eye)
        .where(PatientEye.patient_id == patient.id, ~ExamRow.excluded)
        .order_by(ExamRow.received_at, ExamRow.acquired_at, ExamRow.id)
    )
    said, before = session.execute(query).all(), [getattr(patient, k) for k in _IN_AN_EXAM]
    stated, born = dict(patient.stated or {}), patient.birth_date
    if "birth_date" in stated:
        stated["birth_date"] = date.fromisoformat(stated["birth_date"])
    for place, name in enumerate(_IN_AN_EXAM):
        counts = Counter(row[place] for row in said if row[place])
        setattr(
            patient, name, stated.get(name) or max(counts, key=counts.__getitem__, default=None)
        )
        if place == 0 and patient.name:
            # Another person's exam must not give the patient a birth date.
            said = [row for row in said if not row[0] or names.agree(row[0], patient.name)]
    if before == [getattr(patient, name) for name in _IN_AN_EXAM]:
        return []
    patient.folded_name = patient.name and names.for_search(patient.name)
    patient_search.rewrite_keys(session, patient)
    if patient.birth_date != born:
        score_at_new_age(session, exams.of_patient(session, patient.id))
    return [eye.id for eye in patients.eyes(session, patient.id)]


def score_at_new_age(session: Session, rows: Iterable[ExamRow]) -> None:
    """Scores again the exams that take their age from the record. Queued ones have yet to."""
    for row in rows:
        if exams.takes_age_from_the_record(row) and row.status != Status.QUEUED:
            layers.score_again(session, row, Queue.SCORING)
