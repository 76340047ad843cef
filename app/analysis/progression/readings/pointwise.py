"""Regression at each point of a field, and PoPLR (O'Leary, Chauhan and Artes, IOVS 2012)."""

import numpy as np
from scipy.special import stdtr

from app.analysis.progression.permutation import orderings
from app.domain.arrays import Floats, Ints


def pointwise(years: Floats, db: Floats) -> tuple[Floats, Floats]:
    """Each point's slope in dB a year, and its one-sided p-value of loss."""
    times = years - years.mean()
    return times @ db / (times @ times), _p_values(years, db, np.arange(len(years))[None])[0]


def poplr(years: Floats, db: Floats) -> tuple[float, float]:
    """PoPLR's statistic, -sum(ln p) over points, and its p-value. It makes no ageing allowance."""
    statistic = -np.log(_p_values(years, db, orderings(len(years), 2000))).sum(axis=1)
    return float(statistic[0]), float((statistic >= statistic[0] - 1e-9).mean())


def _p_values(years: Floats, db: Floats, orders: Ints) -> Floats:
    times, centred, freedom = years - years.mean(), db - db.mean(axis=0), len(years) - 2
    contrast = np.zeros(orders.shape)
    np.put_along_axis(contrast, orders, times / np.linalg.norm(times), axis=1)
    r = contrast @ centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9)
    return np.asarray(stdtr(freedom, r * np.sqrt(freedom / np.maximum(1 - r * r, 1e-6))))
