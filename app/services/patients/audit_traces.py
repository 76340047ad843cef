"""Removing an erased patient's details from the audit trail, while keeping the events themselves.

The history of edits to exams is in a separate table, which the module `traces` cleans.
"""

from collections.abc import Collection
from uuid import UUID

from sqlalchemy import ColumnElement, select, update

from app.domain.naming import ERASED, Naming
from app.storage.database import Session
from app.storage.tables import AuditEvent


def remove(session: Session, patient_id: UUID, naming: Naming, holders: Collection[UUID]) -> None:
    """Removes an erased patient's name and other details from the audit trail.

    A misfiled exam may have copied that name into other patients' records. `holders` lists those
    patients, whose events are cleaned too.
    """
    _clear(session, set(), AuditEvent.patient_id == patient_id)
    renamed = select(AuditEvent).filter_by(action="patient.changed")
    for event in session.scalars(renamed.where(AuditEvent.patient_id.in_(holders))):
        event.changes = event.changes and {
            name: {when: ERASED if naming.is_in(v and str(v)) else v for when, v in values.items()}
            for name, values in event.changes.items()
        }
    # An exam that has moved on keeps its changes, which these events must no longer show.
    own = update(AuditEvent).filter_by(patient_id=patient_id)
    session.execute(own.where(AuditEvent.exam_id.is_not(None)).values(subject_id=None))


def _clear(session: Session, seen: set[UUID], *which: ColumnElement[bool]) -> None:
    """Clears patient details from the audit events that match `which`.

    If an event is about a treatment or a merge, earlier events about it are cleared too.
    """
    cleared = update(AuditEvent).values(subject=None, changes=None)
    has_values = AuditEvent.subject.is_not(None) | AuditEvent.changes.is_not(None)
    session.execute(cleared.where(*which, has_values))
    linked = select(AuditEvent).where(*which, AuditEvent.subject_id.is_not(None))
    for event in session.scalars(linked.filter_by(exam_id=None)).all():
        so_far = (
            AuditEvent.subject_id == event.subject_id,
            AuditEvent.created_at <= event.created_at,
        )
        session.execute(cleared.where(*so_far))
        if event.action == "patient.unmerged" and event.id not in seen:
            seen.add(event.id)
            _clear_while_merged(session, seen, event)


def _clear_while_merged(session: Session, seen: set[UUID], undoing: AuditEvent) -> None:
    """Clears patient details from the audit events recorded between a merge and its undoing.

    Any event from that period may describe either patient.
    """
    same = select(AuditEvent).filter_by(subject_id=undoing.subject_id)
    until = AuditEvent.created_at <= undoing.created_at
    found = session.scalars(same.where(until).order_by(AuditEvent.created_at)).all()
    merges = [each for each in found if each.action == "patient.merged"]
    since = [AuditEvent.created_at >= last.created_at for last in merges[-1:]]
    both = [each.patient_id for each in found if each.created_at == undoing.created_at]
    _clear(session, seen, AuditEvent.patient_id.in_(both), *since, until)
