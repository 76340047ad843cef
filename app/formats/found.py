"""What the readers of tables, XML and JSON return: each row's exam, or the row's errors."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, cast

from pydantic import ValidationError

from app.analysis import kinds
from app.analysis.measurements.measurement import Measurement
from app.domain.errors import InvalidInput
from app.domain.eye_facts import FactsRow
from app.domain.inputs.filing import acquisition_time, age_on
from app.domain.inputs.imports import CellFault
from app.domain.inputs.parsing import describe_fault

Checked = Measurement | tuple[CellFault, ...]


class BadRow(Exception):
    """Raised for a row that cannot be read. Its message must not repeat a patient's data."""

    def __init__(self, detail: str, column: str | None = None) -> None:
        super().__init__(detail)
        self.faults = (CellFault(column, detail),)


@dataclass(frozen=True)
class Found:
    """One exam as read from a table's row, before validation."""

    row: int
    stated: dict[str, Any] = field(default_factory=dict)
    faults: tuple[CellFault, ...] = ()
    titles: Mapping[str, str] = field(default_factory=dict)  # The table's own headers.
    amends: bool = False  # The exam corrects an earlier one.
    facts: FactsRow | None = None  # The eye's diagnosis, lens and other disease.
    is_only_facts: bool = False  # The row has such facts, but no exam.

    def checked(self, timezone: str | None = None) -> Checked:
        """Validates the row, and returns either the exam or the errors.

        If `timezone` is given, an exam date that is implausibly old or in the future is an error.
        """
        if self.faults:
            return self.faults
        try:
            exam = cast(Measurement, kinds.class_for(self.stated).model_validate(self.stated))
            if timezone:
                acquisition_time(exam.acquired_at, timezone)
        except ValidationError as error:
            return tuple(map(self._fault, error.errors()[:10]))
        except InvalidInput as error:
            return (CellFault(self.titles.get("acquired_at", "acquired_at"), error.detail),)
        return exam

    def with_facts(self, stated: Mapping[str, Any]) -> "Found":
        """Adds the eye's diagnosis, lens and other disease to this row, if they are valid."""
        try:
            return replace(self, facts=FactsRow.model_validate(stated))
        except ValidationError as error:
            return replace(self, faults=tuple(map(self._fault, error.errors()[:10])))

    def _fault(self, fault: Mapping[str, Any]) -> CellFault:
        name = str(fault["loc"][-1]) if fault["loc"] else ""
        return CellFault(self.titles.get(name, name) or None, describe_fault(fault))


def filing_fields(
    acquired_at: datetime | None, born: datetime | None, **others: object
) -> dict[str, Any]:
    """Collects an exam's patient, eye and time. Drops empty values and an impossible birth date."""
    is_possible = born and (not acquired_at or age_on(acquired_at, born.date()))
    birth_date = born.date() if born and is_possible else None
    fields = {"acquired_at": acquired_at, "birth_date": birth_date, **others}
    return {name: value for name, value in fields.items() if value}


def with_quadrants_named(values: dict[str, Any]) -> dict[str, Any]:
    """Decides whether "nasal" and "temporal" RNFL are quadrants or sectors, and renames quadrants.

    They are quadrants if the exam also has a superior or inferior quadrant.
    """
    if values.keys() & {"rnfl_quadrant_s_um", "rnfl_quadrant_i_um"} and "rnfl_ts_um" not in values:
        renamed = {f"rnfl_{side}_um": f"rnfl_quadrant_{side}_um" for side in "tn"}
        free = {name: new for name, new in renamed.items() if new not in values}
        return {free.get(name, name): value for name, value in values.items()}
    return values


@dataclass(frozen=True)
class Contents:
    """The exams in a file, read one at a time, and the names of the columns that were not used.

    For a table without patient ids, `whose` holds identifying details such as the patient's name.
    These details are compared across the tables in a zip, to detect a mix of patients.
    """

    exams: Iterable[Found]
    ignored_columns: Sequence[str] = ()
    encoding: str | None = None
    whose: Mapping[str, str] = field(default_factory=dict)
