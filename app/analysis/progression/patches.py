"""The places where loss is looked for: spots, arcs of the rim and whole rings."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from app.analysis.topography.morphology import sector_weights
from app.analysis.topography.wide_field import R_MM, X_MM, Y_MM
from app.domain.arrays import Floats, Ints

REGION = R_MM <= 1.3
SPOTS, ARCS = 0, 1

_FAMILY_WEIGHTS = (0.15, 1, 0.5, 0.5, 1)
"""Glaucoma takes arcs of the rim more often than it takes small spots."""


@dataclass(frozen=True, eq=False)
class Patches:
    """`shapes` has a layer a patch, with a peak of 1. Patches of one `family` are of one size."""

    shapes: Floats
    family: Ints
    weights: Floats
    sectors: Floats


@cache
def patches() -> Patches:
    radii = (0.3, 0.45, 0.6, 0.75, 0.9)
    families = [
        _spots(0.13, spacing=2),
        [_ring(r, 0.16) * _wedge(a, 22) for r in radii for a in range(0, 360, 20)],
        _spots(0.28, spacing=4),
        [_ring(r, 0.2) * _wedge(a, 55) for r in radii[::2] for a in range(0, 360, 45)],
        [_ring(r, 0.18) for r in (0, *radii)],
    ]
    family = np.repeat(np.arange(len(families)), [len(each) for each in families])
    shapes = np.array([shape * REGION for each in families for shape in each])
    sectors = shapes.reshape(len(shapes), -1) @ sector_weights(X_MM.ravel(), Y_MM.ravel()).T
    sectors /= sectors.sum(axis=1, keepdims=True)
    return Patches(shapes, family, np.array(_FAMILY_WEIGHTS)[family], sectors)


def _spots(sigma_mm: float, spacing: int) -> list[Floats]:
    x, y = X_MM[::spacing, ::spacing], Y_MM[::spacing, ::spacing]
    near = np.hypot(x, y) <= 1.0
    return [
        np.exp(-((X_MM - a) ** 2 + (Y_MM - b) ** 2) / (2 * sigma_mm**2))
        for a, b in zip(x[near], y[near], strict=True)
    ]


def _ring(radius_mm: float, sigma_mm: float) -> Floats:
    return np.asarray(np.exp(-0.5 * ((R_MM - radius_mm) / sigma_mm) ** 2))


def _wedge(degrees: float, sigma_degrees: float) -> Floats:
    turn = (np.degrees(np.arctan2(Y_MM, X_MM)) - degrees + 180) % 360 - 180
    return np.asarray(np.exp(-0.5 * (turn / sigma_degrees) ** 2))
