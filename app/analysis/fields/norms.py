"""Age norms for visual fields, and a field's deviations from them."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np

from app.analysis.fields import grids
from app.domain.arrays import Floats
from app.domain.visual_field import BLIND_SPOT, Place

LEVELS = (0.05, 0.02, 0.01, 0.005)
_ONE_AND_LEVELS = np.array([1, *LEVELS])
REACH_DEGREES = 30
"""The greatest distance from fixation at which field points are compared with the norms."""


@dataclass(frozen=True, eq=False)
class Deviations:
    """Total and pattern deviation, MD and PSD of a visual field. Several fields take a row each.

    `weighted_sd_db` is the SD of total deviation, with each point weighted by 1 / variance.
    """

    total_db: Floats
    pattern_db: Floats
    md_db: Floats
    psd_db: Floats
    weighted_sd_db: Floats


@dataclass(frozen=True, eq=False)
class FieldNorms:
    """Age norms for visual fields, at the 52 points of the 24-2 grid.

    `limits` has a row for each of `LEVELS`: upper limits for PSD, and lower limits for MD and the
    deviations. It may also hold the limits of the hemifield test.
    """

    at_60_db: Floats
    db_per_year: Floats
    sd_db: Floats
    limits: dict[str, Floats]
    kind: Literal["field_norms"] = "field_norms"

    @cached_property
    def _weights(self) -> Floats:
        return np.asarray(self.sd_db**-2 / np.sum(self.sd_db**-2))

    def expected_db(self, age_years: Floats | float) -> Floats:
        return self.at_60_db + np.multiply.outer(np.subtract(age_years, 60), self.db_per_year)

    def deviations(self, db: Floats, age_years: Floats | float) -> Deviations:
        """Computes a field's deviations from normal, and its MD and PSD (Heijl et al., 1987).

        Pattern deviation is measured from the 7th best of 52 points.
        """
        total, count = db - self.expected_db(age_years), len(self.sd_db)
        md = total @ self._weights
        weighted_sd = np.sqrt((total - md[..., None]) ** 2 @ self._weights * count / (count - 1))
        height = np.sort(total)[..., -round(count * 7 / 52), None]
        psd = weighted_sd * psd_per_weighted_sd(self.sd_db)
        return Deviations(total, total - height, md, psd, weighted_sd)

    def levels(self, name: str, values: Floats) -> Floats:
        """The p-level of each deviation, such as 0.05, as on a probability plot. 1 means normal."""
        limits = self.limits[name]
        beyond = values > limits if name == "psd_db" else values < limits
        return np.asarray(_ONE_AND_LEVELS[beyond.sum(axis=0)])

    def p_of(self, name: str, value: float | None) -> float | None:
        """The probability level of an MD or PSD, such as 0.05. None if normal or unknown."""
        level = 1.0 if value is None else float(self.levels(name, np.array(value)))
        return level if level < 1 else None

    def on(self, places: tuple[Place, ...]) -> "FieldNorms":
        """Interpolates the 24-2 norms to the points of another grid."""
        return _at_other_places(self, places)


def psd_per_weighted_sd(sd_db: Floats) -> float:
    """The factor that turns a variance-weighted SD of deviations into PSD (Heijl et al., 1987)."""
    return float(np.sqrt(np.mean(sd_db**2) * np.mean(sd_db**-2)))


@lru_cache(maxsize=64)
def _at_other_places(norms: FieldNorms, places: tuple[Place, ...]) -> FieldNorms:
    hill, nearby = _interpolation(places)
    # Lids and lens rims make healthy eyes vary more at the edge: by a third, 6 degrees out.
    spread = nearby.T * (1 + 0.2 * np.array([_degrees_outside(place) for place in places]))
    sd_db, limits = norms.sd_db @ spread, dict(norms.limits)
    limits |= {name: limits[name] @ spread for name in ("total_db", "pattern_db")}
    # Healthy eyes' PSD is higher on a grid whose points differ more in variance.
    psd_ratio = psd_per_weighted_sd(sd_db) / psd_per_weighted_sd(norms.sd_db)
    limits["psd_db"] = limits["psd_db"] * psd_ratio
    return FieldNorms(hill @ norms.at_60_db, nearby @ norms.db_per_year, sd_db, limits)


@lru_cache(maxsize=64)
def places_with_norms(places: tuple[Place, ...]) -> tuple[Place, ...]:
    """Keeps the field points that have norms: within 30 degrees, and outside the blind spot."""
    return tuple(
        (x, y)
        for x, y in places
        if x * x + y * y <= REACH_DEGREES**2
        and (x - 15) ** 2 + (y + 1) ** 2 > 12
        and (x, y) not in BLIND_SPOT
    )


def is_extrapolated(place: Place) -> bool:
    """True for a field point outside the 24-2's range, whether too central or too peripheral."""
    return bool(np.hypot(*place) < 4 or _degrees_outside(place) > 0)


def _degrees_outside(place: Place) -> float:
    """How many degrees a field point lies beyond the edge of the 24-2 grid."""
    return max(float(np.hypot(*(grids.XY - place).T).min()) - 4.3, 0)


def _interpolation(places: tuple[Place, ...]) -> tuple[Floats, Floats]:
    """Two matrices that interpolate normal values from the 24-2 grid to other test points.

    The first, for mean sensitivity, fits a smooth hill of vision and adds nearby points' residuals.
    The second, for SDs and limits, averages nearby points.
    """
    xy = np.array(places, float)
    nearby = (np.linalg.norm(xy[:, None] - grids.XY, axis=2) + 1e-6) ** -4
    nearby /= nearby.sum(axis=1, keepdims=True)
    stored, wanted = (
        np.column_stack([np.ones(len(x)), x, y, np.hypot(x, y), x * x, y * y, x * y])
        for x, y in (grids.XY.T, xy.T)
    )
    fit = np.linalg.pinv(stored)
    return wanted @ fit + nearby @ (np.eye(len(stored)) - stored @ fit), nearby
