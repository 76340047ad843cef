"""Keeping a patient's name, birth date and sex up to date.

A value that a user entered wins. Otherwise the most common value in the patient's exams is used.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date
from typing import Any
from uuid import UUID

from sqlalchemy import Row, bindparam, case, exists, func, select, true
from sqlalchemy.orm import aliased

from app.domain import names
from app.domain.exam import Status
from app.domain.inputs.filing import Remarks
from app.domain.job import Queue
from app.services.exams import layers
from app.storage import exams, jobs, patient_search
from app.storage.database import Session
from app.storage.tables import ExamRow, Patient, PatientEye

_EXAM_COLUMNS = {"name": "patient_name", "birth_date": "birth_date", "sex": "sex"}
_COPY, _ITS_EYE = aliased(ExamRow), aliased(PatientEye)
_IS_FILED_ELSEWHERE = exists().where(
    _COPY.clinic_id == ExamRow.clinic_id,
    _COPY.fingerprint == ExamRow.fingerprint,
    _COPY.id != ExamRow.id,
    ~_COPY.excluded,
    _COPY.eye_id == _ITS_EYE.id,
    _ITS_EYE.patient_id == Patient.id,
    # A copy that is plainly not its holder's proves nothing.
    func.coalesce(
        Patient.birth_date == ExamRow.birth_date, Patient.name == ExamRow.patient_name, true()
    ),
)
_DETAILS_IN_EXAMS = (
    select(
        *(getattr(ExamRow, own) for own in _EXAM_COLUMNS.values()),
        ExamRow.excluded, ExamRow.result_id, PatientEye.patient_id,
    )
    .join(ExamRow.eye)
    .where(PatientEye.patient_id.in_(bindparam("patients")))
    .where(ExamRow.withdrawn.is_(None))
    .where(case((ExamRow.excluded, ~_IS_FILED_ELSEWHERE), else_=True))
    .order_by(ExamRow.received_at, ExamRow.acquired_at, ExamRow.id)
)  # fmt: skip
_EYES = select(PatientEye).where(PatientEye.patient_id.in_(bindparam("patients")))
_ExamDetails = Row[*tuple[Any, ...]]


def follow(session: Session, sent: Iterable[tuple[UUID, Remarks]], queue: Queue) -> None:
    """Updates the records of patients whose new exams give another name, birth date or sex."""
    said = defaultdict[UUID, set[tuple[str, object]]](set)
    for patient_id, remarks in sent:
        details = {(name, getattr(remarks, own)) for name, own in _EXAM_COLUMNS.items()}
        said[patient_id] |= {(name, value) for name, value in details if value}
    named = session.by_ids(Patient, [patient_id for patient_id, own in said.items() if own])
    refresh(session, [p for p in named if any(getattr(p, k) != v for k, v in said[p.id])], queue)


def refresh(session: Session, people: Collection[Patient], queue: Queue = Queue.HISTORY) -> None:
    """Recomputes each patient's name, birth date and sex. A change queues jobs for their eyes.

    The caller must hold each patient's database lock.
    """
    if not people:
        return
    session.flush()
    said = defaultdict[UUID, list[_ExamDetails]](list)
    for row in session.connection().execute(
        _DETAILS_IN_EXAMS, {"patients": [each.id for each in people]}
    ):
        said[row.patient_id].append(row)
    changed, aged = [], []
    for patient in people:
        details = _details(patient.stated or {}, said[patient.id])
        has_results = any(row.result_id for row in said[patient.id])
        if has_results and details["birth_date"] != patient.birth_date:
            aged.append(patient)
        if any(getattr(patient, name) != value for name, value in details.items()):
            changed.append(patient)
            for name, value in details.items():
                setattr(patient, name, value)
            patient.folded_name = patient.name and names.searchable(patient.name)
    if changed:
        patient_search.rewrite_keys(session, changed)
        eyes = session.scalars(_EYES, {"patients": [each.id for each in changed]}).all()
        jobs.mark_changed(session, eyes, queue)
    for patient in aged:
        score_at_new_age(session, exams.of_patient(session, patient.id), queue)


def score_at_new_age(session: Session, rows: Iterable[ExamRow], queue: Queue) -> None:
    """Queues exams to be scored again if their age came from a birth date that has changed.

    Exams that are still waiting to be scored will use the new date anyway.
    """
    aged = [r for r in rows if exams.takes_age_from_the_record(r) and Status(r.status).ended]
    layers.score_again(session, aged, queue)


def _details(stated: Mapping[str, Any], said: Sequence[_ExamDetails]) -> dict[str, Any]:
    """Picks a patient's name, birth date and sex. A user's entry wins, then the exams' majority.

    Excluded exams are consulted only for a detail that no other exam has.
    """
    found = dict(stated)
    if "birth_date" in stated:
        found["birth_date"] = date.fromisoformat(stated["birth_date"])
    for place, name in enumerate(_EXAM_COLUMNS):
        giving = [row for row in said if row[place]]
        counts = Counter(row[place] for row in [r for r in giving if not r.excluded] or giving)
        found[name] = found.get(name) or max(counts, key=counts.__getitem__, default=None)
        if place == 0 and found["name"]:
            # Another person's exam must not give the patient a birth date.
            said = [row for row in said if not row[0] or names.agree(row[0], found["name"])]
    return found
