"""The worklist of eyes that need attention: its entries, its filters, and reviews of them."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool

from app.domain.exam import Paging
from app.domain.eye import Eye, SpelledEye
from app.domain.inputs.parsing import Day, Name, plain_lines
from app.domain.triage import Concern, Priority, Reason

Note = Annotated[str, Field(min_length=1, max_length=4000), AfterValidator(plain_lines)]


@dataclass(frozen=True)
class Entry:
    """An eye on the worklist, with the reasons why the eye needs attention.

    Send `evidence`, a hash of the eye's findings, when marking the eye as reviewed. A review clears
    the eye's `priority`, except for a very high IOP, a low IOP, or thickening of the retina or
    optic disc.
    """

    patient_id: str
    eye: Eye
    concerns: list[Concern]
    last_visit: date
    reviewed_at: datetime | None
    evidence: str
    name: str | None
    stage: str | None
    md_db: float | None
    md_db_per_year: float | None
    rnfl_um_per_year: float | None
    iop_mmhg: float | None
    target_iop_mmhg: float | None
    next_due: date | None
    note: str | None
    priority: Priority | None
    reasons: list[Reason]
    next_due_suggested: bool
    grid: str | None
    diagnosis: str | None
    only_eye: bool
    discharged: bool


class Plan(BaseModel):
    """A reviewer's note, target pressure and next due date for an eye.

    A field that is not sent keeps its value, and null clears it.
    """

    model_config = ConfigDict(extra="forbid")

    note: (
        Annotated[Note, Field(description="A note on the review, stored with its author and time.")]
        | None
    ) = None
    target_iop_mmhg: float | None = Field(None, ge=4, le=40)
    next_due: Annotated[Day, Field(gt=date(1980, 1, 1), lt=date(2200, 1, 1))] | None = None


class Mark(Plan):
    reviewed: StrictBool = True
    evidence: str = Field(
        "",
        max_length=64,
        description="A hash of the findings you reviewed. Copy it from the worklist entry.",
    )


class Seen(BaseModel):
    """An eye to mark as reviewed. Copy `evidence` from the worklist entry that the reviewer saw."""

    patient_id: Name
    eye: SpelledEye
    evidence: str = Field(max_length=64)


class WorklistFilter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    search: Name | None = Field(None, description="Part of a patient's id, or words of their name.")
    concern: Concern | None = None
    priority: Priority | None = None
    state: Literal["open", "reviewed", "all"] = "open"
    due_before: Day | None = None
    sort: Literal["urgency", "field_rate", "rnfl_rate", "md", "iop", "due"] = "urgency"


class WorklistQuery(Paging, WorklistFilter):
    """The worklist's filters and sort order, and which page of it to return."""
