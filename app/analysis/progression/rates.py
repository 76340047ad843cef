"""Rates of change by linear regression, with their confidence intervals."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from app.analysis.progression.timeline import Timeline
from app.domain.arrays import Floats
from app.domain.history import Rate

PRIOR_VISITS = 3
"""An eye's own noise estimate is pulled towards the typical noise, as if by this many visits."""

Z_FOR_80_PERCENT = 0.84
"""The z-score for 80% power, used to work out the smallest loss that a series could detect."""


@dataclass(frozen=True)
class Line:
    """A least-squares slope, its standard error, and the scatter of the visits about it."""

    per_year: float
    error: float
    scatter: float
    freedom: int

    def margin(self, level: float = 0.975) -> float:
        return float(stdtrit(self.freedom, level)) * self.error

    def rate(self, ageing: float | None = None) -> Rate:
        ends = self.per_year + np.array([0, -1, 1]) * self.margin()
        per_year, low, high = map(rounded, ends)
        return Rate(per_year, low, high, ageing, None if ageing is None else bool(high < ageing))


def line(timeline: Timeline, values: Floats, typical_sd: float | None = None) -> Line:
    """Fits a line to values over time. With `typical_sd`, even two visits give an interval."""
    times, changes = timeline.trend, timeline.changes(values)
    spread = max(float(times @ times), 1e-12)
    slope = float(times @ changes) / spread
    prior = PRIOR_VISITS if typical_sd else 0
    squares = float(((changes - slope * times) ** 2).sum()) + prior * (typical_sd or 0) ** 2
    freedom = max(timeline.freedom - 1, 0) + prior
    scatter = (squares / freedom) ** 0.5
    return Line(slope, scatter / spread**0.5, scatter, freedom)


def rounded(value: float, digits: int = 4) -> float:
    return float(f"{value:.{digits}g}")
