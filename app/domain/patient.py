"""A patient, as callers read them."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from pydantic import BaseModel, Field

from app.domain.eye import Eye
from app.domain.results import Category


@dataclass(frozen=True)
class DiscResult:
    """The scan that stands for one eye, and its own result."""

    exam_id: UUID
    acquired_at: datetime | None
    category: Category
    probability: float | None


@dataclass(frozen=True)
class PatientAssessment:
    """Whether either disc has glaucoma, at even prior odds. It is never below either eye's own.

    `asymmetry` is the difference between the eyes' log odds, if their scans can be compared.
    """

    category: Category
    probability: float | None
    asymmetry: float | None
    reasons: tuple[str, ...]
    eyes: dict[Eye, DiscResult]


class PatientRecord(BaseModel):
    patient_id: str = Field(
        description="The current record number, even if an alias was asked for."
    )
    assessment: PatientAssessment | None = Field(description="Null until a disc has a result.")
    up_to_date: bool = Field(description="False while an exam or a history is being analysed.")
