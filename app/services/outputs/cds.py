"""Cards for an EHR's patient-view hook, and what became of them."""

import logging
from collections.abc import Callable
from uuid import UUID

from sqlalchemy import select

from app.domain.access import Caller
from app.domain.errors import Unmet
from app.domain.inputs.parsing import is_plain
from app.domain.job import request_id
from app.reports import ehr_cards
from app.reports.cds_messages import Cards, Feedback, HookCall
from app.services.access import audit
from app.services.history import worklist
from app.services.outputs import views
from app.services.runtime.context import Context
from app.storage import patients
from app.storage.database import Session
from app.storage.tables import AuditEvent, Clinic

log = logging.getLogger(__name__)

_SHOWN = "card.shown"


def patient_view(
    context: Context, caller: Caller, call: HookCall, page_of: Callable[[str], str]
) -> Cards:
    """Cards for the findings that nobody has reviewed. A card's uuid is its audit event's id."""
    with context.db.snapshot(caller.clinic_id) as session:
        patient_id, due = _patient(session, caller, call), []
        for eye in patients.eyes(session, patient_id) if patient_id else []:
            found = views.eye_view(session, caller, eye)
            entry = worklist.stored(session, eye.id)
            unsettled = [g for g in found.reasons if not (entry and g.key in entry.settled)]
            due += [(found, reasons) for reasons in ehr_cards.grouped(found, unsettled)]
    audit.note_read(context, caller, "cds.read", filter(None, [patient_id]))
    shown = []
    for found, reasons in sorted(due, key=lambda each: -each[1][0].concern.rank):
        with context.write(caller.clinic_id) as session:
            event = AuditEvent(
                actor_id=caller.actor_id, action=_SHOWN, patient_id=patient_id,
                exam_id=reasons[0].exam.id, request_id=request_id.get(),
            )  # fmt: skip
            session.add(event)
        shown.append(ehr_cards.card(event.id, found, reasons, page_of(found.history.patient_id)))
    return Cards(cards=shown)


def take_feedback(context: Context, caller: Caller, sent: Feedback) -> None:
    """Records feedback on cards in the audit trail. Cards that are not ours are ignored."""
    with context.write(caller.clinic_id) as session:
        for each in sent.feedback:
            if card := session.first(AuditEvent, id=each.card, action=_SHOWN):
                audit.record(
                    session, caller, f"card.{each.outcome}", [card.patient_id], card.exam_id
                )


def _patient(session: Session, caller: Caller, call: HookCall) -> UUID | None:
    """Finds the hook's patient. An unusable call raises, as no cards would look reassuring."""
    system = session.scalar(select(Clinic.identifier_system).filter_by(id=caller.clinic_id))
    if system is None:
        raise Unmet("no_identifier_system", "Set the clinic's identifier_system at /v1/clinic.")
    patient = call.prefetch.patient if call.prefetch else None
    if (
        not patient
        or patient.resource_type != "Patient"
        or patient.id not in (None, call.context.patient_id)
    ):
        raise Unmet("no_prefetch", "prefetch.patient must be the Patient that the context names.")
    numbers = [
        i.value for i in patient.identifier if i.system == system and i.value and i.use != "old"
    ]
    if not numbers:
        log.warning("A hook's patient has no identifier of the clinic's identifier_system")
    found = {
        a.patient_id for n in filter(is_plain, numbers) for a in patients.spellings(session, n)
    }
    if len(found) > 1:
        raise patients.several_patients()
    return next(iter(found), None)
