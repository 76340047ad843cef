"""The patches of the optic disc that are tested for loss: arcs of the rim, spots and rings."""

from functools import cache

import numpy as np

from app.analysis.topography.morphology import sector_weights
from app.analysis.topography.wide_field import R_MM, X_MM, Y_MM
from app.domain.arrays import Floats

REGION = R_MM <= 1.3
ARCS, SPOTS, RINGS = 0, 1, 4

_SPOT_SPACING = 4
_RADII_MM = (0.35, 0.5, 0.65, 0.8, 0.95)
_FAMILY_WEIGHTS = (0.84, 0.02, 0.05, 0.05, 0.04)
"""The prior probability of each shape of disc loss. Arcs of the rim are the most likely."""


class Patches:
    """Patches are the areas of the optic disc that are tested for loss: arcs, spots and rings.

    `shapes` holds each area's pixel weights. `family` groups areas of the same shape and size.
    `sectors` holds the fraction of each area that lies in each disc sector.
    """

    def __init__(self) -> None:
        families = [
            [_ring(r, 0.21) * _wedge(a, 25) for r in _RADII_MM for a in range(0, 360, 15)],
            _spots(0.13),
            _spots(0.28),
            [_ring(r, 0.2) * _wedge(a, 55) for r in _RADII_MM[::2] for a in range(0, 360, 45)],
            [_ring(r, 0.18) for r in (0, *_RADII_MM)],
        ]
        self.family = np.repeat(np.arange(len(families)), [len(each) for each in families])
        self.shapes = np.array([shape for each in families for shape in each])
        flat = self.shapes.reshape(len(self.shapes), -1)
        self.sectors = flat @ sector_weights(X_MM.ravel(), Y_MM.ravel()).T
        self.sectors /= self.sectors.sum(axis=1, keepdims=True)
        covered = (flat > 0.1).astype(float)
        self.overlap = covered @ covered.T > 0

    def weights_for(self, cup_radius_mm: float) -> Floats:
        """The prior probability of loss in each area of the disc. It is highest along the rim."""
        radii = np.repeat(_RADII_MM, (self.family == ARCS).sum() // len(_RADII_MM))
        on_rim = np.clip((radii - min(cup_radius_mm, 0.7) + 0.03) / 0.15, 0.04, 1)
        on_rim[radii > 0.9] /= 5
        weights: Floats = (_FAMILY_WEIGHTS / np.bincount(self.family))[self.family]
        weights[self.family == ARCS] *= on_rim / on_rim.mean()
        return weights


patches = cache(Patches)


def _spots(sigma_mm: float) -> list[Floats]:
    x, y = X_MM[::_SPOT_SPACING, ::_SPOT_SPACING], Y_MM[::_SPOT_SPACING, ::_SPOT_SPACING]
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
