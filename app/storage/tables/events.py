"""Events, and the webhooks that carry them."""

from uuid import UUID

from sqlalchemy import UniqueConstraint
from sqlalchemy.orm import Mapped

from app.storage.base import Base, ClinicOwned, CreatedAt, Id, Json, owner


class Event(ClinicOwned, Base):
    __tablename__ = "events"
    __table_args__ = (UniqueConstraint("clinic_id", "sequence"),)

    id: Mapped[Id]
    sequence: Mapped[int]
    type: Mapped[str]
    exam_id: Mapped[UUID | None] = owner("exams", index=True)
    data: Mapped[Json]
    created_at: Mapped[CreatedAt]


class Webhook(ClinicOwned, Base):
    __tablename__ = "webhooks"

    id: Mapped[Id]
    url: Mapped[str]
    events: Mapped[list[str]]
    device: Mapped[str | None]
    secret: Mapped[str]
    created_at: Mapped[CreatedAt]


class Delivery(ClinicOwned, Base):
    __tablename__ = "webhook_deliveries"

    id: Mapped[Id]
    webhook_id: Mapped[UUID] = owner("webhooks", index=True)
    event_id: Mapped[UUID] = owner("events", index=True)
    status: Mapped[str]
    created_at: Mapped[CreatedAt]
