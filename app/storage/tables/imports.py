"""Database tables that record each bulk import, and the outcome of each of its rows or files."""

from datetime import datetime
from uuid import UUID

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.domain.exam import Status
from app.storage.base import Base, ClinicOwned, Id, Json, json_column, owner
from app.storage.json_shapes import RowFault
from app.storage.tables.submissions import Submission


class ImportRun(ClinicOwned, Base):
    """A bulk import of exams, which runs as a background job.

    For privacy, the uploaded file and any patient details here are deleted when the import ends.
    """

    __tablename__ = "imports"

    id: Mapped[Id]
    submission_id: Mapped[UUID] = owner("submissions", index=True)
    form: Mapped[Json]  # The upload's options.
    dry_run: Mapped[bool]
    status: Mapped[str] = mapped_column(default=Status.QUEUED)
    # Where an interrupted import resumes, counted from 0, with `next_exam`.
    next_file: Mapped[int] = mapped_column(default=0)
    next_exam: Mapped[int] = mapped_column(default=0)
    progress: Mapped[float] = mapped_column(default=0.0)
    counts: Mapped[dict[str, int]] = json_column(default=dict)
    encoding: Mapped[str | None]
    ignored_columns: Mapped[list[str]] = mapped_column(default=list)
    failure: Mapped[str | None]
    erased: Mapped[list[Json] | None]  # The patients erased since the upload.

    submission: Mapped[Submission] = relationship(lazy="joined", innerjoin=True)


class ImportOutcome(ClinicOwned, Base):
    """What became of one row or file of an import.

    `patient_id` is the record number as it was sent, and is cleared when that patient is erased.
    """

    __tablename__ = "import_outcomes"

    import_id: Mapped[UUID] = owner("imports", primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    file: Mapped[str | None]
    row: Mapped[int | None]
    outcome: Mapped[str]
    exam_id: Mapped[UUID | None] = mapped_column(
        ForeignKey("exams.id", ondelete="CASCADE"), index=True
    )
    patient_id: Mapped[str | None]
    eye: Mapped[str | None]
    acquired_at: Mapped[datetime | None]
    faults: Mapped[list[RowFault]] = json_column()
