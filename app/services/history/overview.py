"""The service as a whole: how fast its eyes are losing, who is overdue, and what is retaken."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from math import inf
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
from app.storage.tables import ExamRow, Result, WorklistEntry

_RATE_BANDS = {"md_db_per_year": (-2, -1, -0.5, 0), "rnfl_um_per_year": (-4, -2, -1, 0)}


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


@dataclass(frozen=True)
class RateBand:
    """The eyes whose rate is at least `low`, and under `high`."""

    low: float
    high: float
    eyes: int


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


def spread_of_rates(context: Context, caller: Caller) -> dict[str, list[RateBand]]:
    spread = {}
    with context.db.read(caller.clinic_id) as session:
        for name, edges in _RATE_BANDS.items():
            rate = getattr(WorklistEntry, name)
            under = session.execute(
                select(*(func.count(rate).filter(rate < edge) for edge in edges), func.count(rate))
            ).one()
            steps = zip(pairwise((-inf, *edges, inf)), pairwise((0, *under)), strict=True)
            spread[name] = [RateBand(low, high, b - a) for (low, high), (a, b) in steps]
    return spread
