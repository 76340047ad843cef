"""How an eye's exams fall into visits, and into the periods between baselines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import groupby, pairwise
from typing import TypeVar
from uuid import UUID

import numpy as np

from app.domain.arrays import Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class Dated:
    """An exam of any kind. `day` is the clinic's date; `overruled`, a clinician's noisy flag."""

    exam_id: UUID
    acquired_at: datetime
    day: date
    device: str | None
    excluded: bool = False
    overruled: bool | None = None


_Exam = TypeVar("_Exam", bound=Dated)


def periods(
    exams: Sequence[_Exam], baselines: Sequence[date]
) -> Iterator[tuple[list[_Exam], date]]:
    """The exams from each baseline to the next, and the day on which that period ends.

    A baseline's visit is in both periods. Were it taken from the earlier one, a baseline set on
    the visit that confirmed a finding would erase that finding.
    """
    for start, end in pairwise([date.min, *sorted(set(baselines)), date.max]):
        yield [exam for exam in exams if start <= exam.day <= end], end


def visits_of(exams: Sequence[Dated]) -> list[list[int]]:
    """The indices of each day's exams."""
    return [list(places) for _, places in groupby(range(len(exams)), lambda i: exams[i].day)]


def years_of(exams: Sequence[Dated]) -> Floats:
    """Each exam's time in years since 2000, so that series of any kind share one clock."""
    return np.array([(exam.day - date(2000, 1, 1)).days / 365.25 for exam in exams])
