"""A clinic's own models, the runs that make them, and local validations."""

from datetime import datetime
from uuid import UUID

from sqlalchemy import UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from app.storage.base import Base, ClinicOwned, CreatedAt, Id, Json, owner


class ClinicModel(ClinicOwned, Base):
    """A bundle, as its two files.

    Models of one `slot` do the same work. The last activated is in use, so that rolling it back
    uncovers the one before.
    """

    __tablename__ = "models"
    __table_args__ = (UniqueConstraint("clinic_id", "version"),)

    id: Mapped[Id]
    version: Mapped[str]
    kind: Mapped[str]
    slot: Mapped[str]
    summary: Mapped[Json] = mapped_column(deferred=True)
    activated_at: Mapped[datetime | None]
    created_at: Mapped[CreatedAt]
    manifest: Mapped[bytes] = mapped_column(deferred=True)
    arrays: Mapped[bytes] = mapped_column(deferred=True)


class TrainingExam(ClinicOwned, Base):
    __tablename__ = "training_exams"

    model_id: Mapped[UUID] = owner("models", primary_key=True)
    exam_id: Mapped[UUID] = owner("exams", primary_key=True, index=True)


class ValidationRow(ClinicOwned, Base):
    """A validation of any model, even a shipped one. `device` is empty for exams that name none."""

    __tablename__ = "validations"
    __table_args__ = (UniqueConstraint("clinic_id", "version", "device"),)

    id: Mapped[Id]
    version: Mapped[str]
    device: Mapped[str]
    passed: Mapped[bool]
    figures: Mapped[Json]
    created_at: Mapped[CreatedAt]


class TrainingRun(ClinicOwned, Base):
    """A run that trains a model; or, with no `request`, validates the model `version`."""

    __tablename__ = "training_runs"

    id: Mapped[Id]
    request: Mapped[Json | None]
    status: Mapped[str]
    progress: Mapped[Json | None]
    version: Mapped[str | None]
    comparison: Mapped[Json | None]
    failure: Mapped[str | None]
    created_at: Mapped[CreatedAt]
