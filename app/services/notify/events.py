"""Events: written in the transaction that causes them, with a delivery for each subscriber."""

from collections.abc import Sequence
from uuid import UUID

from sqlalchemy import bindparam, select, update

from app.domain.access import Caller
from app.domain.events import DeliveryStatus, EventData, EventType, ListedEvent
from app.domain.exam import Page, Paging
from app.domain.inputs.filing import device_key
from app.domain.job import JobKind, Queue
from app.storage import jobs
from app.storage.base import now
from app.storage.database import Database, Session
from app.storage.paging import page
from app.storage.tables import Clinic, Delivery, Event, ExamRow, Webhook

_COUNT = (
    update(Clinic)
    .filter_by(id=bindparam("clinic"))
    .values(last_event=Clinic.last_event + 1)
    .returning(Clinic.last_event)
)


def about_exam(session: Session, kind: EventType, exam: ExamRow, codes: Sequence[str] = ()) -> None:
    """Publishes an event about an exam, unless the exam was sent as backfill."""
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
    for webhook in session.every(Webhook):
        if kind in webhook.events and device_key(webhook.device or device) == device_key(device):
            queue_delivery(session, webhook.id, event)


def record(
    session: Session,
    kind: EventType,
    exam_id: UUID | None,
    device: str | None,
    codes: Sequence[str],
) -> Event:
    """Stores an event. Locking the counter makes events commit in order, so pollers miss none."""
    sequence = session.connection().scalar(_COUNT, {"clinic": session.clinic_id})
    data = {"device": device, "codes": list(codes)}
    session.add(event := Event(sequence=sequence, type=kind, exam_id=exam_id, data=data))
    session.flush()
    return event


def queue_delivery(session: Session, webhook_id: UUID, event: Event) -> Delivery:
    delivery = Delivery(
        webhook_id=webhook_id, event=event, status=DeliveryStatus.PENDING, next_attempt_at=now()
    )
    session.add(delivery)
    session.flush()
    jobs.add(session, JobKind.DELIVER, Queue.WEBHOOKS, delivery.id)
    return delivery


def oldest_first(db: Database, caller: Caller, wanted: Paging) -> Page[ListedEvent]:
    query = select(Event).where(Event.type != EventType.TEST)
    with db.read(caller.clinic_id) as session:
        rows, more = page(session, query, [Event.sequence], wanted, rising=True)
    return Page(items=list(map(listed, rows)), next=more)


def listed(event: Event) -> ListedEvent:
    data = EventData(event.exam_id, **event.data)
    return ListedEvent(EventType(event.type), event.created_at, data, event.id, str(event.sequence))
