"""Importing a table of measurements."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, Json

from app.domain.eye import Eye, SpelledEye
from app.domain.inputs.measurements import MeasuredKind, MeasurementFields, Orientation
from app.domain.inputs.parsing import Moment, Name, folded


class ImportInputs(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    dry_run: bool = Field(False, description="Report what would happen, and store nothing.")
    columns: Json[dict[str, str | None]] = Field(
        {}, description='A JSON object from the headers to our names: {"Pat. no": "patient_id"}.'
    )
    date_order: Annotated[Literal["dmy", "mdy"], BeforeValidator(folded)] | None = None
    sheet: Name | None = Field(None, description="If a workbook has several tables.")
    kind: MeasuredKind | None = Field(None, description="This and the rest fill rows that lack it.")
    patient_id: Name | None = None
    eye: SpelledEye | None = None
    acquired_at: Moment | None = None
    device: Name | None = None
    manufacturer: Name | None = None
    strategy: Name | None = None
    orientation: Orientation | None = None
    backfill: bool | None = None

    def defaults(self) -> dict[str, Any]:
        return self.model_dump(include=set(MeasurementFields.model_fields), exclude_none=True)


@dataclass(frozen=True)
class CellFault:
    """A fault in a row. `column` is the header as written, or null if the whole row is at fault."""

    column: str | None
    detail: str


class Outcome(StrEnum):
    CREATED = "created"
    REVISED = "revised"
    UNCHANGED = "unchanged"
    REFUSED = "refused"


@dataclass(frozen=True)
class ImportedRow:
    """One row's outcome. `row` is as a spreadsheet numbers it. A dry run's new exams have no id."""

    row: int
    outcome: Outcome
    exam_id: UUID | None = None
    patient_id: str | None = None
    eye: Eye | None = None
    acquired_at: Moment | None = None
    faults: tuple[CellFault, ...] = ()


@dataclass(frozen=True)
class ImportReport:
    dry_run: bool
    counts: dict[Outcome, int]
    ignored_columns: list[str]
    rows: list[ImportedRow]
