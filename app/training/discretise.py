"""Supervised discretisation by minimum description length (Fayyad and Irani, 1993)."""

import numpy as np
from scipy.special import xlogy

from app.domain.arrays import Bools, Floats


def mdlp_cuts(values: Floats, positive: Bools) -> Floats:
    """Rising cut points. A feature that says nothing of the class gets none."""
    order = np.argsort(values, kind="stable")
    return np.array(_split(values[order], positive[order]))


def _split(values: Floats, positive: Bools) -> list[float]:
    n = len(values)
    left_sizes = np.flatnonzero(np.diff(values) > 0) + 1
    if not left_sizes.size:
        return []
    left_positives = np.cumsum(positive)[left_sizes - 1]
    left = _entropy(left_positives / left_sizes)
    right = _entropy((positive.sum() - left_positives) / (n - left_sizes))
    remaining = (left_sizes * left + (n - left_sizes) * right) / n
    best = int(remaining.argmin())
    at, whole = left_sizes[best], _entropy(np.array([positive.mean()]))[0]
    k, k_left, k_right = (len(np.unique(part)) for part in (positive, positive[:at], positive[at:]))
    cost = np.log2(3**k - 2) - (k * whole - k_left * left[best] - k_right * right[best])
    if whole - remaining[best] <= (np.log2(n - 1) + cost) / n:
        return []
    cut = float(values[at - 1] + values[at]) / 2
    return [*_split(values[:at], positive[:at]), cut, *_split(values[at:], positive[at:])]


def _entropy(share: Floats) -> Floats:
    return np.asarray(-(xlogy(share, share) + xlogy(1 - share, 1 - share)) / np.log(2))
