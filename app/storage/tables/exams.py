"""The tables of exams and of their results."""

from datetime import date, datetime
from uuid import UUID

from sqlalchemy import Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.domain.results import Assessment, Quality
from app.storage.base import Base, ClinicOwned, CreatedAt, Id, Json, ParsedJson, json_column, owner
from app.storage.json_shapes import Features, ResultDetails, ResultFeatures
from app.storage.tables.patients import PatientEye


class ExamRow(ClinicOwned, Base):
    """An exam's current state: the data that were sent, with any corrections applied."""

    __tablename__ = "exams"
    __table_args__ = (
        Index(None, "clinic_id", "received_at", "id"),
        Index(None, "clinic_id", "external_id"),
        Index(None, "eye_id", "acquired_at"),
        Index(None, "clinic_id", "fingerprint"),
        Index(None, "status"),
        Index(None, "excluded"),
    )

    id: Mapped[Id]
    eye_id: Mapped[UUID] = owner("eyes")
    kind: Mapped[str]
    status: Mapped[str]
    revision: Mapped[int] = mapped_column(default=1)
    acquired_at: Mapped[datetime]
    acquired_on: Mapped[date]
    received_at: Mapped[CreatedAt]
    device: Mapped[str | None]
    external_id: Mapped[str | None]
    age_years: Mapped[float | None]
    birth_date: Mapped[date | None]
    patient_name: Mapped[str | None]
    sex: Mapped[str | None]
    operator: Mapped[str | None]
    backfill: Mapped[bool] = mapped_column(default=False)
    inputs: Mapped[Json]  # The measured values, or the settings for reading a scan's file.
    content_sha256: Mapped[str]
    instance_uid: Mapped[str | None] = mapped_column(index=True)
    # How often the exam has moved to another patient.
    filing: Mapped[int] = mapped_column(default=0)
    fingerprint: Mapped[str | None]
    twin_id: Mapped[UUID | None]  # An exam with identical data under another eye.
    excluded: Mapped[bool] = mapped_column(default=False)
    # Excluded because its sender withdrew it. Sending the exam again restores it.
    withdrawn: Mapped[bool | None]
    noisy: Mapped[bool | None]  # A clinician's judgement of whether the exam is unreliable.
    # Webhooks were last told that the exam is unreliable.
    told_noisy: Mapped[bool] = mapped_column(default=False)
    baseline: Mapped[bool] = mapped_column(default=False)
    label: Mapped[str | None]
    failure: Mapped[str | None]
    attempts: Mapped[int] = mapped_column(default=0)  # Unfinished attempts at scoring.
    # The exam waits to be scored by the clinic's current models, and keeps its old result until
    # then.
    to_rescore: Mapped[bool] = mapped_column(default=False)
    issued_at: Mapped[datetime | None]  # When the exam's report last changed.
    amended: Mapped[bool | None]  # The report replaced an earlier one.
    # No foreign key: results refer to exams, and a cycle would hinder erasure and restores.
    result_id: Mapped[UUID | None]
    eye: Mapped[PatientEye] = relationship(lazy="joined", innerjoin=True)
    result: Mapped["Result | None"] = relationship(
        primaryjoin="foreign(ExamRow.result_id) == Result.id", lazy="joined", viewonly=True
    )


class Result(ClinicOwned, Base):
    """The result of scoring an exam once. Scoring the exam again adds a new row."""

    __tablename__ = "results"
    __table_args__ = (UniqueConstraint("exam_id", "revision", "basis"), Index(None, "created_at"))

    id: Mapped[Id]
    exam_id: Mapped[UUID] = owner("exams")
    revision: Mapped[int]
    # The models used, and any other scans that scoring relied on.
    model_versions: Mapped[str] = mapped_column("basis")
    category: Mapped[str]
    verdict: Mapped[str]
    probability: Mapped[float | None]
    quality: Mapped[Quality] = mapped_column(ParsedJson(Quality))
    assessment: Mapped[Assessment] = mapped_column(ParsedJson(Assessment))
    details: Mapped[ResultDetails] = json_column()
    rows: Mapped[int | None]  # The size of a disc scan, with `columns`.
    columns: Mapped[int | None]
    fingerprint: Mapped[str | None]
    outlined: Mapped[bool] = mapped_column(default=False)  # The disc scan has its own contour.
    # Otherwise, the exam whose contour was used.
    contour_source: Mapped[str] = mapped_column(default="")
    morphology: Mapped[Features | None] = json_column()
    created_at: Mapped[CreatedAt]
    features: Mapped[ResultFeatures | None] = json_column(deferred=True)
    disc: Mapped[bytes | None] = mapped_column(deferred=True)
    wide_field: Mapped[bytes | None] = mapped_column(deferred=True)
