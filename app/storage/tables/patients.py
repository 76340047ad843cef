"""The tables of patients, their record numbers and their eyes."""

from datetime import date, datetime
from uuid import UUID

from sqlalchemy import Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.storage.base import Base, ClinicOwned, Id, Json, json_column, now, owner
from app.storage.json_shapes import Alert


class Patient(ClinicOwned, Base):
    """A patient of a clinic.

    `stated` holds the name, birth date and sex that a user entered. If the user left out one of
    these details, the patient's exams supply it.
    """

    __tablename__ = "patients"

    id: Mapped[Id]
    external_id: Mapped[str]
    name: Mapped[str | None]
    birth_date: Mapped[date | None]
    sex: Mapped[str | None]
    folded_name: Mapped[str | None]
    stated: Mapped[dict[str, str] | None] = json_column()
    discharged_at: Mapped[datetime | None]
    updated_at: Mapped[datetime | None] = mapped_column(default=now, onupdate=now)


class PatientAlias(ClinicOwned, Base):
    """A patient's record number: the current one, or one from before two patients were merged."""

    __tablename__ = "patient_aliases"
    __table_args__ = (
        UniqueConstraint("clinic_id", "external_id"),
        Index(None, "clinic_id", "loose"),
    )

    id: Mapped[Id]
    external_id: Mapped[str]
    # The number without surrounding spaces, if it has any.
    trimmed: Mapped[str | None] = mapped_column(index=True)
    folded: Mapped[str | None]  # The number normalised for searching.
    loose: Mapped[str | None]  # The number without case, punctuation or leading zeros.
    # Lookups must match spaces too. Set when a patient is erased whose number differed only in
    # spaces.
    exact_only: Mapped[bool | None]
    issuer: Mapped[str | None]
    patient_id: Mapped[UUID] = owner("patients", index=True)


class SearchKey(ClinicOwned, Base):
    """An entry in the patient search index: a substring of a record number or name, in UTF-8."""

    __tablename__ = "search_keys"
    __table_args__ = (Index(None, "clinic_id", "key"),)

    patient_id: Mapped[UUID] = owner("patients", primary_key=True)
    key: Mapped[bytes] = mapped_column(primary_key=True)


class PatientEye(ClinicOwned, Base):
    """A patient's right or left eye, with its diagnosis and its plan of care."""

    __tablename__ = "eyes"
    __table_args__ = (UniqueConstraint("patient_id", "side"),)

    id: Mapped[Id]
    patient_id: Mapped[UUID] = owner("patients")
    side: Mapped[str]
    revision: Mapped[int] = mapped_column(default=0)  # Rises whenever the eye's exams change.
    # The current losses that webhooks have announced.
    alerts: Mapped[list[Alert]] = json_column(default=list)
    target_iop_mmhg: Mapped[float | None]
    next_due: Mapped[date | None]
    due_set_at: Mapped[datetime | None]
    note: Mapped[str | None]
    diagnosis: Mapped[str | None]
    lens: Mapped[str | None]
    other_disease: Mapped[str | None]
    other_disease_at: Mapped[datetime | None]
    # The day on which `diagnosis`, `lens` and `other_disease` were each stated.
    facts_on: Mapped[dict[str, str]] = json_column(default=dict)
    published: Mapped[str | None]  # The version of the eye's data last stored as FHIR.
    # True if the patient may be registered twice, and otherwise null.
    on_record_twice: Mapped[bool | None] = mapped_column(index=True)
    deleted_treatments: Mapped[list[Json]] = mapped_column(default=list)
    patient: Mapped[Patient] = relationship(lazy="joined", innerjoin=True)
