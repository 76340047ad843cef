"""Depressed points that lie together, on any grid."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from app.domain.arrays import Bools, Floats


def has_cluster(xy: Floats, level: Floats) -> bool:
    """Whether three adjacent points are at p < 5%, one of them at p < 1%.

    Like nerve fibres, a cluster does not cross the horizontal.
    """
    low, adjacent = level <= 0.05, _neighbours(xy) & (np.outer(xy[:, 1], xy[:, 1]) >= 0)
    _, group = connected_components(adjacent[np.ix_(low, low)], directed=False)
    return bool((np.bincount(group)[group[level[low] <= 0.01]] >= 3).any())


def has_pair(xy: Floats, is_lost: Bools) -> bool:
    """Whether two lost points are neighbours, across the horizontal too."""
    return bool(np.triu(_neighbours(xy)[np.ix_(is_lost, is_lost)], 1).any())


def _neighbours(xy: Floats) -> Bools:
    """Which points lie within a diagonal step. Added points do not shorten the grid's step."""
    apart = np.linalg.norm(xy[:, None] - xy, axis=2)
    nearest = np.sort(apart, axis=1)[:, 1]
    step = np.maximum(nearest, np.median(nearest))
    return np.asarray(apart <= 1.45 * np.maximum.outer(step, step))
