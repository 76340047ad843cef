"""Finds where in the visual field or disc a loss lies, when it began, and whether it is large."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from app.analysis.progression.rates import PRIOR_VISITS
from app.analysis.progression.timeline import UNRELATED, Timeline
from app.domain.arrays import Bools, Floats, Ints

_STILL_LARGE, _SURE = 0.85, {1: np.inf, 2: 1.4, 3: 1.05, 4: 1.0}
"""The sizes at which later visits confirm a large drop, as multiples of the limit for one.

Every later visit must show at least `_STILL_LARGE`. `_SURE` gives the size needed, by number of
visits.
"""

_ANOTHER_LOSS_Z, _MOST_LOSSES = 4.0, 3


@dataclass(frozen=True)
class Change:
    """A sudden or gradual loss in one region of the visual field or disc."""

    region: int
    start: int  # The visit at which the loss begins.
    is_step: bool
    by_size: bool = False  # The loss is large.
    is_sure: bool = False  # Later visits confirmed its size.
    stands_alone: bool = False  # It is so large that it needs no statistical test.

    @property
    def is_large_drop(self) -> bool:
        return self.by_size and self.is_step


@dataclass(frozen=True, eq=False)
class Regions:
    """An eye's age-corrected values in each region of its field or disc, at each visit."""

    timeline: Timeline
    values: Floats  # Visits by regions. Lower is worse.
    large: Floats  # The smallest fall that is a large loss.
    sd: Floats  # Each region's noise.
    overlap: Bools
    across: float = 1.0  # After a change of device, a large loss must be this many times bigger.
    alone: float = 0.0  # A fall of this many times `large` counts without a statistical test.

    def until(self, count: int) -> "Regions":
        early = self.timeline.part(slice(count))
        return replace(self, timeline=early, values=self.values[:count], large=self.large[:count])

    def large_drop(self) -> Change | None:
        """Finds the latest large, lasting fall in value from one visit to the next."""
        count = len(self.values)
        limits = self._limits(np.arange(count - 1), np.arange(1, count))
        sudden = -np.diff(self.values, axis=0) >= limits
        for start in np.flatnonzero(sudden.any(axis=1))[::-1] + 1:
            limit, after = limits[start - 1], self.values[start:]
            before = np.median(self.values[max(start - 3, 0) : start], axis=0)
            least = self._limits(np.array([start - 1]), np.array([-1]))[0] / 2
            size = before - after.mean(axis=0)
            lasts = (before - after[-1] >= least) & (size >= _STILL_LARGE * limit)
            if (found := sudden[start - 1] & lasts & (before - after[0] >= limit)).any():
                region = int(np.where(found, size / self.sd, -np.inf).argmax())
                # The larger it is, the fewer visits it takes to confirm it.
                times = float((size / limit)[found].max())
                is_sure = times >= _SURE.get(len(after), _STILL_LARGE)
                return Change(region, int(start), True, True, is_sure, times >= self.alone)
        return None

    def is_seen_once(self, change: Change) -> bool:
        """True if the loss is sudden and no comparable later visit exists to confirm it."""
        ends = [len(self.values)]
        if self.timeline.offset_sd == UNRELATED and not change.is_large_drop:
            ends += self.timeline.switches
        return change.is_step and change.start + 1 in ends

    def large_overall_fall(self) -> Change | None:
        """Finds a large fall from the first visit to the last, over the whole field or disc."""
        limit = self._limits(np.array([0]), np.array([-1]))[0, 0]
        is_far = self.values[0, 0] - self.values[-1, 0] >= limit
        return Change(0, 0, is_step=False, by_size=True) if is_far else None

    def stays_far_down(self) -> bool:
        """True if a region is far worse at each of the last two visits than at the first two."""
        if len(self.values) < 4:
            return False
        falls = self.values[:2].mean(axis=0) - self.values[-2:]
        return bool((falls >= self._limits(np.array([0, 0]), np.array([-2, -1]))).all(axis=0).any())

    def losses(self, gross: Change | None) -> Iterator[Change]:
        """Yields each loss: its region, its first visit, and whether it was sudden or gradual.

        The clearest loss comes first, unless the caller has already found a large one (`gross`).
        """
        taken = np.zeros(len(self.sd), dtype=bool)
        if gross:
            yield gross
            taken |= self.overlap[gross.region]
        if not self.timeline.freedom:
            return
        courses, changes = self.timeline.courses(step_share=0.1), self.timeline.changes(self.values)
        z = -courses.shapes @ changes / self.sd
        # A course is chosen by the region's own scatter about it, so that noise makes no steps.
        left = ((changes / self.sd) ** 2).sum(axis=0) - z * np.abs(z) + 2 * PRIOR_VISITS
        freedom = self.timeline.freedom + PRIOR_VISITS
        fit = np.log(courses.weights)[:, None] - freedom / 2 * np.log(left)
        for _ in range(_MOST_LOSSES - bool(gross)):
            region = np.where(taken, -np.inf, z.max(axis=0)).argmax()
            is_fall = z[:, region] >= min(0, z[:, region].max())
            course = np.where(is_fall, fit[:, region], -np.inf).argmax()
            if taken[region] or (taken.any() and z[course, region] < _ANOTHER_LOSS_Z):
                return
            yield Change(int(region), int(courses.starts[course]), bool(courses.is_step[course]))
            taken |= self.overlap[region]

    def _limits(self, earlier: Ints, later: Ints) -> Floats:
        setups = self.timeline.setups
        apart = (setups[earlier] != setups[later]) & (self.timeline.offset_sd == UNRELATED)
        return np.asarray(self.large[earlier] * np.where(apart, self.across, 1)[:, None])
