"""How much each measure varies between visits when nothing has changed."""

from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import product
from typing import Literal

import numpy as np

from app.analysis.progression.readings.layouts import Layout
from app.analysis.progression.readings.measures import FIELD, Measure
from app.domain.arrays import Floats

_FIELD_PATTERNS = np.array(list(product((0.1, 0.3, 0.8, 2, 6), (5, 8, 12), (0.03, 0.2, 1.5))))
_RING_PATTERNS = np.array(list(product((0, 0.7), (8,), (0, 0.15, 0.5, 2, 8))))
_RING_WEIGHTS = np.outer((0.6, 0.4), (0.3, 0.3, 0.22, 0.13, 0.05)).ravel()


@dataclass(frozen=True, eq=False)
class Noise:
    """A measure's noise. A value has the SD `sd` at each of `levels`, and their mean `whole_sd`.

    Eyes differ in how their errors move together, so there are several `patterns`, a row each:
    the variance shared with neighbours, how far that reaches, and the variance shared by the whole
    visit. Both are beside a value's own variance of 1. Each has its `weights` among eyes, and its
    typical variance in `scales`, which counts for `scale_freedom` observations of the eye's own.

    `worse_from` is the fall from two baselines, at each level, that one value in twenty shows.
    """

    levels: Floats
    sd: Floats
    whole_sd: float
    patterns: Floats
    weights: Floats
    scales: Floats
    scale_freedom: float
    worse_from: Floats

    def sd_at(self, values: Floats) -> Floats:
        return np.asarray(np.interp(values, self.levels, self.sd))

    def of_mean(self, layout: Layout, weights: Floats, values: Floats) -> Floats:
        """The typical SD of each weighted mean of the columns, where they have these values."""
        spread = (weights * self.sd_at(values)) @ (layout.cells > 0).T
        typical = correlations(self, layout).typical
        return np.asarray(np.sqrt(((spread @ typical) * spread).sum(axis=-1)))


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
    patterns = _FIELD_PATTERNS if measure is FIELD else _RING_PATTERNS
    weights = np.full(len(patterns), 1 / len(patterns)) if measure is FIELD else _RING_WEIGHTS
    return Noise(
        levels, sd, measure.whole_sd, patterns, weights, scales=np.ones(len(patterns)),
        scale_freedom=10 if measure is FIELD else 5, worse_from=1.645 * 1.5**0.5 * sd,
    )  # fmt: skip


@dataclass(frozen=True, eq=False)
class Correlations:
    """Noise correlations between cells. `inverses` and `log_determinants` are by pattern."""

    inverses: Floats
    log_determinants: Floats
    typical: Floats


@lru_cache(maxsize=32)
def correlations(noise: Noise, layout: Layout) -> Correlations:
    near, reach, shared = noise.patterns.T[..., None, None]
    each = np.eye(len(layout.apart)) + near * np.exp(-0.5 * (layout.apart / reach) ** 2) + shared
    each /= 1 + near + shared
    typical = np.tensordot(noise.weights, each, axes=1)
    return Correlations(np.linalg.inv(each), np.linalg.slogdet(each)[1], typical)


def standardised(
    changes: Floats, level: Floats, noise: Noise, is_field: bool
) -> tuple[Floats, Floats]:
    """A series' changes in units of their typical noise, and that noise.

    A point's noise also rises with the damage elsewhere in its field.
    """
    sd = noise.sd_at(0.7 * level + 0.3 * level.mean() if is_field else level)
    return changes / sd, sd


def tamed(changes: Floats, freedom: int) -> Floats:
    """The changes with outliers shrunk. One point of a field often jumps far, and means little."""
    scale = 0.7 * max(float(np.sqrt(np.median((changes**2).sum(axis=0)) / freedom)), 0.3)
    return np.asarray(scale * np.arcsinh(changes / scale))


def log_fits(noise: Noise, layout: Layout, changes: Floats, freedom: int) -> tuple[Floats, Floats]:
    """How well each pattern explains the changes as noise, and their sum of squares under it."""
    found, prior = correlations(noise, layout), noise.scale_freedom
    squares = np.tensordot(found.inverses, changes.T @ changes) + prior * noise.scales
    fits = (
        np.log(noise.weights)
        + prior / 2 * np.log(noise.scales)
        - freedom / 2 * found.log_determinants
        - (prior + freedom * changes.shape[1]) / 2 * np.log(squares)
    )
    return fits - np.logaddexp.reduce(fits), squares
