"""What follows from an eye's exams taken together."""

from uuid import UUID

from sqlalchemy.orm import Mapped, mapped_column

from app.storage.base import Base, ClinicOwned, Json, owner


class EyeHistory(ClinicOwned, Base):
    """It is up to date while `revision` is the eye's and `method` is this version's."""

    __tablename__ = "eye_histories"

    eye_id: Mapped[UUID] = owner("eyes", primary_key=True)
    revision: Mapped[int]
    method: Mapped[str]
    compactness: Mapped[float | None]
    progression: Mapped[Json]
    series: Mapped[list[Json]]
    change_maps: Mapped[list[Json]] = mapped_column(deferred=True)


class HistoryEntry(ClinicOwned, Base):
    """`position` is the exam's place in order of acquisition."""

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
