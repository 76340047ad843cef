"""From p-values at successive visits to a status."""

from app.analysis.progression.permutation import ALPHA, MIN_VISITS, trend
from app.domain.arrays import Floats
from app.domain.history import Progression

_CONFIRMATION = 0.042
"""Divided by the number of visits, so that testing for years stays under 5% in all.

It is the least that five visits, with their 120 orders, can reach.
"""


def status_of(years: Floats, measures: Floats, weights: Floats, p_now: float) -> Progression:
    """Likely once a possible change was confirmed at the next visit, while it still shows."""
    if p_now > ALPHA:
        return Progression.NO_CHANGE_DETECTED
    p_later = p_now
    for visits in range(len(years), MIN_VISITS, -1):
        p_before = trend(years[: visits - 1], measures[: visits - 1], weights).p_value
        if p_before <= ALPHA and p_later <= _CONFIRMATION / visits:
            return Progression.LIKELY
        p_later = p_before
    return Progression.POSSIBLE
