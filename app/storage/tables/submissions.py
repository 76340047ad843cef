"""What senders sent. Only an erasure changes it."""

from datetime import datetime
from uuid import UUID

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, declared_attr, mapped_column, relationship

from app.storage.base import Base, ClinicOwned, CreatedAt, Id, Json, owner
from app.storage.tables.patients import PatientAlias


class Submission(ClinicOwned, Base):
    """One upload or request, of one exam or many."""

    __tablename__ = "submissions"

    id: Mapped[Id]
    actor_id: Mapped[UUID | None] = mapped_column(ForeignKey("actors.id"))
    received_at: Mapped[CreatedAt]
    file_bytes: Mapped[int | None]


class Layer(ClinicOwned):
    """Inputs that were stated for an exam, in order of `position`, and for which patient.

    The record number is a link, which its erasure empties.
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
    """What a submission says of one exam. The first made it; one that `amends` has new values."""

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
