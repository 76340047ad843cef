"""What follows from an eye's exams taken together."""

from datetime import date, datetime
from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, Index, func, literal_column
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.storage.base import Base, ClinicOwned, Json, now, owner
from app.storage.tables.patients import PatientEye


class EyeHistory(ClinicOwned, Base):
    """An eye's history. It is up to date while `revision` is the eye's and `method` is current."""

    __tablename__ = "eye_histories"

    eye_id: Mapped[UUID] = owner("eyes", primary_key=True)
    revision: Mapped[int]
    method: Mapped[str]
    compactness: Mapped[float | None]
    progression: Mapped[Json]
    series: Mapped[list[Json]]
    prospects: Mapped[Json | None]
    computed_at: Mapped[datetime | None] = mapped_column(default=now)
    change_maps: Mapped[list[Json]] = mapped_column(deferred=True)


class HistoryEntry(ClinicOwned, Base):
    """An exam's flags in its eye's history. `position` is its place in order of acquisition."""

    __tablename__ = "patient_history"

    eye_id: Mapped[UUID] = owner("eyes", primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    exam_id: Mapped[UUID] = owner("exams", index=True)
    map_row: Mapped[int | None]
    map_column: Mapped[int | None]
    subtype: Mapped[int | None]
    distance_to_centroid: Mapped[float | None]
    learned_probability: Mapped[float | None]
    noisy: Mapped[bool]
    unconfirmed: Mapped[bool]
    noisy_reasons: Mapped[list[str]]

    @property
    def map_unit(self) -> tuple[int | None, int | None] | None:
        return None if self.map_row is None else (self.map_row, self.map_column)


class WorklistEntry(ClinicOwned, Base):
    """An eye on the worklist. `concerns` is a bit set; `evidence`, the keys a review would settle.

    `held` are the losses that stay listed until they are reviewed. It is null in an entry that was
    last written before losses were held. `record` is what triage reads, and `reasons` what it said.
    `changes_on` is the day from which it must be triaged again, even with no new exam.
    """

    __tablename__ = "worklist"
    __table_args__ = (
        Index(None, "clinic_id", "is_open", "urgency", "last_visit", "eye_id"),
        Index(None, "clinic_id", "changes_on"),
    )

    eye_id: Mapped[UUID] = owner("eyes", primary_key=True)
    is_open: Mapped[bool] = mapped_column(default=True)
    urgency: Mapped[int]
    concerns: Mapped[int]
    last_visit: Mapped[date]
    evidence: Mapped[list[str]]
    settled: Mapped[list[str]]
    held: Mapped[list[Json] | None]
    reviewed_at: Mapped[datetime | None]
    record: Mapped[Json | None] = mapped_column(deferred=True)
    reasons: Mapped[list[Json]]
    told_urgent: Mapped[list[str]]
    opened_at: Mapped[datetime | None]
    changes_on: Mapped[date | None]
    due_on: Mapped[date | None]
    due_is_suggested: Mapped[bool] = mapped_column(default=False)
    is_only_eye: Mapped[bool] = mapped_column(default=False)
    grid: Mapped[str | None]
    first_stage: Mapped[str | None]
    stage: Mapped[str | None]
    md_db: Mapped[float | None]
    md_db_per_year: Mapped[float | None]
    rnfl_um_per_year: Mapped[float | None]
    iop_mmhg: Mapped[float | None]

    eye: Mapped[PatientEye] = relationship(lazy="joined", innerjoin=True)


WORST_FIRST: dict[str, ColumnElement[Any]] = {
    name: func.coalesce(figure, literal_column("1e9"))
    for name, figure in {
        "field_rate": WorklistEntry.md_db_per_year,
        "rnfl_rate": WorklistEntry.rnfl_um_per_year,
        "md": WorklistEntry.md_db,
        "iop": -WorklistEntry.iop_mmhg,
    }.items()
} | {"due": func.coalesce(WorklistEntry.due_on, literal_column("'9999-12-31'"))}
"""What the worklist can be sorted by. Eyes that lack the figure come last."""

for _name, _figure in WORST_FIRST.items():
    Index(f"ix_worklist_{_name}", WorklistEntry.clinic_id, _figure, WorklistEntry.eye_id)
