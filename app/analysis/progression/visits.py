"""How an eye's exams fall into visits, and into the periods between baselines."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime
from itertools import groupby, pairwise
from typing import Protocol, TypeVar
from uuid import UUID

import numpy as np

from app.domain.arrays import Floats


class Dated(Protocol):
    """What a series needs of an exam of any kind."""

    @property
    def exam_id(self) -> UUID: ...
    @property
    def acquired_at(self) -> datetime: ...
    @property
    def day(self) -> date: ...
    @property
    def device(self) -> str | None: ...
    @property
    def overruled(self) -> bool | None: ...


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
    """The places of the exams of each day."""
    return [list(places) for _, places in groupby(range(len(exams)), lambda i: exams[i].day)]


def years_of(exams: Sequence[Dated]) -> Floats:
    """Since 2000, so that series of any kind share one clock."""
    return np.array([(exam.day - date(2000, 1, 1)).days / 365.25 for exam in exams])
