"""A test for a downward trend in any of many measures, by reordering whole visits.

It is in the manner of Patterson et al. (IOVS 2005;46:1659): no normative data are needed. Their
statistic is the largest cluster; ours pools overlapping measures softly.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import permutations
from math import factorial

import numpy as np

from app.domain.arrays import Floats, Ints

MIN_VISITS = 4
ALPHA = 0.05
RECENT_YEARS = 5.0

_ORDERINGS = 2000
_SOFTNESS = 2.5


@dataclass(frozen=True, eq=False)
class Trend:
    """`scores` rise with loss from visit `start` on. Those above `threshold` are significant."""

    p_value: float
    start: int
    scores: Floats
    threshold: float


@dataclass(frozen=True, eq=False)
class Measures:
    """`values` has a row a visit. Each column has a typical noise of 1, and a prior weight.

    `sectors` gives each column's share in each sector of the disc. `overlapping` columns are rival
    views of one loss, so the strongest prevail; the others' evidence adds up.
    """

    years: Floats
    values: Floats
    weights: Floats
    sectors: Floats
    overlapping: bool

    def visits(self, which: slice) -> "Measures":
        return replace(self, years=self.years[which], values=self.values[which])

    @property
    def recent_start(self) -> int:
        """The first visit of the last five years, or 0 if they hold too few."""
        start = int(np.searchsorted(self.years, self.years[-1] - RECENT_YEARS - 0.01))
        return start if len(self.years) - start >= MIN_VISITS else 0

    def scores(self, orders: Ints) -> dict[int, Floats]:
        """By first visit: the last five years are searched as well as the whole series."""
        return {start: self._scores(orders, start) for start in sorted({0, self.recent_start})}

    def evidence(self, scores: dict[int, Floats]) -> Floats:
        """One figure an ordering."""
        if not self.overlapping:
            sums = (np.logaddexp(0, z - 0.5) @ self.weights for z in scores.values())
            return np.asarray(np.max([standardised(each) for each in sums], axis=0))
        top = np.max([z.max(axis=1) for z in scores.values()], axis=0)[:, None]
        pooled = sum(
            np.exp(_SOFTNESS * (z - top).clip(-20)) @ self.weights for z in scores.values()
        )
        return standardised(_SOFTNESS * top[:, 0] + np.log(pooled))

    def _scores(self, orders: Ints, start: int) -> Floats:
        """Moderated t statistics of loss: a row an ordering, a column a measure."""
        times = self.years[start:] - self.years[start:].mean()
        n, visits = len(times), orders[:, start:]
        contrast, present = np.zeros((2, *orders.shape))
        np.put_along_axis(contrast, visits, times / np.linalg.norm(times), axis=1)
        np.put_along_axis(present, visits, 1.0, axis=1)
        slope = contrast @ self.values
        if start == 0:
            present = present[:1]
        scatter = present @ self.values**2 - (present @ self.values) ** 2 / n
        # So many visits' worth of trust goes to the noise that similar measures show.
        prior = 40 if self.overlapping else 6
        return np.asarray(-slope / np.sqrt((prior + scatter - slope**2) / (prior + n - 2)))


def trend(measures: Measures) -> Trend:
    scores = measures.scores(orderings(len(measures.years)))
    largest = np.max([each.max(axis=1) for each in scores.values()], axis=0)
    best = max(scores, key=lambda start: scores[start][0].max())
    threshold = float(np.sort(largest)[::-1][int(ALPHA * len(largest))])
    return Trend(p_of(measures.evidence(scores)), best, scores[best][0], threshold)


def p_of(evidence: Floats) -> float:
    """Row 0 is the true order, and counts, so that p is never 0."""
    return float((evidence >= evidence[0] - 1e-9).mean())


def standardised(values: Floats) -> Floats:
    return np.asarray((values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-3))


@lru_cache(maxsize=64)
def orderings(n: int) -> Ints:
    """All of them if they are few, or else a fixed sample, so that every run agrees."""
    if factorial(n) <= _ORDERINGS:
        return np.array(list(permutations(range(n))))
    drawn = np.random.default_rng(n).permuted(np.tile(np.arange(n), (_ORDERINGS, 1)), axis=1)
    drawn[0] = np.arange(n)
    return drawn
