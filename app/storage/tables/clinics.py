"""The tables of clinics, and of their users, keys, sign-ins, devices and audit trail."""

from datetime import datetime
from uuid import UUID

from sqlalchemy import ForeignKey, Index, UniqueConstraint, text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.storage.base import Base, ClinicOwned, CreatedAt, Id, Json, owner

_HAS_SUBJECT = text("subject_id IS NOT NULL")


class Clinic(Base):
    __tablename__ = "clinics"

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(unique=True)
    timezone: Mapped[str] = mapped_column(default="UTC")
    identifier_system: Mapped[str | None]
    patient_id_issuer: Mapped[str | None]
    horizon_age: Mapped[int] = mapped_column(server_default="90")
    export_secret: Mapped[str | None]
    catalog_revision: Mapped[int] = mapped_column(default=0)
    last_event: Mapped[int] = mapped_column(default=0)
    created_at: Mapped[CreatedAt]


class Actor(ClinicOwned, Base):
    """A person, API key or EHR that can act for a clinic."""

    __tablename__ = "actors"
    __table_args__ = (Index(None, "identity", "clinic_id", unique=True),)

    id: Mapped[Id]
    kind: Mapped[str]
    name: Mapped[str]  # A person's login, an API key's first characters, or an EHR's token issuer.
    secret_sha256: Mapped[str | None] = mapped_column(unique=True)
    scopes: Mapped[list[str]]
    created_at: Mapped[CreatedAt]
    revoked_at: Mapped[datetime | None]
    identity: Mapped[str | None]  # Identifies a person uniquely.
    source_id: Mapped[UUID | None]  # The identity provider or EHR that signs the person in.
    full_name: Mapped[str | None]  # A person's name, or an API key's label.
    role: Mapped[str | None]
    password_hash: Mapped[str | None]
    # A person's other identifiers, which link their accounts across identity providers.
    known_as: Mapped[list[str] | None]
    last_used_at: Mapped[datetime | None]
    clinic: Mapped[Clinic] = relationship(lazy="joined", innerjoin=True)

    @property
    def label(self) -> str:
        """The name shown for this person or key in the audit trail, in changes and in reviews."""
        return f"{self.full_name} ({self.name})" if self.full_name else self.name


class IdentityProvider(ClinicOwned, Base):
    __tablename__ = "identity_providers"

    id: Mapped[Id]
    fhir_base_url: Mapped[str | None]
    settings: Mapped[Json]
    client_secret: Mapped[str | None]
    created_at: Mapped[CreatedAt]


class BrowserSession(ClinicOwned, Base):
    """A person's signed-in session in a browser.

    If `patient_id` is set, the session came from a CDS Hooks card and can see only that patient. If
    `ticket` is true, the row is not yet a session, but a one-time sign-in token for such a card.
    """

    __tablename__ = "browser_sessions"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    actor_id: Mapped[UUID] = owner("actors")
    expires_at: Mapped[datetime]
    patient_id: Mapped[UUID | None]
    ticket: Mapped[bool | None]


class Counter(Base):
    """A counter that all server processes share, as for rate limits. It resets at `expires_at`."""

    __tablename__ = "counters"

    key: Mapped[str] = mapped_column(primary_key=True)
    count: Mapped[int]
    expires_at: Mapped[datetime]


class Device(ClinicOwned, Base):
    """An instrument that a clinic has registered, with the settings to assume for its exams.

    `identity` is its manufacturer, model and serial number, in lower case.
    """

    __tablename__ = "devices"
    __table_args__ = (
        UniqueConstraint("clinic_id", "name"),
        UniqueConstraint("clinic_id", "identity"),
    )

    id: Mapped[Id]
    name: Mapped[str]
    identity: Mapped[str | None]
    actor_id: Mapped[UUID | None] = mapped_column(ForeignKey("actors.id"), unique=True)
    profile: Mapped[Json]
    created_at: Mapped[CreatedAt]


class CdsClient(ClinicOwned, Base):
    """An EHR that calls the CDS Hooks service, with the public keys that verify its tokens."""

    __tablename__ = "cds_clients"
    __table_args__ = (UniqueConstraint("issuer", "tenant"),)

    id: Mapped[Id]
    issuer: Mapped[str]
    tenant: Mapped[str]
    base_url: Mapped[str]
    jwks: Mapped[Json]
    actor_id: Mapped[UUID] = mapped_column(ForeignKey("actors.id"))


class UsedToken(ClinicOwned, Base):
    __tablename__ = "used_tokens"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    expires_at: Mapped[datetime] = mapped_column(index=True)


class AuditEvent(ClinicOwned, Base):
    """An audit event, such as viewing or editing a patient, signing in, or changing a setting.

    Erasing a patient keeps the event, but clears `subject` and `changes`. `changes` holds each
    changed field's `old` and `new` value. `subject_id` identifies what the event is about: an edit
    to an exam (a `Change`), a treatment, or a patient who was merged into another.
    """

    __tablename__ = "audit_events"
    __table_args__ = (
        Index(None, "clinic_id", "created_at", "id"),
        Index(None, "patient_id", "created_at"),
        Index(None, "subject_id", sqlite_where=_HAS_SUBJECT, postgresql_where=_HAS_SUBJECT),
    )

    id: Mapped[Id]
    actor_id: Mapped[UUID] = mapped_column(ForeignKey("actors.id"))
    action: Mapped[str]
    patient_id: Mapped[UUID | None]
    exam_id: Mapped[UUID | None]
    subject: Mapped[str | None]
    subject_id: Mapped[UUID | None]
    changes: Mapped[Json | None]
    request_id: Mapped[str | None]
    created_at: Mapped[CreatedAt]

    actor: Mapped[Actor] = relationship(lazy="joined", innerjoin=True)
