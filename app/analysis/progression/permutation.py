"""Evidence from the order of the visits alone, which needs no model of how values move together."""

from functools import lru_cache
from itertools import permutations
from math import factorial

import numpy as np

from app.domain.arrays import Floats, Ints


def scattered_loss(changes: Floats, trend: Floats, chance: float, groups: Floats) -> Floats:
    """How far single columns fall steadily, as a standard score among reorderings of the visits.

    `changes` has a row a visit and a noise of about 1. `chance` is a column's prior chance of
    falling. There is a score for each column of `groups`, which weighs the columns of `changes`.
    """
    z = -(trend / np.linalg.norm(trend))[orderings(len(trend), 120)] @ changes
    evidence = np.log1p(chance * np.expm1(np.minimum(1.5 * z - 1.125, 30))) @ groups
    return np.asarray((evidence[0] - evidence.mean(axis=0)) / evidence.std(axis=0).clip(1e-3))


@lru_cache(maxsize=64)
def orderings(visits: int, most: int) -> Ints:
    """Permutations of the visits, the true order first: all if they are few, or a fixed sample."""
    if factorial(visits) <= most:
        return np.array(list(permutations(range(visits))))
    drawn = np.random.default_rng(visits).permuted(np.tile(np.arange(visits), (most, 1)), axis=1)
    drawn[0] = np.arange(visits)
    return drawn
