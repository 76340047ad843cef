"""Who read or changed which patient.

Every patient that a use case loads in one of these two blocks is recorded, so none is forgotten.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from sqlalchemy import event, insert, select, tuple_
from sqlalchemy.orm import Session

from app.domain.access import Caller
from app.domain.exam import Page
from app.domain.tracing import request_id
from app.services import cursors
from app.services.context import Context
from app.storage import patients
from app.storage.database import Database
from app.storage.tables import ApiKey, AuditEvent, Patient


@dataclass(frozen=True)
class Audited:
    """`key` is the start of the API key. `patient_id` is null once `patient` is erased."""

    id: UUID
    at: datetime
    key: str
    action: str
    patient: UUID
    patient_id: str | None
    exam_id: UUID | None
    request_id: str | None


@contextmanager
def reading(
    db: Database, caller: Caller, action: str, exam_id: UUID | None = None
) -> Iterator[Session]:
    """The record is committed before the caller gets anything."""
    with db.snapshot(caller.clinic_id) as session:
        touched = _watch(session)
        yield session
    if touched:
        with db.write(caller.clinic_id) as session:
            record(session, caller, action, touched, exam_id)


@contextmanager
def changing(
    context: Context, caller: Caller, action: str, exam_id: UUID | None = None
) -> Iterator[Session]:
    with context.write(caller.clinic_id) as session:
        touched = _watch(session)
        yield session
        if touched:
            record(session, caller, action, touched, exam_id)


def record(
    session: Session, caller: Caller, action: str, who: Iterable[UUID], exam_id: UUID | None = None
) -> None:
    shared = {"clinic_id": caller.clinic_id, "key_id": caller.key_id, "action": action}
    shared |= {"exam_id": exam_id, "request_id": request_id.get()}
    session.execute(insert(AuditEvent), [shared | {"patient_id": each} for each in who])


def newest_first(
    db: Database, caller: Caller, patient_id: str | None, cursor: str | None, limit: int
) -> Page[Audited]:
    query = select(AuditEvent, ApiKey.prefix, Patient.external_id).join(ApiKey)
    query = query.outerjoin(Patient, Patient.id == AuditEvent.patient_id)
    query = query.order_by(AuditEvent.created_at.desc(), AuditEvent.id.desc()).limit(limit + 1)
    if cursor:
        query = query.where(tuple_(AuditEvent.created_at, AuditEvent.id) < cursors.place(cursor))
    with db.read(caller.clinic_id) as session:
        if patient_id is not None:
            query = query.where(AuditEvent.patient_id == patients.find_id(session, patient_id))
        found = [
            Audited(e.id, e.created_at, key, e.action, e.patient_id, name, e.exam_id, e.request_id)
            for e, key, name in session.execute(query)
        ]
    more = cursors.at(found[limit - 1].at, found[limit - 1].id) if found[limit:] else None
    return Page(items=found[:limit], next=more)


def _watch(session: Session) -> set[UUID]:
    touched: set[UUID] = set()
    session.info["touched"] = touched
    return touched


@event.listens_for(Session, "loaded_as_persistent")
@event.listens_for(Session, "pending_to_persistent")
def _note(session: Session, row: object) -> None:
    if isinstance(row, Patient) and "touched" in session.info:
        session.info["touched"].add(row.id)
