"""Recording an eye's diagnosis, lens status and other disease."""

from collections.abc import Sequence
from datetime import date, datetime

from app.domain.access import Caller
from app.domain.errors import InvalidInput
from app.domain.eye import Eye
from app.domain.eye_facts import DescribedEye, EyeFacts, FactsRow
from app.services.access import audit
from app.services.history import triaging
from app.services.runtime.context import Context
from app.services.runtime.stale_forms import Shown, require_unchanged
from app.storage import care, patients
from app.storage.base import now
from app.storage.database import Session
from app.storage.tables import PatientEye
from app.triage.causes import causes_in


def describe(
    context: Context,
    caller: Caller,
    number: str,
    side: Eye,
    sent: EyeFacts,
    shown: Shown | None = None,
) -> DescribedEye:
    """Sets an eye's diagnosis, lens status or other disease, adding the patient if they are new."""
    if not sent.model_fields_set:
        raise InvalidInput(
            "invalid_fields",
            "The request is empty. Send the eye's diagnosis, lens status or other disease.",
        )
    with context.write(caller.clinic_id) as session:
        eye = patients.eye_of(session, patients.lock_or_add(session, number).id, side)
        require_unchanged(shown, dict(care.facts_of(eye)))
        _state(session, caller, eye, sent, caller.today, now())
        facts = care.facts_of(eye).model_dump()
        return DescribedEye(patient_id=eye.patient.external_id, eye=side, **facts)


def from_a_table(
    session: Session, caller: Caller, rows: Sequence[FactsRow], sent_at: datetime
) -> list[bool]:
    """Records each eye's diagnosis, lens status and other disease from an imported table.

    Returns whether each row changed anything. The caller must hold the clinic's exclusive lock.
    """
    eyes = {
        (number, side): patients.eye_of(session, patients.lock_or_add(session, number).id, side)
        for number, side in dict.fromkeys((row.patient_id, row.eye) for row in rows)
    }
    days = (row.acquired_at or caller.today for row in rows)
    return [
        _state(session, caller, eyes[row.patient_id, row.eye], row, day, sent_at)
        for row, day in zip(rows, days, strict=True)
    ]


def join(source: PatientEye, target: PatientEye) -> None:
    """Combines two records of one eye when patients are merged.

    Keeps the more recent diagnosis and lens status, and joins the two `other_disease` texts.
    """
    for name in ("diagnosis", "lens"):
        if source.facts_on.get(name, "") > target.facts_on.get(name, ""):
            setattr(target, name, getattr(source, name))
            target.facts_on = target.facts_on | {name: source.facts_on[name]}
    diseases = dict.fromkeys(filter(None, (target.other_disease, source.other_disease)))
    times = filter(None, (target.other_disease_at, source.other_disease_at))
    target.other_disease = "; ".join(diseases) or None
    target.other_disease_at = min(times, default=None)


def _state(
    session: Session, caller: Caller, eye: PatientEye, sent: EyeFacts, day: date, at: datetime
) -> bool:
    """Records an eye's diagnosis, lens status or other disease. Returns whether anything changed.

    A fact stated for an earlier day never replaces one stated for a later day.
    """
    stated = sent.model_dump(include=set(EyeFacts.model_fields), exclude_unset=True)
    current = {k: v for k, v in stated.items() if str(day) >= eye.facts_on.get(k, "")}
    eye.facts_on = eye.facts_on | dict.fromkeys(current, str(day))
    changed = {name: value for name, value in current.items() if getattr(eye, name) != value}
    if "other_disease" in changed:
        # Adding to a text that already names a cause must not explain away a later loss.
        had_a_cause = causes_in(eye.other_disease or "")
        eye.other_disease_at = eye.other_disease_at if had_a_cause else at
    changes = audit.differences({name: getattr(eye, name) for name in changed}, changed)
    for name, value in changed.items():
        setattr(eye, name, value)
    if changed:
        side = f"{Eye(eye.side).word} eye"
        audit.record(
            session, caller, "eye.changed", [eye.patient_id], subject=side, changes=changes
        )
        triaging.update(session, eye.patient_id)
    return bool(changed)
