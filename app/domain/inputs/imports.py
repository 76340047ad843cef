"""The options for importing a file, and the report of the import."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, Json, create_model

from app.domain.exam import Status
from app.domain.eye import Eye, SpelledEye
from app.domain.inputs.measurements import (
    Luminance,
    MeasuredKind,
    MeasurementFields,
    Orientation,
    Stimulus,
)
from app.domain.inputs.merge_inputs import optional_fields
from app.domain.inputs.parsing import Encoding, Moment, Name, folded
from app.domain.inputs.scans import UploadInputs

Grid = Annotated[
    Literal["24-2", "24-2C", "30-2", "10-2", "G"], BeforeValidator(lambda v: str(v).strip().upper())
]


class ImportInputs(BaseModel):
    """The options for importing a table of measurements, or another export from a device."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    dry_run: bool = Field(False, description="Report what would happen, and store no exam.")
    columns: Json[dict[str, str | None]] = Field(
        {}, description='The field that each column holds, as JSON: {"Pat. no": "patient_id"}.'
    )
    values: Json[dict[str, dict[str, str | float | None]]] = Field(
        {}, description='Translates the codes in a column, as JSON: {"eye": {"1": "OD"}}.'
    )
    grid: Grid | None = Field(
        None, description="The test pattern, for thresholds in numbered columns (s1, s2, ...)."
    )
    date_order: Annotated[Literal["dmy", "mdy"], BeforeValidator(folded)] | None = None
    encoding: Encoding | None = Field(None, description="The text encoding. Default: detected.")
    sheet: Name | None = Field(None, description="The sheet to read, if a workbook has several.")
    kind: MeasuredKind | None = Field(
        None,
        description="The kind of exam to assume when a row does not give the kind.",
    )
    patient_id: Name | None = None
    eye: SpelledEye | None = None
    acquired_at: Moment | None = None
    device: Name | None = None
    manufacturer: Name | None = None
    strategy: Name | None = None
    stimulus_size: Stimulus | None = None
    max_luminance_asb: Luminance | None = None
    orientation: Orientation | None = None
    backfill: bool | None = None

    @property
    def day_first(self) -> bool | None:
        return None if self.date_order is None else self.date_order == "dmy"

    def defaults(self) -> dict[str, Any]:
        """Returns the values to use where a table's row gives none, such as the eye."""
        exam_fields = set(MeasurementFields.model_fields) - {"values"}
        return self.model_dump(include=exam_fields, exclude_none=True)


ImportForm: type[ImportInputs] = create_model(
    "ImportForm",
    __base__=ImportInputs,
    **{
        k: v for k, v in optional_fields(UploadInputs).items() if k not in ImportInputs.model_fields
    },
)
"""The options for importing any file: those for a table, and those for a height map."""


@dataclass(frozen=True)
class CellFault:
    """An error in a table's row. `column` is the cell's header, or null for the whole row."""

    column: str | None
    detail: str


@dataclass(frozen=True)
class Column:
    """A table's column, as the preview of an import shows it.

    `name` is the exam field that the column fills, or None if the column is ignored. `codes` lists
    the values in the eye column that Papilla could not read as right or left.
    """

    title: str
    name: str | None
    examples: list[str]
    codes: list[str]


class Outcome(StrEnum):
    CREATED = "created"
    REVISED = "revised"
    UNCHANGED = "unchanged"
    REFUSED = "refused"


@dataclass(frozen=True)
class ImportedRow:
    """The outcome of importing one row, or of importing a whole file if `row` is null.

    `row` is the row number that a spreadsheet shows. `file` is the file's path inside a zip. In a
    dry run, a new exam has no `exam_id`.
    """

    row: int | None
    outcome: Outcome
    exam_id: UUID | None = None
    patient_id: str | None = None
    eye: Eye | None = None
    acquired_at: Moment | None = None
    faults: tuple[CellFault, ...] = ()
    file: str | None = None


@dataclass(frozen=True)
class ImportReport:
    """The result of an import: each row's outcome, and the columns that were not used.

    `encoding` is the file's text encoding. A dry run has an `id` only if it ran in the background.
    """

    dry_run: bool
    counts: dict[Outcome, int]
    ignored_columns: list[str]
    encoding: str | None
    rows: list[ImportedRow]
    id: UUID | None


@dataclass(frozen=True)
class ImportJob(ImportReport):
    """An import that runs in the background.

    `progress` is 0 to 1. `rows` is empty until it ends.
    """

    id: UUID
    status: Status
    progress: float
    received_at: datetime
    failure: str | None
