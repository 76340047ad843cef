"""A visual field's deviations, indices, stage and category."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from itertools import product

import numpy as np

from app.analysis.fields import clusters, grids, indices
from app.analysis.fields.methods import SCREENING, other_methods
from app.analysis.fields.norms import (
    REACH_DEGREES,
    Deviations,
    FieldNorms,
    is_extrapolated,
    places_with_norms,
)
from app.analysis.topography.morphology import SECTORS
from app.domain.arrays import Floats
from app.domain.inputs.measurements import MD, PSD, MeasurementFields
from app.domain.results import Assessment, Category, ModelInfo
from app.domain.visual_field import Deviation, FieldAnalysis, Place

ADULT_YEARS = 18
_OF_24_2 = frozenset(grids.PLACES)
_POINTS_A_QUADRANT = 10
_CENTRAL_DEGREES = 10
_CENTRAL_LOSS_DB, _DEEP_DB = -5, -8
_DEVICE_LOSS_DB, _TOO_GOOD_DB = -2.5, 5
_TOO_GOOD = (
    "Sensitivity is above that of healthy eyes, as when a patient presses too readily. That can "
    "hide loss. Check the patient's age and the perimeter's dB scale, or repeat the test."
)

_NEAR_DEGREES = 5.2
"""The radius of Hodapp's central five degrees, widened to hold the 24-2C's innermost points."""


class _Grid:
    """The geometry of a field's test points. `indexed` marks the points that MD and PSD use."""

    def __init__(self, tested: tuple[Place, ...]) -> None:
        self.places = places_with_norms(tested)
        self.holds_24_2 = set(tested) >= _OF_24_2
        x, y = np.reshape(self.places, (-1, 2)).T
        self.fewest_in_a_quadrant = min(
            ((x * a > 0) & (y * b > 0)).sum() for a, b in product((1, -1), repeat=2)
        )
        self.indexed = np.array([not self.holds_24_2 or p in _OF_24_2 for p in self.places], bool)
        self.is_central = np.hypot(x, y) <= _CENTRAL_DEGREES
        self.near = [(np.hypot(x, y) <= _NEAR_DEGREES) & (side * y > 0) for side in (1, -1)]
        self.extrapolated = [*map(is_extrapolated, self.places)]

    @cached_property
    def sector_weights(self) -> dict[str, Floats]:
        served = grids.sectors_of(self.places)[self.indexed].T
        return {
            name: own / own.sum() for name, own in zip(SECTORS, served, strict=True) if own.any()
        }


_grid = lru_cache(maxsize=64)(_Grid)


def why_no_norms(field: MeasurementFields, age_years: float | None) -> str | None:
    if SCREENING in other_methods(field):
        return (
            "A screening field has no thresholds, so it gets no result and is left out of trends."
        )
    if _grid(grids.places_of(field)).fewest_in_a_quadrant < _POINTS_A_QUADRANT:
        need = f"{_POINTS_A_QUADRANT} points in each quadrant, within {REACH_DEGREES} degrees"
    elif field.stimulus_size not in (None, "III"):
        need = "a size III stimulus"
    elif other_methods(field):
        need = "white-on-white perimetry"
    elif age_years is None or age_years < ADULT_YEARS:
        need = "an adult's age or birth date"
    else:
        return None
    return f"To be scored, a field needs {need}. This field still counts in trends."


def assess_field(
    field: MeasurementFields, norms: FieldNorms, info: ModelInfo, excess_db: float = 0
) -> tuple[FieldAnalysis, Assessment]:
    """Compares a visual field with age norms, computes its indices, and rates it as normal or not.

    `excess_db` is how far the perimeter's own normal values lie above Papilla's norms.
    """
    points = grids.sensitivities(field)
    grid = grids.grid_name(list(points))
    if reason := why_no_norms(field, field.age_years):
        return FieldAnalysis(grid, _shown(points, {})), Assessment.refused((reason,), None)
    lowered = {place: max(db - excess_db, 0) if db > 0 else db for place, db in points.items()}
    compared = _ComparedField(lowered, norms, field.age_years or 0)
    shown = compared.points()
    for place, each in shown.items() if excess_db else ():
        each.db = points[place]
    analysis = compared.analysis(grid, _shown(points, shown), info)
    category, reasons = compared.verdict(analysis)
    if category is Category.WITHIN_NORMAL_LIMITS:
        category, reasons = _recheck_normal_field(field, analysis)
    return analysis, Assessment(category, None, None, {}, reasons, info)


def _shown(points: Mapping[Place, float], compared: Mapping[Place, Deviation]) -> list[Deviation]:
    return [compared.get(place) or Deviation(*place, db) for place, db in points.items()]


def _recheck_normal_field(
    field: MeasurementFields, analysis: FieldAnalysis
) -> tuple[Category, tuple[str, ...]]:
    """Rechecks a field that Papilla's norms rate as normal.

    The rating does not stand if the perimeter itself found loss, or if the thresholds are too good
    to be true.
    """
    their_md_db = field.values.get(MD, 0)
    if their_md_db < _DEVICE_LOSS_DB or field.device_hemifield == "outside_normal_limits":
        return Category.BORDERLINE, ("The perimeter's norms show loss, though Papilla's do not.",)
    if (analysis.md_db or 0) > _TOO_GOOD_DB:
        return Category.CANNOT_ASSESS, (_TOO_GOOD,)
    return Category.WITHIN_NORMAL_LIMITS, (_TOO_GOOD,) * (analysis.hemifield == "abnormally_high")


class _ComparedField:
    """A visual field compared with age norms.

    If the field covers the whole 24-2 grid, its indices ignore any further points.
    """

    def __init__(self, points: Mapping[Place, float], norms: FieldNorms, age_years: float) -> None:
        self.grid = grid = _grid(tuple(points))
        self.places, self.db = grid.places, np.array([points[place] for place in grid.places])
        own = norms.on(self.places)
        self.norms = norms if grid.holds_24_2 else own
        self.found: Deviations = self.norms.deviations(self.db[grid.indexed], age_years)
        self.total = self.db - own.expected_db(age_years)
        self.pattern = self.total - (self.found.total_db - self.found.pattern_db)[0]
        self.total_p = own.levels("total_db", self.total)
        self.pattern_p = own.levels("pattern_db", self.pattern)
        self.has_cluster = clusters.has_cluster(self.places, self.pattern_p)

    def points(self) -> dict[Place, Deviation]:
        total_p, pattern_p = (
            [p if p < 1 else None for p in level.tolist()]
            for level in (self.total_p, self.pattern_p)
        )
        total, pattern = np.round([self.total, self.pattern], 1).tolist()
        columns = self.db.tolist(), total, total_p, pattern, pattern_p, self.grid.extrapolated
        deviations = map(Deviation, *zip(*self.places, strict=True), *columns)
        return dict(zip(self.places, deviations, strict=True))

    def analysis(self, name: str, points: list[Deviation], info: ModelInfo) -> FieldAnalysis:
        found, norms, grid = self.found, self.norms, self.grid
        md_db, psd_db = float(found.md_db), float(found.psd_db)
        psd_p, stage, vfi_percent, hemifield = norms.p_of(PSD, psd_db), None, None, None
        if grid.holds_24_2:
            near = [self.db[half].min() for half in grid.near]
            hemifield = indices.hemifield(found, norms)
            has_defect = self.has_cluster or bool(psd_p) or hemifield == "outside_normal_limits"
            stage = _stage(near, md_db, self.pattern_p[grid.indexed], has_defect)
            vfi_percent = indices.vfi_percent(self.db[grid.indexed], found, norms)
        return FieldAnalysis(
            name, points, round(md_db, 2), norms.p_of(MD, md_db), round(psd_db, 2), psd_p,
            {s: round(float(w @ found.total_db), 2) for s, w in grid.sector_weights.items()},
            stage, info, vfi_percent=vfi_percent, hemifield=hemifield,
            central_loss=self._has_central_loss(_CENTRAL_LOSS_DB),
        )  # fmt: skip

    def verdict(self, analysis: FieldAnalysis) -> tuple[Category, tuple[str, ...]]:
        uneven, lopsided = bool(analysis.psd_p), analysis.hemifield == "outside_normal_limits"
        signs = {
            "Three adjacent points are depressed, one of them at p < 1%.": self.has_cluster,
            "PSD is higher than in 95% of healthy fields.": uneven,
            "MD is worse than in 95% of healthy fields.": bool(analysis.md_p),
            "The hemifield test is outside normal limits.": lopsided,
            "There is loss within 10 degrees of fixation.": bool(analysis.central_loss),
        }
        reasons = tuple(sign for sign, present in signs.items() if present)
        is_deep = (self.pattern <= _DEEP_DB) & (self.pattern_p <= 0.005)
        if (
            (self.has_cluster and (uneven or lopsided))
            or (analysis.md_p or 1) <= 0.005
            or self._has_central_loss(_DEEP_DB)
            or clusters.has_cluster(self.places, np.where(is_deep, 0.0, 1))
        ):
            return Category.OUTSIDE_NORMAL_LIMITS, reasons
        return Category.BORDERLINE if reasons else Category.WITHIN_NORMAL_LIMITS, reasons

    def _has_central_loss(self, depth_db: float) -> bool:
        """Detects loss near fixation, by two adjacent points that are each down by `depth_db`.

        One point also counts if it is down by twice as much. That point is judged by total
        deviation, because pattern deviation hides diffuse loss.
        """
        is_central = self.grid.is_central
        is_lost = is_central & (self.pattern <= depth_db) & (self.pattern_p <= 0.01)
        is_deep = is_central & (self.total <= 2 * depth_db)
        return bool(is_deep.any()) or clusters.has_pair(self.places, is_lost)


def _stage(near_db: list[float], md_db: float, pattern_p: Floats, has_defect: bool) -> str:
    """Stages a visual field by the Hodapp-Parrish-Anderson criteria.

    The criteria's point counts are scaled to the 24-2 grid. `near_db` is the lowest sensitivity
    near fixation, in each half of the field.
    """
    under_5, under_1 = (pattern_p <= 0.05).sum(), (pattern_p <= 0.01).sum()
    if not has_defect and md_db > -6:
        return "none"
    if md_db < -12 or under_5 >= 27 or under_1 >= 14 or min(near_db) <= 0 or max(near_db) < 15:
        return "severe"
    early = md_db > -6 and under_5 <= 12 and under_1 <= 4 and min(near_db) >= 15
    return "early" if early else "moderate"
