"""Finds clusters of depressed points in a visual field, on any test grid."""

from functools import lru_cache

import numpy as np

from app.domain.arrays import Bools, Floats
from app.domain.visual_field import Place


def has_cluster(places: tuple[Place, ...], level: Floats) -> bool:
    """Tests a field for three adjacent points at p < 5%, one of them at p < 1%.

    Like nerve fibres, a cluster does not cross the horizontal midline.
    """
    if (low := level <= 0.05).sum() < 3:
        return False
    adjacent = _neighbours(places)[1][low][:, low]
    within_two_steps = adjacent[level[low] <= 0.01].astype(float) @ adjacent > 0
    return bool((within_two_steps.sum(axis=1) >= 3).any())


def has_pair(places: tuple[Place, ...], is_lost: Bools) -> bool:
    """Tests a field for two adjacent lost points, even if the horizontal midline divides them."""
    return bool(_neighbours(places)[0][is_lost][:, is_lost].sum() > is_lost.sum())


@lru_cache(maxsize=32)
def _neighbours(places: tuple[Place, ...]) -> tuple[Bools, Bools]:
    """Two matrices that say which of a field's points are neighbours, diagonal ones included.

    In the second matrix, points on opposite sides of the horizontal midline are not neighbours.
    """
    xy = np.array(places)
    apart = np.linalg.norm(xy[:, None] - xy, axis=2)
    nearest = np.sort(apart, axis=1)[:, 1]
    step = np.maximum(nearest, np.median(nearest))
    near = apart <= 1.45 * np.maximum.outer(step, step)
    return near, near & (np.outer(xy[:, 1], xy[:, 1]) >= 0)
