"""Trends in single features, and in subtype."""

from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
from scipy.special import stdtrit

from app.domain.arrays import Floats
from app.domain.exam import Kind
from app.domain.history import Pattern, Projection, Rate

Measured = Mapping[str, float | None]

_AHEAD_YEARS, _LEAST_VISITS, _LEAST_YEARS = 5.0, 6, 2.0
_WIDEST_MARGIN = {Kind.VISUAL_FIELD: 6.0, Kind.OCT: 15.0}
_FLOORS = {"md_db": -32.0, "sensitivity_db": -2.0, "rnfl_g_um": 40.0}


def rates(years: Floats, visits: Sequence[Sequence[Measured]]) -> dict[str, Rate]:
    """Least-squares slopes of each visit's mean, for the features that three visits have."""
    found = {}
    for name in visits[0][0]:
        values = [[v for scan in visit if (v := scan[name]) is not None] for visit in visits]
        if sum(measured := [bool(each) for each in values]) >= 3:
            means = np.array([sum(each) / len(each) for each in values if each])
            found[name] = rate(years[measured], means)
    return found


def rate(years: Floats, values: Floats, ageing: float | None = None) -> Rate:
    slope, scatter = _line(years, values)
    margin = scatter / np.linalg.norm(years - years.mean())
    per_year, low, high = (float(f"{v:.4g}") for v in (slope, slope - margin, slope + margin))
    beyond = None if ageing is None else bool(slope + margin < ageing)
    return Rate(per_year, low, high, ageing, beyond)


def projection(years: Floats, values: Floats, kind: Kind, name: str) -> Projection | None:
    """From the last five years if they hold enough visits. None if it would say too little."""
    recent = years >= years[-1] - _AHEAD_YEARS - 0.01
    if recent.sum() >= _LEAST_VISITS and np.ptp(years[recent]) >= 4:
        years, values = years[recent], values[recent]
    if len(years) < _LEAST_VISITS or np.ptp(years) < _LEAST_YEARS:
        return None
    (slope, scatter), times = _line(years, values), years - years.mean()
    ahead = times[-1] + _AHEAD_YEARS
    margin = scatter * np.sqrt(1 + 1 / len(times) + ahead**2 / (times @ times))
    if margin > _WIDEST_MARGIN[kind]:
        return None
    ends = values.mean() + slope * ahead + np.array([0, -margin, margin])
    floor = min(_FLOORS[name], values.min())
    value, low, high = np.maximum(ends, floor).round(1).tolist()
    return Projection(value, low, high, round(float(np.ptp(years)), 1), round(slope, 2))


def _line(years: Floats, values: Floats) -> tuple[float, float]:
    """The slope, and the residual SD times Student's 97.5% point."""
    times, freedom = years - years.mean(), len(years) - 2
    slope = times @ values / (times @ times)
    residual = values - values.mean() - slope * times
    return float(slope), float(stdtrit(freedom, 0.975) * np.sqrt(residual @ residual / freedom))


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
