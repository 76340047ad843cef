"""Training a hexagonal self-organising map, in a rough phase and then a fine phase."""

from dataclasses import dataclass

import numpy as np
from minisom import MiniSom

from app.analysis.topography.hexagons import unit_distances
from app.domain.arrays import Floats, Ints


@dataclass(frozen=True)
class Plan:
    """The size and training schedule of a self-organising map, trained in two phases.

    The neighbourhood radius shrinks from `radii[0]` to `radii[1]` in the first phase, and then to
    1. `rates` holds each phase's initial learning rate, or is None for batch training.
    """

    shape: tuple[int, int]
    radii: tuple[float, float]
    epochs: tuple[int, int]
    rates: tuple[float, float] | None = None
    linear_start: bool = True


# The ten maps of Abidi et al., M1 to M10. The paper gives M4 two final radii and M6 none. We take
# 2.5 for M4, and give M6 the radius of M5, which is also trained row by row.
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
    """Trains a self-organising map, and returns its codebook as (rows, columns, features)."""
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
    """Starting weights for a self-organising map, along the first two principal components."""
    _, spread, axes = np.linalg.svd(data - data.mean(axis=0), full_matrices=False)
    # An axis's sign is arbitrary; fixing it keeps the map from flipping between machines.
    axes = axes[:2] * np.where(axes[:2].sum(axis=1, keepdims=True) < 0, -1, 1)
    steps = np.stack(np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij"), axis=-1)
    return np.asarray(data.mean(axis=0) + steps * spread[:2] / np.sqrt(len(data)) @ axes)


def batch(data: Floats, codebook: Floats, radii: Floats) -> Floats:
    """Trains a self-organising map by Kohonen's batch rule, for one epoch at each of `radii`."""
    rows, columns, width = codebook.shape
    units = codebook.reshape(-1, width).copy()
    # The Gaussian is computed once for each distinct distance, of which there are few.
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
    """A MiniSom map that starts from `codebook`, with this initial radius and learning rate."""
    som = MiniSom(*codebook.shape, sigma=radius, learning_rate=rate, topology="hexagonal")
    som.get_weights()[:] = codebook
    return som


def _stepwise(
    data: Floats, codebook: Floats, radii: Floats, rates: Floats, rng: np.random.Generator
) -> Floats:
    """Trains a self-organising map one row at a time, with MiniSom."""
    # MiniSom cannot follow a given schedule of radii, so each epoch gets a new one.
    for radius, rate in zip(radii, rates, strict=True):
        som = minisom(codebook, radius, rate)
        for row in rng.permutation(data):
            som.update(row, som.winner(row), 0, 1)
        codebook = som.get_weights()
    return codebook
