"""Regression at each point of a field, and PoPLR (O'Leary, Chauhan and Artes, IOVS 2012)."""

import numpy as np
from scipy.special import stdtr

from app.analysis.progression.permutation import orderings
from app.domain.arrays import Floats, Ints

_Z_STEP, _SUREST = 0.005, 1 - 5e-7
_FISHER_Z = np.arange(-1600, 1601) * _Z_STEP


def pointwise(years: Floats, db: Floats) -> tuple[Floats, Floats]:
    """Each point's slope in dB a year, and its one-sided p-value of loss."""
    times = years - years.mean()
    correlations = _correlations(years, db, np.arange(len(years))[None])[0]
    return times @ db / (times @ times), _p_values(correlations, len(years))


def poplr(years: Floats, db: Floats) -> tuple[float, float]:
    """PoPLR's statistic, -sum(ln p) over points, and its p-value. It makes no ageing allowance."""
    correlations = _correlations(years, db, orderings(len(years), 2000))
    # Student's t is slow, so the orderings read it from a fine table.
    table = -np.log(_p_values(np.tanh(_FISHER_Z), len(years)).clip(1e-300))
    steps = (np.arctanh(correlations.clip(-_SUREST, _SUREST)) - _FISHER_Z[0]) / _Z_STEP
    below = steps.astype(int)
    statistics = (table[below] + (steps - below) * np.diff(table)[below]).sum(axis=1)
    statistic = -np.log(_p_values(correlations[0], len(years))).sum()
    return float(statistic), float((statistics >= statistics[0] - 1e-9).mean())


def _correlations(years: Floats, db: Floats, orders: Ints) -> Floats:
    times, centred = years - years.mean(), db - db.mean(axis=0)
    contrast = np.zeros(orders.shape)
    np.put_along_axis(contrast, orders, times / np.linalg.norm(times), axis=1)
    return np.asarray(contrast @ (centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9)))


def _p_values(r: Floats, visits: int) -> Floats:
    freedom = visits - 2
    return np.asarray(stdtr(freedom, r * np.sqrt(freedom / np.maximum(1 - r * r, 1e-6))))
