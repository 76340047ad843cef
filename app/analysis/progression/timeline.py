"""Groups an eye's exams into visits, and models loss over time as a trend or a sudden step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property
from itertools import groupby, pairwise
from typing import TypeVar
from uuid import UUID

import numpy as np

from app.domain.arrays import Bools, Floats, Ints

SIMILAR, UNRELATED = 0.3, 1e4
"""The SD of the bias between two devices, in test-retest SDs. UNRELATED allows any bias."""

RECENT_YEARS = 5.0
_FIRST_STEP_WEIGHT, _LAST_STEP_WEIGHT = 0.5, 0.4


@dataclass(frozen=True, eq=False, kw_only=True)
class Dated:
    """An exam with its date. `overruled` says whether a clinician judged it noisy, if one did."""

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
    """Splits an eye's exams at each baseline date. Yields each period's exams and its end date.

    A baseline visit belongs to the periods on both sides. The earlier period may need that visit to
    confirm a loss.
    """
    for start, end in pairwise([date.min, *sorted(set(baselines)), date.max]):
        yield [exam for exam in exams if start <= exam.day <= end], end


def visits_of(exams: Sequence[Dated]) -> list[list[int]]:
    """Groups exams into visits: for each day, the indices of that day's exams."""
    return [list(places) for _, places in groupby(range(len(exams)), lambda i: exams[i].day)]


def years_of(exams: Sequence[Dated]) -> Floats:
    """Each exam's time in years since 2000, so that series of any kind share one clock."""
    return np.array([(exam.day - date(2000, 1, 1)).days / 365.25 for exam in exams])


@dataclass(frozen=True, eq=False)
class Courses:
    """The time courses that a loss might follow: steady or sudden, and starting at various visits.

    Each has a unit vector over the visits in `shapes`, and a prior probability in `weights`.
    """

    shapes: Floats
    weights: Floats
    starts: Ints
    is_step: Bools


@dataclass(frozen=True, eq=False)
class Timeline:
    """The times of a series' visits. `setups` has an index for each visit's device and strategy."""

    years: Floats
    setups: Ints
    offset_sd: float = SIMILAR

    @classmethod
    def of_one_setup(cls, years: Floats) -> "Timeline":
        return cls(years, np.zeros(len(years), dtype=int))

    def __len__(self) -> int:
        return len(self.years)

    def part(self, visits: slice) -> "Timeline":
        return replace(self, years=self.years[visits], setups=self.setups[visits])

    @property
    def freedom(self) -> int:
        return len(self) - (len(set(self.setups)) if self.offset_sd == UNRELATED else 1)

    @property
    def recent(self) -> slice:
        """Selects the visits of the last five years, and always at least the last three visits."""
        start = int(np.searchsorted(self.years, self.years[-1] - RECENT_YEARS - 0.01))
        return slice(max(min(start, len(self) - 3), 0), None)

    @property
    def switches(self) -> list[int]:
        """The indices of the visits at which a new device or test strategy first appears."""
        return sorted(np.unique(self.setups, return_index=True)[1].tolist())[1:]

    @property
    def years_compared(self) -> float:
        """The years that the series covers, less any interval between dissimilar devices."""
        span = float(np.ptp(self.years))
        if self.offset_sd != UNRELATED:
            return span
        return min(span, sum(float(np.ptp(self.years[self.setups == s])) for s in set(self.setups)))

    def changes(self, values: Floats) -> Floats:
        """Turns a series of values into changes, by subtracting their mean and each device's bias.

        The biases are estimated by generalised least squares, as random effects.
        """
        if (self.setups == self.setups[0]).all():
            return np.asarray(values - values.mean(axis=0))
        same = self.setups == np.unique(self.setups)[:, None]
        counts = same.sum(axis=1)
        kept = 1 / np.sqrt(1 + self.offset_sd**2 * counts)
        values = values - (same.T * (1 - kept) / counts) @ (same @ values)
        level = kept @ same / np.linalg.norm(kept @ same)
        return np.asarray(values - np.multiply.outer(level, level @ values))

    @cached_property
    def trend(self) -> Floats:
        return self.changes(self.years)

    def courses(self, step_share: float) -> Courses:
        """Lists the ways in which a loss might develop: a trend or a step, from various visits.

        Every recent visit is tried as the start of a step. Only some older visits are tried, which
        keeps the list short for a long series.
        """
        n = len(self)
        from_end = np.r_[1:7, np.geomspace(7, max(n - 1, 7), 7).round().astype(int)]
        steps = np.unique(n - from_end[from_end < n])
        later = steps[(steps >= 3) & (steps <= n - 4)][::-2]
        step_weights = np.ones(len(steps))
        # A step at either end of the series is more often just one odd test.
        step_weights[[0, -1]] = _FIRST_STEP_WEIGHT, _LAST_STEP_WEIGHT
        trend_weights = np.r_[3, np.ones(len(later)) / max(len(later), 1)]
        weights = np.r_[
            (1 - step_share) * trend_weights / trend_weights.sum(),
            step_share * step_weights / step_weights.sum(),
        ]
        starts = np.r_[0, later, steps]
        is_step = np.arange(len(starts)) > len(later)
        since = self.years[:, None] - self.years[starts]
        shapes = self.changes(np.where(is_step, since >= 0, np.maximum(since, 0))).T
        lengths = np.linalg.norm(shapes, axis=1)
        # A step on the day of a new device cannot be told from that device's offset.
        seen = lengths > 1e-3
        shapes, weights = shapes[seen] / lengths[seen, None], weights[seen] / weights[seen].sum()
        return Courses(shapes, weights, starts[seen], is_step[seen])
