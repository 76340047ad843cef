"""How much each measure varies between visits when nothing has changed."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from app.analysis.progression.readings.measures import Measure
from app.domain.arrays import Floats

_SHARED = 0.3
"""The share of a value's variance that its neighbours in the same test have too."""


@dataclass(frozen=True, eq=False)
class Noise:
    """A measure's noise. A value has the SD `sd` at each of `levels`, and their mean `whole_sd`.

    `worse_from` is the fall from two baselines, at each level, that one value in twenty shows.
    """

    levels: Floats
    sd: Floats
    whole_sd: float
    worse_from: Floats

    def sd_at(self, values: Floats) -> Floats:
        return np.asarray(np.interp(values, self.levels, self.sd))

    def of_mean(self, weights: Floats, values: Floats) -> Floats:
        """The typical SD of each weighted mean of the columns, where they have these values."""
        each = weights * self.sd_at(values)
        return np.asarray(np.sqrt((1 - _SHARED) * (each**2).sum(-1) + _SHARED * each.sum(-1) ** 2))


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """The noise of each measure, by its name."""

    measures: dict[str, Noise]
    kind: Literal["noise"] = "noise"

    def of(self, measure: Measure) -> Noise:
        return self.measures.get(measure.name) or assumed(measure)


@cache
def assumed(measure: Measure) -> Noise:
    levels, sd = np.array(list(measure.sd_by_level.items()), dtype=float).T.copy()
    return Noise(levels, sd, measure.whole_sd, worse_from=1.645 * 1.5**0.5 * sd)
