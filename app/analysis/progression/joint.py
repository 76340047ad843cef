"""One permutation test over several series of an eye, and from its p-values to a status."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.analysis.progression.permutation import (
    ALPHA,
    MIN_VISITS,
    Measures,
    orderings,
    p_of,
    standardised,
)
from app.analysis.topography.morphology import SECTORS
from app.domain.arrays import Floats, Ints
from app.domain.history import Progression

PAIRED_YEARS = 92 / 365.25

_AGREEMENT_WEIGHT = 0.5
_CONFIRMATION = 0.042
"""Divided by the number of visits, so that testing for years stays under 5% in all.

It is the least that five visits, with their 120 orders, can reach.
"""


@dataclass(frozen=True)
class Conclusion:
    """In `agreeing_sectors`, structure and field each show loss."""

    status: Progression
    p_value: float
    agreeing_sectors: tuple[str, ...]


def conclude(structure: Sequence[Measures], function: Sequence[Measures] = ()) -> Conclusion:
    """Likely once a possible change was confirmed at the next visit, while it still shows."""
    series = [*structure, *function]
    occasions = _occasions(series)

    def look(count: int) -> tuple[float, tuple[str, ...]]:
        return _test(series, [each[each < count] for each in occasions], len(structure), count)

    total = max(int(each.max()) for each in occasions) + 1
    p_now, sectors = look(total)
    if p_now > ALPHA:
        return Conclusion(Progression.NO_CHANGE_DETECTED, p_now, ())
    p_later = p_now
    for count in range(total, MIN_VISITS, -1):
        p_before = look(count - 1)[0]
        if p_before <= ALPHA and p_later <= _CONFIRMATION / count:
            return Conclusion(Progression.LIKELY, p_now, sectors)
        p_later = p_before
    return Conclusion(Progression.POSSIBLE, p_now, sectors)


def _occasions(series: Sequence[Measures]) -> list[Ints]:
    """Each visit's occasion. One holds at most a visit of each series, all within three months."""
    numbers: list[list[int]] = [[] for _ in series]
    count, opened = -1, -np.inf
    for year, k in sorted((year, k) for k, each in enumerate(series) for year in each.years):
        if year - opened > PAIRED_YEARS or numbers[k][-1:] == [count]:
            count, opened = count + 1, year
        numbers[k].append(count)
    return [np.array(each) for each in numbers]


def _test(
    series: Sequence[Measures], occasions: Sequence[Ints], structural: int, count: int
) -> tuple[float, tuple[str, ...]]:
    """Occasions are reordered, so tests that share a bad day move together."""
    places = np.argsort(orderings(count), axis=1)
    evidence = np.zeros(len(places))
    by_sector: tuple[list[Floats], list[Floats]] = [], []
    for k, (each, own) in enumerate(zip(series, occasions, strict=True)):
        if len(own) >= MIN_VISITS:
            so_far = each.visits(slice(len(own)))
            scores = so_far.scores(np.argsort(places[:, own], axis=1))
            evidence += so_far.evidence(scores)
            pooled = sum(scores.values()) @ (each.sectors * each.weights[:, None])
            by_sector[k >= structural].append(standardised(pooled))
    if not all(by_sector):
        return p_of(evidence), ()
    disc, field = (standardised(np.sum(side, axis=0)) for side in by_sector)
    # It is convex, so loss in one sector of both counts for more than in two different ones.
    agreement = np.logaddexp(0, (disc + field) / np.sqrt(2) - 1).sum(axis=1)
    agreeing = tuple(s for s, z in zip(SECTORS, np.minimum(disc, field)[0], strict=True) if z > 1.5)
    return p_of(evidence + _AGREEMENT_WEIGHT * standardised(agreement)), agreeing
