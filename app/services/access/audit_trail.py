"""Searches the audit trail of who read or changed what, for administrators."""

from datetime import datetime, time, timedelta
from uuid import UUID
from zoneinfo import ZoneInfo

from sqlalchemy import Select, false, or_, select

from app.domain.access import Caller
from app.domain.audit import ActionKind, Audited, AuditQuery, OldAndNew
from app.domain.exam import Page
from app.services.access import audit
from app.services.runtime.context import Context
from app.storage import patients
from app.storage.database import Session
from app.storage.paging import page
from app.storage.tables import Actor, AuditEvent, Change, Patient

_ACTION, _NO_PATIENT = AuditEvent.action, AuditEvent.patient_id.is_(None)
_IS_A_LIST = _ACTION.endswith(".listed") | _ACTION.in_(
    ["worklist.read", "look_alikes.read", "import.read", "treatments.read", "audit.read"]
)
_IS_A_READ = (
    _ACTION.endswith(".read") | _ACTION.startswith("card.") | (_ACTION == "patient.exported")
)
_KINDS = {
    ActionKind.CHANGES: ~_NO_PATIENT & ~_IS_A_READ & ~_IS_A_LIST & (_ACTION != "exam.sent"),
    ActionKind.UPLOADS: _ACTION == "exam.sent",
    ActionKind.READS: _IS_A_READ & ~_IS_A_LIST,
    ActionKind.LISTS: _IS_A_LIST,
    ActionKind.SIGN_INS: _NO_PATIENT & _ACTION.startswith("sign_in."),
    ActionKind.ADMINISTRATION: _NO_PATIENT & ~_ACTION.startswith("sign_in."),
}


def newest_first(context: Context, caller: Caller, wanted: AuditQuery) -> Page[Audited]:
    """Returns a page of audit events. If they show patients' data, this reading is audited too."""
    context.reads.store()
    with context.db.snapshot(caller.clinic_id) as session:
        query = _matching(session, wanted, ZoneInfo(caller.timezone))
        rows, more = page(session, query, (AuditEvent.created_at, AuditEvent.id), wanted)
        named = session.by_ids(Patient, {e.patient_id for e in rows if e.patient_id})
        exam_changes = session.by_ids(Change, {e.subject_id for e in rows if e.subject_id})
    numbers = {patient.id: patient.external_id for patient in named}
    by_id: dict[UUID | None, Change] = {change.id: change for change in exam_changes}
    found = [_view(row, numbers, by_id.get(row.subject_id)) for row in rows]
    shown = (each.patient for each in found if each.patient and each.changes)
    audit.note_read(context, caller, "audit.read", shown)
    return Page(items=found, next=more)


def actors(context: Context, caller: Caller) -> dict[UUID, str]:
    """The display name of each user, API key and EHR that the audit trail can mention, by id."""
    with context.db.read(caller.clinic_id) as session:
        everyone = sorted(session.every(Actor), key=lambda actor: actor.label.casefold())
        return {actor.id: actor.label for actor in everyone}


def _matching(session: Session, wanted: AuditQuery, zone: ZoneInfo) -> Select[AuditEvent]:
    query = select(AuditEvent)
    if wanted.patient_id is not None:
        patient_id = patients.find_id(session, wanted.patient_id)
        query = query.where(AuditEvent.patient_id == patient_id if patient_id else false())
    if wanted.actor_id:
        query = query.filter_by(actor_id=wanted.actor_id)
    if wanted.kind:
        query = query.where(or_(*(_KINDS[kind] for kind in set(wanted.kind))))
    if wanted.since:
        query = query.where(AuditEvent.created_at >= datetime.combine(wanted.since, time(), zone))
    if wanted.until:
        end = datetime.combine(wanted.until + timedelta(1), time(), zone)
        query = query.where(AuditEvent.created_at < end)
    return query


def _view(row: AuditEvent, numbers: dict[UUID, str], exam_change: Change | None) -> Audited:
    changes = row.changes
    if exam_change:
        changes = audit.differences(exam_change.before, exam_change.after)
    return Audited(
        row.id, row.created_at, row.actor.label, row.actor_id, row.action, row.patient_id,
        numbers.get(row.patient_id) if row.patient_id else None, row.exam_id, row.request_id,
        row.subject, changes and {name: OldAndNew(**each) for name, each in changes.items()},
        exam_change.reason if exam_change else None,
    )  # fmt: skip
