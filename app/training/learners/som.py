"""Training a hexagonal self-organising map, in a rough and then a fine phase."""

from dataclasses import dataclass

import numpy as np
from minisom import MiniSom

from app.analysis.topography.hexagons import unit_distances
from app.domain.arrays import Floats, Ints


@dataclass(frozen=True)
class Plan:
    """A map's schedule. The radius falls through `radii` in the rough phase, then to 1 in the fine.

    `rates` are the two phases' first learning rates, for stepwise training; None means batch.
    """

    shape: tuple[int, int]
    radii: tuple[float, float]
    epochs: tuple[int, int]
    rates: tuple[float, float] | None = None
    linear_start: bool = True


# Abidi et al., M1 to M10. The paper gives M4 two final radii and M6 none; we read 2.5 as M4's and
# give M6 that of the other stepwise map of its size.
PLANS = (
    Plan((27, 11), (14, 3), (100, 1000)),
    Plan((21, 14), (11, 3), (100, 1000)),
    Plan((20, 15), (10, 2), (100, 1000)),
    Plan((20, 15), (10, 2.5), (10, 100), linear_start=False),
    Plan((20, 15), (10, 2), (100, 1000), rates=(0.5, 0.1)),
    Plan((20, 15), (10, 2), (100, 1000), rates=(0.5, 0.05)),
    Plan((27, 11), (14, 3), (10, 100)),
    Plan((27, 11), (14, 3), (10, 100), rates=(0.5, 0.05)),
    Plan((21, 14), (11, 3), (100, 2000)),
    Plan((21, 14), (11, 3), (100, 1000), linear_start=False),
)


def train_map(data: Floats, plan: Plan, seed: int) -> Floats:
    """Trains a map, and returns its codebook with the plan's rows and columns."""
    rng = np.random.default_rng(seed)
    rough, fine = plan.epochs
    radii = np.concatenate([np.linspace(*plan.radii, rough), np.linspace(plan.radii[1], 1, fine)])
    if plan.linear_start:
        codebook = linear_start(data, plan.shape)
    else:
        codebook = rng.uniform(data.min(axis=0), data.max(axis=0), (*plan.shape, data.shape[1]))
    if plan.rates is None:
        return batch(data, codebook, radii)
    first, second = plan.rates
    rates = [*np.linspace(first, second, rough), *np.linspace(second, 0, fine, endpoint=False)]
    return _stepwise(data, codebook, radii, np.array(rates), rng)


def linear_start(data: Floats, shape: tuple[int, int]) -> Floats:
    """A first codebook along two principal axes, one SD each way. MiniSom's is not scaled."""
    _, spread, axes = np.linalg.svd(data - data.mean(axis=0), full_matrices=False)
    # An axis's sign is arbitrary; fixing it keeps the map from flipping between machines.
    axes = axes[:2] * np.where(axes[:2].sum(axis=1, keepdims=True) < 0, -1, 1)
    steps = np.stack(np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij"), axis=-1)
    return np.asarray(data.mean(axis=0) + steps * spread[:2] / np.sqrt(len(data)) @ axes)


def batch(data: Floats, codebook: Floats, radii: Floats) -> Floats:
    """Kohonen's batch rule, an epoch a radius: each unit becomes the mean of the data near it."""
    rows, columns, width = codebook.shape
    units = codebook.reshape(-1, width).copy()
    # Few distances differ, so the Gaussian is taken of those alone.
    apart, which = np.unique(unit_distances(rows, columns).round(12), return_inverse=True)
    with_count = np.column_stack([data, np.ones(len(data))])
    for radius in radii:
        winner = winners(data, units)
        sums = np.array([np.bincount(winner, column, len(units)) for column in with_count.T])
        spread = sums @ np.exp(np.maximum(-0.5 * (apart / radius) ** 2, -200))[which]
        units = (spread[:-1] / spread[-1]).T
    return units.reshape(codebook.shape)


def winners(data: Floats, units: Floats) -> Ints:
    closeness = np.column_stack([data, np.ones(len(data))]) @ np.vstack(
        [units.T, -0.5 * (units**2).sum(axis=1)]
    )
    return np.asarray(closeness.argmax(axis=1))


def quantisation_error(data: Floats, codebook: Floats) -> float:
    units = codebook.reshape(-1, data.shape[1])
    return float(np.linalg.norm(data - units[winners(data, units)], axis=1).mean())


def minisom(codebook: Floats, radius: float, rate: float) -> MiniSom:
    """A MiniSom that starts from `codebook`. At step 0, its radius and rate are as given."""
    som = MiniSom(*codebook.shape, sigma=radius, learning_rate=rate, topology="hexagonal")
    som.get_weights()[:] = codebook
    return som


def _stepwise(
    data: Floats, codebook: Floats, radii: Floats, rates: Floats, rng: np.random.Generator
) -> Floats:
    """Trains row by row, with a new MiniSom each epoch, since one cannot follow given radii."""
    for radius, rate in zip(radii, rates, strict=True):
        som = minisom(codebook, radius, rate)
        for row in rng.permutation(data):
            som.update(row, som.winner(row), 0, 1)
        codebook = som.get_weights()
    return codebook
