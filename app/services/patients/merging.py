"""Joining two record numbers of one person."""

from dataclasses import dataclass

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from app.domain.access import Caller
from app.domain.errors import Conflict, NotFound
from app.domain.events import EventType
from app.domain.eye import Eye
from app.services.access import audit
from app.services.exams.corrections import record_change
from app.services.history import held_losses, histories
from app.services.notify import events
from app.services.runtime.context import Context
from app.storage import exams, patients
from app.storage.tables import AuditEvent, Misfiling, Patient, PatientAlias


@dataclass(frozen=True)
class Merged:
    patient_id: str
    aliases: list[str]
    exams_moved: int


def merge(context: Context, caller: Caller, old_number: str, into: str, reason: str) -> Merged:
    """Merging again changes nothing."""
    context.reads.store()
    with audit.changing(context, caller, "patient.merged") as session:
        old_id, new_id = (patients.find_id(session, number) for number in (old_number, into))
        if old_id is None or new_id is None:
            raise NotFound("no_such_patient", "Both record numbers must have had an exam.")
        locked = {each: patients.lock(session, each) for each in sorted({old_id, new_id})}
        old, new = locked[old_id], locked[new_id]
        if old is None or new is None:
            raise Conflict("patient_changed", "One of the patients was just merged. Try again.")
        moved = 0
        if old is not new:
            moved = sum(_move_eye(session, caller, old, new, side, reason) for side in Eye)
            aliases = update(PatientAlias).filter_by(patient_id=old.id)
            session.execute(aliases.values(patient_id=new.id))
            trail = update(AuditEvent).filter_by(patient_id=old.id)
            session.execute(trail.values(patient_id=new.id))
            session.execute(delete(Patient).filter_by(id=old.id))
        audit.only(session, [new.id])
        numbers = session.scalars(select(PatientAlias.external_id).filter_by(patient_id=new.id))
        return Merged(new.external_id, sorted(set(numbers) - {new.external_id}), moved)


def _move_eye(
    session: Session, caller: Caller, old: Patient, new: Patient, side: Eye, reason: str
) -> int:
    """Its alerts go along, so that they are neither forgotten nor raised twice."""
    if (source := patients.find_eye(session, old.id, side)) is None:
        return 0
    target, rows = patients.eye_of(session, new, side), exams.of_eye(session, source.id)
    target.alerts = [*target.alerts, *source.alerts]
    held_losses.carry_over(session, source.id, target.id)
    session.execute(update(Misfiling).filter_by(eye_id=source.id).values(eye_id=target.id))
    for exam in rows:
        exam.eye = target
        before, after = ({"patient_id": patient.external_id} for patient in (old, new))
        record_change(session, caller, exam, reason, before, after)
        events.about_exam(session, EventType.EXAM_AMENDED, exam, ["patient_id"])
    histories.mark_changed(session, target)
    session.flush()
    return len(rows)
