"""Writes the audit trail: who read or changed a patient, signed in, or changed a setting."""

from collections.abc import Iterable, Mapping
from typing import Any
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_jsonable_python
from sqlalchemy import select

from app.domain.access import Caller
from app.domain.audit import OldAndNew
from app.domain.errors import NotAuthenticated
from app.domain.inputs.parsing import Name
from app.domain.job import request_id
from app.services.runtime.context import Context
from app.storage.base import Json, now
from app.storage.database import Session
from app.storage.tables import Actor, AuditEvent

State = Mapping[str, Any] | None
"""An object's attributes before or after an audited change. None if it does not exist then."""

_SECRETS, _HIDDEN = ("password", "secret"), "(hidden)"


def outside_linked_patient() -> NotAuthenticated:
    detail = "A link from the EHR opens one patient only. Sign in to see anything else."
    return NotAuthenticated("signed_out", detail)


def note_read(
    context: Context,
    caller: Caller,
    action: str,
    patient_ids: Iterable[UUID],
    exam_id: UUID | None = None,
) -> None:
    """Queues audit events for a read of patients' data, without waiting for the database.

    Every read calls this function, so it also enforces one access rule: a user who arrived by a
    link from an EHR may read only the linked patient.
    """
    if rows := _rows(caller, action, patient_ids, exam_id=exam_id):
        if any(caller.only_patient not in (None, row["patient_id"]) for row in rows):
            raise outside_linked_patient()
        context.reads.add(rows)


def record(
    session: Session,
    caller: Caller,
    action: str,
    patient_ids: Iterable[UUID],
    exam_id: UUID | None = None,
    **about: object,
) -> None:
    """Audits a change to patients' data, in the transaction that makes the change.

    Extra keyword arguments set the `subject`, `subject_id` and `changes` of the `AuditEvent`.
    """
    session.insert_all(AuditEvent, _rows(caller, action, patient_ids, exam_id=exam_id, **about))


def record_for_clinic(
    session: Session,
    by: Caller | Actor,
    action: str,
    subject: str | None = None,
    before: State = None,
    after: State = None,
) -> None:
    """Audits a sign-in or an administrator's action, unless `before` and `after` are the same."""
    if (changes := differences(before, after)) or None in (before, after):
        session.insert_all(AuditEvent, _rows(by, action, [None], subject=subject, changes=changes))


def differences(before: State, after: State) -> Json | None:
    """The old and new value of each field that changed, with passwords and secrets hidden."""
    was, is_now = (to_jsonable_python(dict(each or {})) for each in (before, after))
    found = {}
    for name in was | is_now:
        if (old := was.get(name)) == (new := is_now.get(name)):
            continue
        if name.endswith(_SECRETS):
            old, new = old and _HIDDEN, new and _HIDDEN
        elif isinstance(old, dict) and isinstance(new, dict):
            changed = [key for key in old | new if old.get(key) != new.get(key)]
            old, new = ({key: each.get(key) for key in changed} for each in (old, new))
        found[name] = vars(OldAndNew(old=old, new=new))
    return found or None


class Receipts(BaseModel):
    model_config = ConfigDict(extra="forbid")

    request_ids: list[Name] = Field(
        max_length=5000, description="The uploads to check, by their responses' X-Request-ID."
    )


def on_record(context: Context, caller: Caller, asked: Receipts) -> Receipts:
    """Tells which of these upload requests stored an exam. An exam erased since still counts."""
    own = select(AuditEvent.request_id).filter_by(actor_id=caller.actor_id, action="exam.sent")
    with context.db.read(caller.clinic_id) as session:
        found = session.scalars(own.where(AuditEvent.request_id.in_(asked.request_ids)).distinct())
        return Receipts(request_ids=[each for each in found if each])


def _rows(
    by: Caller | Actor, action: str, patient_ids: Iterable[UUID | None], **about: object
) -> list[Json]:
    actor_id = by.id if isinstance(by, Actor) else by.actor_id
    shared = {"clinic_id": by.clinic_id, "actor_id": actor_id, "action": action}
    shared |= {"request_id": request_id.get(), "created_at": now()}
    return [shared | about | {"patient_id": each} for each in set(patient_ids)]
