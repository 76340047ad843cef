"""An eye's topographies, and how exams fall into series and visits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import groupby, pairwise
from typing import Protocol, Self, TypeVar
from uuid import UUID

import numpy as np

from app.analysis.topography.wide_field import WideField
from app.domain.arrays import Floats

_SAME_PIXEL = 0.05
"""A device's stated pixel size moves by a few percent with the eye's focus."""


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
    def is_comparable_with(self, other: Self) -> bool: ...


_Exam = TypeVar("_Exam", bound=Dated)


@dataclass(frozen=True, eq=False)
class Scan:
    """A topography that has been analysed. An unusable one has no `field` or `morphology`.

    `day` is the clinic's, and `overruled` a clinician's word on whether the scan is noisy.
    """

    exam_id: UUID
    acquired_at: datetime
    day: date
    device: str | None
    shape: tuple[int, int]
    pixel_um: tuple[float, float]
    field: WideField | None
    morphology: Mapping[str, float | None] | None
    excluded: bool = False
    overruled: bool | None = None

    def is_comparable_with(self, other: "Scan") -> bool:
        alike = np.allclose(self.pixel_um, other.pixel_um, rtol=_SAME_PIXEL)
        return alike and (self.device, self.shape) == (other.device, other.shape)


def split_into_series(scans: Sequence[_Exam], baselines: Sequence[date]) -> list[list[_Exam]]:
    """`scans` are in order. A baseline's visit ends one series and also starts the next.

    Were it taken from the earlier series, a baseline set on the visit that confirmed a finding
    would erase that finding.
    """
    series = []
    for start, end in pairwise([date.min, *sorted(set(baselines)), date.max]):
        groups: list[list[_Exam]] = []
        for scan in (scan for scan in scans if start <= scan.day <= end):
            group = next((g for g in groups if scan.is_comparable_with(g[0])), None)
            if group is None:
                groups.append(group := [])
            group.append(scan)
        series += [group for group in groups if group[0].day < end]
    return series


def visits_of(scans: Sequence[Dated]) -> list[list[int]]:
    """The places of the scans of each day."""
    return [list(places) for _, places in groupby(range(len(scans)), lambda i: scans[i].day)]


def years_of(exams: Sequence[Dated]) -> Floats:
    """Since 2000, so that series of any kind share one clock."""
    return np.array([(exam.day - date(2000, 1, 1)).days / 365.25 for exam in exams])
