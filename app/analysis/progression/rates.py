"""Trends in single features, and in subtype."""

from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
from scipy.special import stdtrit

from app.domain.arrays import Floats
from app.domain.history import Pattern, Rate

Measured = Mapping[str, float | None]


def rates(years: Floats, visits: Sequence[Sequence[Measured]]) -> dict[str, Rate]:
    """Least-squares slopes of each visit's mean, for the features that three visits have."""
    found = {}
    for name in visits[0][0]:
        values = [[v for scan in visit if (v := scan[name]) is not None] for visit in visits]
        if sum(measured := [bool(each) for each in values]) >= 3:
            means = np.array([sum(each) / len(each) for each in values if each])
            found[name] = _rate(years[measured], means)
    return found


def _rate(years: Floats, values: Floats) -> Rate:
    times, freedom = years - years.mean(), len(years) - 2
    slope = times @ values / (times @ times)
    residual = values - values.mean() - slope * times
    margin = stdtrit(freedom, 0.975) * np.sqrt(residual @ residual / freedom / (times @ times))
    return Rate(*(float(f"{v:.4g}") for v in (slope, slope - margin, slope + margin)))


def pattern_of(path: Sequence[int]) -> Pattern:
    """Subtypes are numbered by damage. A move counts if it never returns to where it began."""
    stops = [subtype for subtype, _ in groupby(path)]
    if len(stops) == 1:
        return Pattern.STABLE
    if min(stops[1:]) > stops[0] and stops[-1] == max(stops):
        return Pattern.ADVANCING
    if max(stops[1:]) < stops[0] and stops[-1] == min(stops):
        return Pattern.RECEDING
    return Pattern.FLUCTUATING
