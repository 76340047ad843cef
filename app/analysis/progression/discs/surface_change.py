"""Tests whether the optic disc's surface has sunk over a series of aligned scans, and where.

Noise is estimated from the eye's own scans, because no public set of repeat topographies exists. A
height map has thousands of pixels, so two visits are enough for that estimate.
"""

from datetime import date
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.special import chdtri

from app.analysis.progression.discs.patches import ARCS, REGION, SPOTS, patches
from app.analysis.progression.discs.registration import Registered, effects_of_movement, slope_of
from app.analysis.progression.evidence import LossTest, bayes_factors, p_value_of, scattered_loss
from app.analysis.progression.rates import Z_FOR_80_PERCENT
from app.analysis.progression.regions import Regions
from app.analysis.progression.timeline import Timeline
from app.analysis.topography.morphology import SECTORS, sector_weights
from app.analysis.topography.wide_field import R_MM, STEP_MM, X_MM, Y_MM
from app.domain.arrays import Floats
from app.domain.history import ChangeMap, Loss

_LEAST_NOISE_UM = 2.0
"""The lowest noise estimate allowed. Without this floor, duplicate scans could show a loss."""

# Noise is taken to reach 0.09 mm. Its smoothest components hold all of a patch, and are few.
_NOISE = ndimage.gaussian_filter1d(np.eye(len(R_MM)), 0.09 * 2**0.5 / STEP_MM, 0, mode="constant")
_POWERS, _BASIS = (each[..., -28:] for each in np.linalg.eigh(_NOISE))
_POWER = np.outer(_POWERS, _POWERS).ravel()
_WHITENING = 1 / np.sqrt(_POWER + 0.03)

_STIFFNESS = 20 * np.array([0, 0, 0.025**-2, 0.01**-2, 0, 0, 0])
"""Penalties that limit how much of a change in height can be explained as misalignment.

Without them, a rim notch could be mistaken for a rotated or magnified scan.
"""

_NEEDED, _STEP_SHARE = 1.58, 0.15
"""Two settings of the test for disc change.

The first is the Bayes factor that gives p = 0.05. The second is the prior chance that a loss is
sudden.
"""

_TRUST_IN_POOLED_NOISE = 50
"""A small area's noise estimate is pulled towards the whole disc's, as if by this many visits."""

_LARGE_UM, _LARGE_IN_SDS = 150.0, 4.5
_THRESHOLD_Z = 3.1
_BOX = np.ix_(REGION.any(axis=1), REGION.any(axis=0))


class SurfaceChange:
    """The change in an optic disc's surface over a series of aligned scans.

    `departures_um` is each visit's height map minus the mean map, or 0 where a height is unknown.
    `turns_um` is the part of that difference that aligning the scans introduced.
    """

    def __init__(
        self, years: Floats, visits: list[list[int]], scans: Registered, cup_radius_mm: float
    ) -> None:
        self.timeline = Timeline.of_one_setup(years)
        self.template_um, self.cup_radius_mm = scans.template_um, cup_radius_mm
        # One day's scans share that day's errors, so they are averaged.
        counts = np.array([scans.known[visit].sum(axis=0) for visit in visits])
        sums = np.array([(scans.heights_um[v] * scans.known[v]).sum(axis=0) for v in visits])
        heights, known = sums / np.maximum(counts, 1), counts > 0
        self.known = known.mean(axis=0) > 0.5
        mean = (heights * known).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        self.departures_um = (heights - mean) * (counted := known & self.known)
        turns = np.array([scans.movements[visit, 2:4].mean(axis=0) for visit in visits])
        effects = effects_of_movement(scans.template_um)[2:4]
        self.turns_um = np.tensordot(turns - turns.mean(axis=0), effects, axes=1) * counted

    @cached_property
    def _precision(self) -> Floats:
        """Each pixel's weight, 1 / noise.

        The noise is pooled over nearby pixels of similar slope.
        """
        used = self.known & (R_MM < 1.6)
        slope, scatter = slope_of(self.template_um), self.departures_um.std(axis=0, ddof=1)
        bands = np.array_split(np.argsort(slope[used], kind="stable"), 12)
        steepness, typical = (
            [np.median(v[used][band]) for band in bands if band.size] for v in (slope, scatter)
        )
        noise_um = np.maximum(np.interp(slope, steepness, typical), _LEAST_NOISE_UM)
        # Capped, since a real loss scatters its pixels too.
        own = ndimage.gaussian_filter(np.minimum(scatter / noise_um, 2) ** 2, 4)
        own /= np.maximum(ndimage.gaussian_filter(self.known.astype(float), 4), 0.01)
        return np.asarray(self.known / (noise_um * np.sqrt((1 + own) / 2)))

    @cached_property
    def _matched(self) -> tuple[Floats, Floats]:
        """Measures the height of each patch of the disc at each visit, in SDs of noise.

        Changes that misaligned scans could explain are filtered out. Also returns each patch's
        factor from micrometres to SDs.
        """

        def whitened(maps: Floats) -> Floats:
            smooth = _BASIS.T @ (maps * self._precision) @ _BASIS
            return np.asarray(smooth.reshape(len(maps), -1) * _WHITENING)

        # Rotation and magnification hardly vary, so they may not explain a notch away.
        effects = whitened(effects_of_movement(self.template_um))
        inverse = np.linalg.pinv(effects @ effects.T + np.diag(_STIFFNESS))
        shapes = whitened(patches().shapes)
        filters = shapes - shapes @ effects.T @ inverse @ effects
        assumed = filters**2 @ (_POWER * _WHITENING**2)
        assumed = np.sqrt(assumed + (filters @ effects[2:4].T) ** 2 @ (1 / _STIFFNESS[2:4]))
        filters /= np.maximum(assumed, 1e-3 * assumed.max())[:, None]
        heights = whitened(self.departures_um - self.turns_um) @ filters.T
        # The reach of the noise is only assumed, so the level is taken from the series itself.
        spread = heights[:, patches().family <= SPOTS].var(axis=0, ddof=1)
        # A patch that has really sunk counts for no more than the noisiest in a hundred would.
        most = np.median(spread) * chdtri(len(heights) - 1, 0.01) / chdtri(len(heights) - 1, 0.5)
        sd = max(float(np.sqrt(np.minimum(spread, most).mean())), 1.0)
        return heights / sd, np.maximum((filters * shapes).sum(axis=1) / sd, 1e-6)

    @cached_property
    def regions(self) -> Regions:
        """The height of each patch of the disc at each visit, and the fall that counts as large."""
        heights, per_um = self._matched
        large = np.maximum(_LARGE_UM, _LARGE_IN_SDS / per_um)
        large[patches().family == SPOTS] = np.inf  # A small spot is often an artefact.
        limits = np.broadcast_to(large, heights.shape)
        return Regions(self.timeline, heights / per_um, limits, 1 / per_um, patches().overlap)

    def look(self, count: int, start: int = 0) -> LossTest | None:
        """Tests whether the disc's surface sank during the visits `[start:count]`."""
        timeline, bank = self.timeline.part(slice(start, count)), patches()
        if timeline.freedom < 1:
            return None
        heights, per_um = self._matched
        changes, courses = timeline.changes(heights[start:count]), timeline.courses(_STEP_SHARE)
        squares = _TRUST_IN_POOLED_NOISE + (changes**2).sum(axis=0)
        cosines = -courses.shapes @ changes / np.sqrt(squares)
        each = bayes_factors(cosines, _TRUST_IN_POOLED_NOISE + timeline.freedom)
        # Loss on flat retina is plain at any weight, so the steep walls get more of it.
        weights = bank.weights_for(self.cup_radius_mm)
        weights /= np.clip(per_um / np.median(per_um), 0.5, 3) ** 1.5
        factor = float(courses.weights @ each @ weights / weights.sum())
        # Up to eight visits, stable discs reach any factor about equally often.
        p_value = p_value_of(factor, _NEEDED, max(len(timeline), 8))
        arcs = bank.family == ARCS
        groups = np.column_stack([np.ones(arcs.sum()), bank.sectors[arcs]])
        scores = scattered_loss(changes[:, arcs], timeline.trend, 0.1, groups)
        return LossTest(p_value, float(scores[0]), scores[1:])

    def detectable_um_per_year(self) -> float:
        """The slowest deepening of a 60-degree rim notch that the series detects with 80% power."""
        per_um = np.median(self._matched[1][patches().family == ARCS])
        spread_years = np.linalg.norm(self.timeline.part(self.timeline.recent).trend)
        return float((_THRESHOLD_Z + Z_FOR_80_PERCENT) / (per_um * spread_years))

    def locate(self, start: int, since: date, lost: list[int]) -> tuple[ChangeMap, Loss | None]:
        """Maps the disc's yearly change in height, and measures the area that has sunk."""
        times = self.timeline.part(slice(start, None)).trend
        rate = np.tensordot(times / (times @ times), self.departures_um[start:], axes=1)
        smooth, sunk = ndimage.gaussian_filter(rate, 1), np.zeros_like(REGION)
        if lost:
            sunk = (patches().shapes[lost] > 0.2).any(axis=0) & REGION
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
