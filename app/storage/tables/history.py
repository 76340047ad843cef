"""The tables of each eye's computed history and of the worklist."""

from datetime import date, datetime
from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, Index, func, literal_column
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.analysis.forecasts.outlook import Prospects
from app.domain.history import ChangeMap, EyeStatus, Series
from app.domain.triage import Reason
from app.storage.base import Base, ClinicOwned, Json, ParsedJson, json_column, now, owner
from app.storage.json_shapes import HeldLoss
from app.storage.tables.patients import PatientEye


class EyeHistory(ClinicOwned, Base):
    """An eye's stored progression analysis: status, trends, forecast and maps of change.

    The row is outdated if `revision` is behind the eye's, or if `method` is not the current method.
    """

    __tablename__ = "eye_histories"

    eye_id: Mapped[UUID] = owner("eyes", primary_key=True)
    revision: Mapped[int]
    method: Mapped[str]
    compactness: Mapped[float | None]
    progression: Mapped[EyeStatus] = mapped_column(ParsedJson(EyeStatus))
    series: Mapped[list[Series]] = mapped_column(ParsedJson(list[Series]))
    prospects: Mapped[Prospects | None] = mapped_column(ParsedJson(Prospects | None))
    computed_at: Mapped[datetime | None] = mapped_column(default=now)
    change_maps: Mapped[list[ChangeMap | None]] = mapped_column(
        ParsedJson(list[ChangeMap | None]), deferred=True
    )


class HistoryEntry(ClinicOwned, Base):
    """Whether an exam is an outlier in its eye's history. `position` is its place by date."""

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
    """An eye's row on the worklist, with its key figures and the reasons why it needs attention."""

    __tablename__ = "worklist"
    __table_args__ = (
        Index(None, "clinic_id", "is_open", "urgency", "last_visit", "eye_id"),
        Index(None, "clinic_id", "changes_on"),
    )

    eye_id: Mapped[UUID] = owner("eyes", primary_key=True)
    is_open: Mapped[bool] = mapped_column(default=True)
    urgency: Mapped[int]
    concerns: Mapped[int]  # One bit for each `Concern` among the reasons.
    last_visit: Mapped[date]
    evidence: Mapped[list[str]]  # A key for each of the eye's current findings.
    settled: Mapped[list[str]]  # The keys that a clinician has reviewed.
    held: Mapped[list[HeldLoss]] = json_column()
    reviewed_at: Mapped[datetime | None]
    record: Mapped[Json | None] = mapped_column(deferred=True)  # The `EyeRecord` that triage reads.
    reasons: Mapped[list[Reason]] = mapped_column(ParsedJson(list[Reason]))
    told_urgent: Mapped[list[str]]
    opened_at: Mapped[datetime | None]
    changes_on: Mapped[date | None]  # When triage must run again, even with no new exam.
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
"""The worklist's sort keys by name, each with the worst eye first and missing values last."""

for _name, _figure in WORST_FIRST.items():
    Index(f"ix_worklist_{_name}", WorklistEntry.clinic_id, _figure, WorklistEntry.eye_id)
