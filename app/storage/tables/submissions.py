"""The tables that keep uploads exactly as they were sent. Only erasing a patient changes them."""

from datetime import datetime
from uuid import UUID

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, declared_attr, mapped_column, relationship

from app.storage.base import Base, ClinicOwned, CreatedAt, Id, Json, owner
from app.storage.tables.patients import PatientAlias


class Submission(ClinicOwned, Base):
    """One upload or API request, which may carry one exam or many."""

    __tablename__ = "submissions"

    id: Mapped[Id]
    actor_id: Mapped[UUID | None] = mapped_column(ForeignKey("actors.id"))
    received_at: Mapped[CreatedAt]
    file_bytes: Mapped[int | None]


class Layer(ClinicOwned):
    """The columns shared by an exam's uploads and its corrections.

    Uploads and corrections are applied in order of `position`. `number_id` points to the patient
    record number that was sent. Erasing the patient with that number sets `number_id` to null.
    """

    exam_id: Mapped[UUID] = owner("exams", primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    number_id: Mapped[UUID | None] = mapped_column(
        ForeignKey("patient_aliases.id", ondelete="SET NULL"), index=True
    )
    inputs: Mapped[Json]

    @declared_attr
    def number(cls) -> Mapped[PatientAlias | None]:
        return relationship(PatientAlias, lazy="joined")


class SentExam(Layer, Base):
    """The data that one upload sent for one exam. `amends` is true if it revises earlier values."""

    __tablename__ = "sent_exams"

    submission_id: Mapped[UUID] = owner("submissions", index=True)
    request_sha256: Mapped[str | None] = mapped_column(index=True)
    side: Mapped[str]
    acquired_at: Mapped[datetime]
    time_as_sent: Mapped[str]
    content_sha256: Mapped[str]
    amends: Mapped[bool]

    submission: Mapped[Submission] = relationship(lazy="joined", innerjoin=True)


class FilePart(ClinicOwned, Base):
    """One part of an uploaded file. Files are split so that the API needs little memory."""

    __tablename__ = "file_parts"

    submission_id: Mapped[UUID] = owner("submissions", primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    data: Mapped[bytes]


class IdempotencyKey(ClinicOwned, Base):
    __tablename__ = "idempotency_keys"
    __table_args__ = (UniqueConstraint("actor_id", "key_sha256"),)

    id: Mapped[Id]
    actor_id: Mapped[UUID] = mapped_column(ForeignKey("actors.id"))
    key_sha256: Mapped[str]
    request_sha256: Mapped[str]
    exam_id: Mapped[UUID] = owner("exams", index=True)
