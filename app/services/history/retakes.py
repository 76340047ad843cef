"""How many exams each device and operator has had to retake."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import extract, func, select

from app.analysis.fields.checks import UNRELIABLE
from app.domain.access import Caller
from app.domain.exam import Page
from app.domain.inputs.filing import device_key
from app.domain.inputs.parsing import Day
from app.domain.results import Action, Verdict
from app.services.runtime.context import Context
from app.storage.tables import ExamRow, Result


class QualityQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    by: Literal["device", "operator"] = "device"
    since: Day | None = Field(None, description="The first day of acquisition to count.")


@dataclass
class QualityRow:
    """One month of one device or operator. `retakes` includes the `unreliable` fields."""

    month: str
    device: str | None = None
    operator: str | None = None
    exams: int = 0
    retakes: int = 0
    unreliable: int = 0


def quality_report(context: Context, caller: Caller, wanted: QualityQuery) -> Page[QualityRow]:
    """Counts every scored exam, excluded or not. The latest month comes first."""
    group = (
        *(extract(k, ExamRow.acquired_on) for k in ("year", "month")),
        getattr(ExamRow, wanted.by),
    )
    scored = (
        select(*group).join(ExamRow.result).where(ExamRow.acquired_on >= (wanted.since or date.min))
    )
    spellings, found = (
        dict[str, str | None](),
        defaultdict[tuple[str, str], QualityRow](lambda: QualityRow("")),
    )

    def row_of(year: int, month: int, name: str | None) -> QualityRow:
        row = found[key := (f"{year:04.0f}-{month:02.0f}", device_key(name))]
        row.month = key[0]
        setattr(row, wanted.by, spellings.setdefault(key[1], name))
        return row

    with context.db.read(caller.clinic_id) as session:
        for *key, count in session.execute(scored.add_columns(func.count()).group_by(*group)):
            row_of(*key).exams += count
        faulty = scored.add_columns(Result.quality).where(Result.verdict != Verdict.GOOD)
        for *key, quality in session.execute(faulty):
            row, findings = row_of(*key), quality["findings"]
            row.retakes += any(each["action"] == Action.RETAKE for each in findings)
            row.unreliable += any(each["code"] == UNRELIABLE for each in findings)
    by_name = (found[key] for key in sorted(found, key=lambda key: key[1]))
    return Page(items=sorted(by_name, key=lambda row: row.month, reverse=True))
