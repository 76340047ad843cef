"""Test-retest noise: how much each measurement varies between visits in a stable eye."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from app.analysis.progression.readings.measures import Measure
from app.domain.arrays import Floats

_SHARED = 0.3
"""The correlation between the noise of any two points or sectors in the same exam."""


@dataclass(frozen=True, eq=False)
class Noise:
    """How much a measurement varies between visits in a stable eye."""

    levels: Floats  # The measured values at which `sd` and `worse_from` are given.
    sd: Floats  # The SD of one point or sector.
    whole_sd: float  # The SD of an exam's mean.
    worse_from: Floats  # The fall from a two-exam baseline that 5% of stable points exceed.

    def sd_at(self, values: Floats) -> Floats:
        return np.asarray(np.interp(values, self.levels, self.sd))

    def of_mean(self, weights: Floats, values: Floats) -> Floats:
        each = weights * self.sd_at(values)
        return np.asarray(np.sqrt((1 - _SHARED) * (each**2).sum(-1) + _SHARED * each.sum(-1) ** 2))


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """The fitted test-retest noise of each measured quantity, by the quantity's name."""

    measures: dict[str, Noise]
    kind: Literal["noise"] = "noise"

    def of(self, measure: Measure) -> Noise:
        return self.measures.get(measure.name) or assumed(measure)


@cache
def assumed(measure: Measure) -> Noise:
    levels, sd = np.array(list(measure.sd_by_level.items()), dtype=float).T.copy()
    return Noise(levels, sd, measure.whole_sd, worse_from=1.645 * 1.5**0.5 * sd)
