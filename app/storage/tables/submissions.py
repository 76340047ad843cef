"""What senders sent. Only an erasure changes it."""

from datetime import datetime
from uuid import UUID

from sqlalchemy import ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.storage.base import Base, ClinicOwned, CreatedAt, Id, Json, owner
from app.storage.tables.patients import PatientAlias


class Submission(ClinicOwned, Base):
    """One upload or request, of one exam or many."""

    __tablename__ = "submissions"

    id: Mapped[Id]
    actor_id: Mapped[UUID | None] = mapped_column(ForeignKey("actors.id"))
    received_at: Mapped[CreatedAt]
    file_bytes: Mapped[int | None]


class SentExam(ClinicOwned, Base):
    """What a submission says of one exam. The first, at `position` 0, made the exam.

    The record number is a link, which its erasure empties. One that `amends` brings new values.
    """

    __tablename__ = "sent_exams"
    __table_args__ = (Index(None, "number_id", "side"),)

    exam_id: Mapped[UUID] = owner("exams", primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    submission_id: Mapped[UUID] = owner("submissions", index=True)
    number_id: Mapped[UUID | None] = mapped_column(
        ForeignKey("patient_aliases.id", ondelete="SET NULL")
    )
    side: Mapped[str]
    acquired_at: Mapped[datetime]
    time_as_sent: Mapped[str]
    content_sha256: Mapped[str]
    amends: Mapped[bool]
    inputs: Mapped[Json]

    number: Mapped[PatientAlias | None] = relationship(lazy="joined")
    submission: Mapped[Submission] = relationship(lazy="joined", innerjoin=True)


class FilePart(ClinicOwned, Base):
    """An uploaded file in pieces, so that the API never holds a whole one in memory."""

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
