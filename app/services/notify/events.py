"""Events: written in the transaction that causes them, with a delivery for each subscriber."""

from collections.abc import Sequence
from uuid import UUID

from sqlalchemy import bindparam, select, update
from sqlalchemy.orm import Session

from app.domain.access import Caller
from app.domain.events import DeliveryStatus, EventData, EventType, ListedEvent
from app.domain.exam import Page
from app.domain.job import JobKind, Queue
from app.storage import jobs
from app.storage.base import now
from app.storage.database import Database
from app.storage.tables import Clinic, Delivery, Event, ExamRow, Webhook

_COUNT = (
    update(Clinic)
    .filter_by(id=bindparam("clinic"))
    .values(last_event=Clinic.last_event + bindparam("more"))
    .returning(Clinic.last_event)
)


def about_exam(session: Session, kind: EventType, exam: ExamRow, codes: Sequence[str] = ()) -> None:
    """An archived exam gives none."""
    if not exam.backfill:
        publish(session, kind, exam.id, exam.device, codes)


def publish(
    session: Session,
    kind: EventType,
    exam_id: UUID | None,
    device: str | None,
    codes: Sequence[str] = (),
) -> None:
    event = record(session, kind, exam_id, device, codes)
    for webhook in session.scalars(select(Webhook)).all():
        if kind in webhook.events and webhook.device in (None, device):
            queue_delivery(session, webhook.id, event)


def record(
    session: Session,
    kind: EventType,
    exam_id: UUID | None,
    device: str | None,
    codes: Sequence[str],
) -> Event:
    event = Event(
        sequence=take_turn(session, 1),
        type=kind,
        exam_id=exam_id,
        data={"device": device, "codes": list(codes)},
    )
    session.add(event)
    session.flush()
    return event


def take_turn(session: Session, events: int) -> int:
    """The clinic's count of events. Its row stays locked until the transaction ends.

    So events commit in the order of their numbers, and a poller cannot pass one that is late.
    """
    if events or "turn" not in session.info:
        counted = session.connection().execute(
            _COUNT, {"clinic": session.info["clinic"], "more": events}
        )
        session.info["turn"] = counted.scalar_one()
    return int(session.info["turn"])


def queue_delivery(session: Session, webhook_id: UUID, event: Event) -> Delivery:
    delivery = Delivery(
        webhook_id=webhook_id, event=event, status=DeliveryStatus.PENDING, next_attempt_at=now()
    )
    session.add(delivery)
    session.flush()
    jobs.add(session, JobKind.DELIVER, Queue.WEBHOOKS, delivery.id)
    return delivery


def oldest_first(db: Database, caller: Caller, after: int, limit: int) -> Page[ListedEvent]:
    query = select(Event).where(Event.sequence > after, Event.type != EventType.TEST)
    with db.read(caller.clinic_id) as session:
        found = [
            listed(e) for e in session.scalars(query.order_by(Event.sequence).limit(limit + 1))
        ]
    return Page(items=found[:limit], next=found[limit - 1].cursor if found[limit:] else None)


def listed(event: Event) -> ListedEvent:
    data = EventData(event.exam_id, **event.data)
    return ListedEvent(EventType(event.type), event.created_at, data, event.id, str(event.sequence))
