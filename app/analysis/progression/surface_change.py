"""How the surface of a disc changes over registered visits."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
from scipy import ndimage

from app.analysis.progression.patches import ARCS, REGION, SPOTS, patches
from app.analysis.progression.permutation import Trend
from app.analysis.progression.registration import MAGNIFICATION, effects_of_movement, slope_of
from app.analysis.topography.morphology import SECTORS, sector_weights
from app.analysis.topography.wide_field import R_MM, STEP_MM, X_MM, Y_MM
from app.domain.arrays import Bools, Floats
from app.domain.history import ChangeMap, Loss

_LEAST_NOISE_UM = 2.0
"""Copies of one scan have no noise, and would make a rounding error significant."""

_NOISE_REACH = 0.09 / STEP_MM
_NOISE_SPREAD = ndimage.gaussian_filter1d(np.eye(len(R_MM)), _NOISE_REACH, axis=0, mode="constant")
_NOISE_SPREAD *= (4 * np.pi * _NOISE_REACH**2) ** 0.25

# The series' own threshold would do, but real loss raises it.
_USUAL_THRESHOLD, _Z_FOR_80_PERCENT = 3.3, 0.84
_BOX = np.ix_(REGION.any(axis=1), REGION.any(axis=0))


@dataclass(frozen=True, eq=False)
class SurfaceChange:
    """`departures_um` has a layer a visit: its heights less the series' mean, 0 where unknown.

    Nothing in `measures` depends on the order of the visits.
    """

    years: Floats
    departures_um: Floats
    known: Bools
    template_um: Floats

    @cached_property
    def _precision(self) -> Floats:
        """One over the typical scatter of the pixels that are about as steep as each."""
        used = self.known & (R_MM < 1.6)
        slope, scatter = slope_of(self.template_um), self.departures_um.std(axis=0, ddof=1)
        bands = np.array_split(np.argsort(slope[used], kind="stable"), 12)
        steepness, typical = (
            [np.median(v[used][band]) for band in bands if band.size] for v in (slope, scatter)
        )
        noise_um = np.maximum(np.interp(slope, steepness, typical), _LEAST_NOISE_UM)
        return np.asarray(self.known / noise_um)

    @cached_property
    def _filters(self) -> Floats:
        """A row a patch, matched to what registration leaves of it, and scaled to a noise of 1."""
        bank, precision = patches(), self._precision
        effects = np.delete(effects_of_movement(self.template_um), MAGNIFICATION, axis=0)
        absorbed = np.linalg.qr((effects * precision).reshape(len(effects), -1).T).Q
        filters = (bank.shapes * precision).reshape(len(bank.shapes), -1)
        filters -= filters @ absorbed @ absorbed.T
        spread = _NOISE_SPREAD @ filters.reshape(bank.shapes.shape) @ _NOISE_SPREAD.T
        assumed = np.sqrt((spread**2).sum(axis=(1, 2)))
        filters *= precision.ravel() / np.maximum(assumed, 1e-3 * assumed.max())[:, None]
        # The reach of the noise is only assumed, so the level is taken from the series itself.
        spots = self.departures_um.reshape(len(self.years), -1) @ filters[bank.family == SPOTS].T
        return np.asarray(filters / max(float(np.median(spots.std(axis=0, ddof=1))), 0.5))

    @property
    def measures(self) -> Floats:
        return self.departures_um.reshape(len(self.years), -1) @ self._filters.T

    def smallest_detectable_um_per_year(self) -> float:
        """The rate at the floor of a rim notch, some 60 degrees wide, found four times in five."""
        arcs = patches().family == ARCS
        per_um = (patches().shapes[arcs].reshape(arcs.sum(), -1) * self._filters[arcs]).sum(axis=1)
        spread_years = np.linalg.norm(self.years - self.years.mean())
        needed = _USUAL_THRESHOLD + _Z_FOR_80_PERCENT
        return float(needed / (np.median(per_um) * spread_years))

    def locate(self, found: Trend, since: date, significant: bool) -> tuple[ChangeMap, Loss | None]:
        """The loss is the core of the significant patches, where it is over half its greatest."""
        times = self.years[found.start :] - self.years[found.start :].mean()
        rate = np.tensordot(times / (times @ times), self.departures_um[found.start :], axes=1)
        smooth, sunk = ndimage.gaussian_filter(rate, 1), np.zeros_like(REGION)
        if significant:
            hits = found.scores >= min(found.threshold + 1e-9, found.scores.max())
            sunk = (patches().shapes[hits] > 0.5).any(axis=0)
            sunk &= self.known & (smooth < 0.5 * smooth[sunk].min())
        shown = smooth.round(1).astype(object)
        shown[~(REGION & self.known)] = None
        change_map = ChangeMap(since, 1000 * STEP_MM, shown[_BOX].tolist(), sunk[_BOX].tolist())
        if not sunk.any():
            return change_map, None
        by_sector = sector_weights(X_MM[sunk], Y_MM[sunk]) @ rate[sunk]
        return change_map, Loss(
            sector=list(SECTORS)[int(by_sector.argmin())],
            area_mm2=round(float(sunk.sum() * STEP_MM**2), 3),
            volume_mm3=round(float(-rate[sunk].sum() * np.ptp(times) / 1000 * STEP_MM**2), 4),
            fastest_um_per_year=round(float(-smooth[sunk].min()), 1),
            since=since,
        )


def surface_change(
    years: Floats, heights_um: Floats, known: Bools, template_um: Floats
) -> SurfaceChange:
    """`heights_um` and `known` have a layer a visit. A pixel counts if most visits know it."""
    enough = known.mean(axis=0) > 0.5
    mean = (heights_um * known).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    return SurfaceChange(years, (heights_um - mean) * (known & enough), enough, template_um)
