"""Who read or changed which patient.

Every patient that a use case loads in one of these two blocks is recorded, so none is forgotten.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import event, insert, select, tuple_
from sqlalchemy.orm import Session

from app.domain.access import Caller
from app.domain.exam import Page
from app.domain.job import request_id
from app.services.runtime import cursors
from app.services.runtime.context import Context
from app.storage import patients
from app.storage.base import now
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
    context: Context, caller: Caller, action: str, exam_id: UUID | None = None
) -> Iterator[Session]:
    """One exam comes in one query. Anything wider is read as a snapshot."""
    with (context.db.read if exam_id else context.db.snapshot)(caller.clinic_id) as session:
        touched = _watch(session)
        yield session
    if touched:
        context.reads.add(_rows(caller, action, touched, exam_id))


@contextmanager
def changing(
    context: Context, caller: Caller, action: str, exam_id: UUID | None = None
) -> Iterator[Session]:
    with context.write(caller.clinic_id) as session:
        touched = _watch(session)
        yield session
        if touched:
            record(session, caller, action, touched, exam_id)


def only(session: Session, patient_ids: Iterable[UUID]) -> None:
    """For a use case that loads more patients than it shows."""
    session.info["touched"].intersection_update(patient_ids)


def record(
    session: Session, caller: Caller, action: str, who: Iterable[UUID], exam_id: UUID | None = None
) -> None:
    session.execute(insert(AuditEvent), _rows(caller, action, who, exam_id))


def newest_first(
    context: Context, caller: Caller, patient_id: str | None, cursor: str | None, limit: int
) -> Page[Audited]:
    query = select(AuditEvent, ApiKey.prefix, Patient.external_id).join(ApiKey)
    query = query.outerjoin(Patient, Patient.id == AuditEvent.patient_id)
    query = query.order_by(AuditEvent.created_at.desc(), AuditEvent.id.desc()).limit(limit + 1)
    if cursor:
        query = query.where(tuple_(AuditEvent.created_at, AuditEvent.id) < cursors.place(cursor))
    context.reads.store()
    with context.db.read(caller.clinic_id) as session:
        if patient_id is not None:
            query = query.where(AuditEvent.patient_id == patients.find_id(session, patient_id))
        found = [
            Audited(e.id, e.created_at, key, e.action, e.patient_id, name, e.exam_id, e.request_id)
            for e, key, name in session.execute(query)
        ]
    more = cursors.at(found[limit - 1].at, found[limit - 1].id) if found[limit:] else None
    return Page(items=found[:limit], next=more)


def _rows(
    caller: Caller, action: str, who: Iterable[UUID], exam_id: UUID | None
) -> list[dict[str, Any]]:
    shared = {"clinic_id": caller.clinic_id, "key_id": caller.key_id, "action": action}
    shared |= {"exam_id": exam_id, "request_id": request_id.get(), "created_at": now()}
    return [shared | {"patient_id": each} for each in who]


def _watch(session: Session) -> set[UUID]:
    touched: set[UUID] = set()
    session.info["touched"] = touched
    return touched


@event.listens_for(Session, "loaded_as_persistent")
@event.listens_for(Session, "pending_to_persistent")
def _note(session: Session, row: object) -> None:
    if isinstance(row, Patient) and "touched" in session.info:
        session.info["touched"].add(row.id)
