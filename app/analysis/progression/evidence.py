"""Statistical evidence of loss in a series of visits: Bayes factors and permutation scores.

Each candidate loss is a region of the eye and a time course, such as steady or sudden. The loss's
size and the eye's noise are unknown, so the likelihood is Student's t. Averaging the candidates'
Bayes factors corrects for multiple testing.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import permutations
from math import factorial

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from app.domain.arrays import Floats, Ints

_SIGNAL_SHARE = 0.9
"""The prior assumes that a real loss explains this fraction of the variation between visits."""

_LARGEST_LOG = 200.0  # Far beyond any doubt, and keeps sums of factors finite.


@dataclass(frozen=True, eq=False)
class LossTest:
    """The result of testing a series of visits for loss."""

    p_value: float
    trend_z: float  # The z-score of a steady loss in the whole eye.
    sector_z: Floats  # The same for each disc sector.
    confirms_from: float = 0.0012  # A p-value under this confirms the previous visit's loss.
    hints_from: int = 1  # The series is never called stable if p is under 0.05 times this.

    def among(self, kinds: int) -> "LossTest":
        """Applies a Bonferroni correction for testing several kinds of exam in the same eye."""
        return replace(self, p_value=min(self.p_value * kinds, 1), hints_from=kinds)


def bayes_factors(cosines: Floats, freedom: float) -> Floats:
    """The Bayes factor in favour of each candidate pattern of loss, against no change.

    `cosines` holds each pattern's correlation with the measured change. `freedom` is the degrees of
    freedom of the noise estimate.
    """
    rest = 1 - _SIGNAL_SHARE * cosines**2
    either_way = 0.5 * np.log(1 - _SIGNAL_SHARE) - freedom / 2 * np.log(rest)
    is_loss = log_ndtr(cosines * np.sqrt(_SIGNAL_SHARE * freedom / rest))
    return np.asarray(np.exp(np.minimum(either_way + is_loss + np.log(2), _LARGEST_LOG)))


def p_value_of(factor: float, needed: float, visits: int) -> float:
    """Converts a Bayes factor for loss to a cautious p-value. The factor `needed` gives 0.05.

    A series is tested again at every visit, so a long series needs a larger factor. The curve for
    large p-values was fitted to stable eyes.
    """
    share = max(factor / (needed * max(1, visits / 6) ** 0.7), 1e-9)
    return max(1 / (1 + 19 * share), float(ndtr(ndtri(0.05) - 1.2 * np.log(share))))


def scattered_loss(changes: Floats, trend: Floats, chance: float, groups: Floats) -> Floats:
    """Tests by permutation for steady loss in parts of a field or disc, and returns z-scores.

    `changes` has a row for each visit and a column for each location, in SDs of noise. `chance` is
    the prior probability that a location worsens. `groups` weights the locations of each region to
    test.
    """
    z = -(trend / np.linalg.norm(trend))[orderings(len(trend), 120)] @ changes
    evidence = np.log1p(chance * np.expm1(np.minimum(1.5 * z - 1.125, 30))) @ groups
    return np.asarray((evidence[0] - evidence.mean(axis=0)) / evidence.std(axis=0).clip(1e-3))


@lru_cache(maxsize=64)
def orderings(visits: int, most: int) -> Ints:
    """The orders of the visits for a permutation test, starting with the true order.

    If there are too many possible orders, a fixed sample is used.
    """
    if factorial(visits) <= most:
        return np.array(list(permutations(range(visits))))
    drawn = np.random.default_rng(visits).permuted(np.tile(np.arange(visits), (most, 1)), axis=1)
    drawn[0] = np.arange(visits)
    return drawn
