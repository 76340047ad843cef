"""Clinics, and what each of them administers."""

from datetime import datetime
from uuid import UUID

from sqlalchemy import ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.storage.base import Base, ClinicOwned, CreatedAt, Id, Json


class Clinic(Base):
    __tablename__ = "clinics"

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(unique=True)
    timezone: Mapped[str] = mapped_column(default="UTC")
    last_event: Mapped[int] = mapped_column(default=0)
    created_at: Mapped[CreatedAt]


class ApiKey(ClinicOwned, Base):
    """`prefix` is the key's first characters, by which people tell keys apart."""

    __tablename__ = "api_keys"

    id: Mapped[Id]
    prefix: Mapped[str] = mapped_column(unique=True)
    sha256: Mapped[str] = mapped_column(unique=True)
    scopes: Mapped[list[str]]
    created_at: Mapped[CreatedAt]
    revoked_at: Mapped[datetime | None]
    clinic: Mapped[Clinic] = relationship(lazy="joined", innerjoin=True)


class Device(ClinicOwned, Base):
    """`profile` holds the upload fields that the device supplies."""

    __tablename__ = "devices"
    __table_args__ = (UniqueConstraint("clinic_id", "name"),)

    id: Mapped[Id]
    name: Mapped[str]
    profile: Mapped[Json]
    created_at: Mapped[CreatedAt]


class AuditEvent(ClinicOwned, Base):
    """It refers to patients by our id alone, and outlives their erasure."""

    __tablename__ = "audit_events"
    __table_args__ = (Index(None, "clinic_id", "created_at"),)

    id: Mapped[Id]
    key_id: Mapped[UUID | None] = mapped_column(ForeignKey("api_keys.id"))
    action: Mapped[str]
    patient_id: Mapped[UUID | None]
    exam_id: Mapped[UUID | None]
    created_at: Mapped[CreatedAt]
