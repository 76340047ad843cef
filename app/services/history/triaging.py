"""Updating a patient's worklist entries as exams arrive, care changes and time passes."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from uuid import UUID
from zoneinfo import ZoneInfo

from sqlalchemy import bindparam, select
from sqlalchemy.orm import lazyload, undefer

from app.domain.access import today_in
from app.domain.events import EventType
from app.domain.eye import Eye
from app.domain.job import Queue
from app.domain.triage import Priority, Reason
from app.services.history.eye_records import RECORD
from app.services.notify import events
from app.services.runtime.context import Context
from app.storage import care, jobs, patients
from app.storage.base import now
from app.storage.database import EVERY_CLINIC, Session
from app.storage.tables import Clinic, ExamRow, PatientEye, TreatmentRow, WorklistEntry
from app.triage.case import Care, Case
from app.triage.record import EyeRecord
from app.triage.verdict import Triaged, triage

_OF_A_PATIENT = (
    select(PatientEye, WorklistEntry, Clinic, TreatmentRow.started_on)
    .filter_by(patient_id=bindparam("patient_id"))
    .join(Clinic, Clinic.id == PatientEye.clinic_id)
    .outerjoin(WorklistEntry, WorklistEntry.eye_id == PatientEye.id)
    .outerjoin(
        TreatmentRow, (TreatmentRow.eye_id == PatientEye.id) & (TreatmentRow.kind == "surgery")
    )
    .order_by(PatientEye.side)
    .options(undefer(WorklistEntry.record), lazyload(WorklistEntry.eye))
    .execution_options(populate_existing=True)
)
_SWEPT_AT_ONCE = 5000
_STILL_NEWS = timedelta(7)
_LATE_UPLOAD = timedelta(30)
"""Uploading an exam reopens a discharged patient, unless it predates the discharge by this much."""


class PatientTriage:
    """The data needed to triage both of a patient's eyes, read in one query, by eye id."""

    def __init__(self, session: Session, patient_id: UUID) -> None:
        found = session.execute(_OF_A_PATIENT, {"patient_id": patient_id}).all()
        self._session, self.eyes = session, {eye.id: eye for eye, *_ in found}
        self.clinic: Clinic | None = found[0].Clinic if found else None
        self.entries: dict[UUID, WorklistEntry] = {eye.id: own for eye, own, *_ in found if own}
        self._operations = [(eye.id, day) for eye, *_, day in found if day]
        self.records = {
            eye_id: RECORD.validate_python(entry.record)
            for eye_id, entry in self.entries.items()
            if entry.record is not None
        }

    def of(self, eye: PatientEye, today: date) -> Triaged:
        entry = self.entries.get(eye.id)
        fellow = next((r for i, r in self.records.items() if i != eye.id), EyeRecord())
        stated = Care(
            care.facts_of(eye),
            [
                (each.other_disease, each.other_disease_at)
                for each in self.eyes.values()
                if each.other_disease and each.other_disease_at
            ],
            [day for eye_id, day in self._operations if eye_id == eye.id],
            eye.target_iop_mmhg,
            eye.next_due,
            eye.due_set_at,
            frozenset(entry.settled if entry else ()),
            entry.reviewed_at if entry else None,
            eye.patient.discharged_at,
        )
        return triage(Case(Eye(eye.side), self.records[eye.id], fellow, stated, today))

    def store(self) -> None:
        """Triages a patient's eyes and updates the worklist. The patient's lock must be held.

        Skips an eye whose triage data has not yet been computed, as can happen after an upgrade.
        """
        session, timezone = self._session, self.clinic.timezone if self.clinic else "UTC"
        for eye in (each for each in self.eyes.values() if each.id in self.records):
            if self._was_seen_since(eye.patient.discharged_at, timezone):
                eye.patient.discharged_at = None
            entry, today = self.entries[eye.id], today_in(timezone)
            _write(entry, found := self.of(eye, today))
            _tell_if_urgent(session, entry, self.records[eye.id], found.reasons, today)

    def _was_seen_since(self, moment: datetime | None, timezone: str) -> bool:
        every = (exam for record in self.records.values() for exam in record.exams)
        if moment is None:
            return False
        last_day = moment.astimezone(ZoneInfo(timezone)).date()
        return any(
            exam.day > last_day - _LATE_UPLOAD * (exam.received_at > moment)
            for exam in every
            if not exam.may_be_anothers
        )


def update(session: Session, patient_id: UUID) -> None:
    """Triages a patient again, as after a review or diagnosis. The patient's lock must be held."""
    PatientTriage(session, patient_id).store()


def catch_up(context: Context, clinic_id: UUID, today: date, most: int) -> None:
    """Triages up to `most` eyes whose priority has changed with time, such as newly overdue eyes.

    Any eyes beyond that limit are left for `sweep`, which runs periodically.
    """
    with context.db.read(clinic_id) as session:
        due = select(PatientEye.patient_id).where(PatientEye.id.in_(_due(session, today, most)))
        patient_ids = set(session.scalars(due))
    for patient_id in patient_ids:
        with context.write(clinic_id) as session:
            patients.lock(session, patient_id)
            update(session, patient_id)


def sweep(context: Context) -> None:
    """Queues triage for each eye, in any clinic, that time has changed, as by making it overdue."""
    with context.db.read(EVERY_CLINIC) as session:
        clinics = session.execute(select(Clinic.id, Clinic.timezone)).all()
    for clinic_id, timezone in clinics:
        with context.db.read(clinic_id) as session:
            is_due = _due(session, today_in(timezone), 1)
        if is_due:
            with context.write(clinic_id, alone=True) as session:
                eye_ids = _due(session, today_in(timezone), _SWEPT_AT_ONCE)
                jobs.queue_eyes(session, eye_ids, Queue.BACKFILL)


def _due(session: Session, today: date, most: int) -> Sequence[UUID]:
    due = select(WorklistEntry.eye_id).where(WorklistEntry.changes_on <= today)
    return session.scalars(due.limit(most)).all()


def _write(entry: WorklistEntry, found: Triaged) -> None:
    if found.reasons != entry.reasons:
        entry.reasons, entry.eye.published = found.reasons, None
    entry.is_open = any(reason.is_open for reason in found.reasons)
    entry.opened_at = (entry.opened_at or now()) if entry.is_open else None
    entry.concerns = sum({each.bit for reason in found.reasons for each in reason.concerns})
    entry.urgency, entry.evidence = found.urgency, sorted(found.keys)
    entry.due_on = found.recall.due if found.recall else None
    entry.due_is_suggested = bool(found.recall and found.recall.is_suggested)
    entry.changes_on, entry.is_only_eye = found.changes_on, bool(found.why_only_eye)


def _tell_if_urgent(
    session: Session,
    entry: WorklistEntry,
    record: EyeRecord,
    reasons: Sequence[Reason],
    today: date,
) -> None:
    """Sends a webhook event when an eye has a new urgent finding that nobody has reviewed.

    The event waits while newer exams are unscored, since they might clear the finding. In an upload
    of old exams, only those of the last week cause an event.
    """
    urgent = [each for each in reasons if each.is_open and each.priority is Priority.URGENT]
    told = {each.concern for each in urgent if each.concern in entry.told_urgent}
    new = (
        (reason, session.get(ExamRow, reason.exam_id))
        for reason in urgent
        if reason.concern not in told and (record.unscored_until or date.min) <= reason.day
    )
    if news := [
        (reason.concern, exam)
        for reason, exam in new
        if exam and (not exam.backfill or today - exam.acquired_on <= _STILL_NEWS)
    ]:
        concerns, first = list(dict.fromkeys(concern for concern, _ in news)), news[0][1]
        events.publish(session, EventType.URGENT, first.id, first.device, concerns)
        told |= set(concerns)
    entry.told_urgent = sorted(told)
