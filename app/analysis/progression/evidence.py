"""Evidence of loss, as a Bayes factor: how much likelier the visits are with a loss than without.

A loss has a shape in space and a course in time. Its size is unknown, and so is the level of the
eye's noise, which gives the heavy tails of Student's t. Factors are averaged over shapes and
courses, so that looking in many places is paid for.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from app.domain.arrays import Floats

_SIGNAL_SHARE = 0.9
"""A loss's share of the variance along its shape and course. A typical one is 3 times the noise."""

_LARGEST_LOG = 200.0

Z_FOR_80_PERCENT = 0.84
"""How far beyond its limit, in SDs, a loss must lie to be found four times in five."""


@dataclass(frozen=True, eq=False)
class Look:
    """What a series shows at one of its visits.

    `trend_z` is the evidence of a steady loss as a standard normal score, and `sector_z` the same
    for each sector of the disc. They are what other kinds of exam can add to. A p-value of
    `confirms_from` confirms a loss that the visit before has shown. One within `hints_from` times
    the limit for a loss cannot reassure.
    """

    p_value: float
    trend_z: float
    sector_z: Floats
    confirms_from: float = 0.0012
    hints_from: int = 1

    def among(self, kinds: int) -> "Look":
        """The look of a structural series, in an eye with so many kinds of exam."""
        return replace(self, p_value=min(self.p_value * kinds, 1), hints_from=kinds)


def log_factors(cosines: Floats, freedom: float) -> Floats:
    """The log Bayes factor of each loss, from its cosine with the visits' changes.

    The changes have `freedom` degrees of freedom, which include those of the prior on the noise.
    """
    rest = 1 - _SIGNAL_SHARE * cosines**2
    either_way = 0.5 * np.log(1 - _SIGNAL_SHARE) - freedom / 2 * np.log(rest)
    is_loss = log_ndtr(cosines * np.sqrt(_SIGNAL_SHARE * freedom / rest))
    return np.asarray(either_way + is_loss + np.log(2))


def factors(logs: Floats) -> Floats:
    """Bayes factors from their logs, capped far beyond any doubt so that sums stay finite."""
    return np.asarray(np.exp(np.minimum(logs, _LARGEST_LOG)))


def p_value_of(factor: float, needed: float, visits: int) -> float:
    """A cautious p-value, which is 0.05 at the `needed` factor.

    A long series has been asked more often, so it needs more. Above that factor, p falls in
    proportion to the evidence. Below it, p follows the spread of stable eyes' factors.
    """
    share = max(factor / (needed * max(1, visits / 6) ** 0.7), 1e-9)
    return max(1 / (1 + 19 * share), float(ndtr(ndtri(0.05) - 1.2 * np.log(share))))
