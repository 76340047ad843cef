"""A test for a downward trend in any of many measures, by reordering whole visits.

It is in the manner of Patterson et al. (IOVS 2005;46:1659): no normative data are needed. Their
statistic is the largest cluster; ours is a soft maximum, which pools overlapping measures.
"""

from dataclasses import dataclass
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
_PRIOR_VISITS = 40
"""How many visits' worth of trust goes to the noise that similar measures show."""


@dataclass(frozen=True, eq=False)
class Trend:
    """`scores` rise with loss from visit `start` on. Those above `threshold` are significant."""

    p_value: float
    start: int
    scores: Floats
    threshold: float


def trend(years: Floats, measures: Floats, weights: Floats) -> Trend:
    """`measures` has a row a visit. Each column has a typical noise of 1, and a prior weight.

    The last five years are searched as well as the whole series, within one test.
    """
    orderings = _orderings(len(years))
    starts = sorted({0, recent_start(years)})
    scores = [_scores(years, measures, orderings, start) for start in starts]
    largest = np.max([each.max(axis=1) for each in scores], axis=0)
    pooled = sum(np.exp(_SOFTNESS * (z - largest[:, None]).clip(-20)) @ weights for z in scores)
    evidence = _SOFTNESS * largest + np.log(pooled)
    best = int(np.argmax([each[0].max() for each in scores]))
    return Trend(
        # Row 0 is the true order, and counts, so that p is never 0.
        p_value=float((evidence >= evidence[0] - 1e-9).mean()),
        start=starts[best],
        scores=scores[best][0],
        threshold=float(np.sort(largest)[::-1][int(ALPHA * len(largest))]),
    )


def recent_start(years: Floats) -> int:
    """The first visit of the last five years, or 0 if they hold too few."""
    start = int(np.searchsorted(years, years[-1] - RECENT_YEARS - 0.01))
    return start if len(years) - start >= MIN_VISITS else 0


def _scores(years: Floats, measures: Floats, orderings: Ints, start: int) -> Floats:
    """Moderated t statistics of loss: a row an ordering, a column a measure."""
    times = years[start:] - years[start:].mean()
    n, visits = len(times), orderings[:, start:]
    contrast, present = np.zeros((2, *orderings.shape))
    np.put_along_axis(contrast, visits, times / np.linalg.norm(times), axis=1)
    np.put_along_axis(present, visits, 1.0, axis=1)
    slope = contrast @ measures
    if start == 0:
        present = present[:1]
    scatter = present @ measures**2 - (present @ measures) ** 2 / n
    variance = (_PRIOR_VISITS + scatter - slope**2) / (_PRIOR_VISITS + n - 2)
    return np.asarray(-slope / np.sqrt(variance))


@lru_cache(maxsize=64)
def _orderings(n: int) -> Ints:
    """All of them if they are few, or else a fixed sample, so that every run agrees."""
    if factorial(n) <= _ORDERINGS:
        return np.array(list(permutations(range(n))))
    drawn = np.random.default_rng(n).permuted(np.tile(np.arange(n), (_ORDERINGS, 1)), axis=1)
    drawn[0] = np.arange(n)
    return drawn
