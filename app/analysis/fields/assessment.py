"""A visual field's deviations, indices, stage and category."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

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
from app.domain.inputs.measurements import MD, MeasurementFields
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
    "hide loss. Check the age and the scale, or repeat the test."
)

_NEAR_DEGREES = 5.2
"""Hodapp's central five degrees, wide enough for the 24-2C's innermost points."""


def why_no_norms(field: MeasurementFields, age_years: float | None) -> str | None:
    if SCREENING in other_methods(field):
        return "A screening test has no thresholds. It is not judged, and not followed in trends."
    quadrants = Counter(
        (x > 0, y > 0) for x, y in places_with_norms(grids.sensitivities(field)) if x * y
    )
    if len(quadrants) < 4 or min(quadrants.values()) < _POINTS_A_QUADRANT:
        need = f"need {_POINTS_A_QUADRANT} points in each quadrant, within {REACH_DEGREES} degrees"
    elif field.stimulus_size not in (None, "III"):
        need = "are for a size III stimulus"
    elif other_methods(field):
        need = "are for white-on-white perimetry"
    elif age_years is None or age_years < ADULT_YEARS:
        need = "need an adult's age or birth date"
    else:
        return None
    return f"The norms {need}. This field still counts in trends."


def assess_field(
    field: MeasurementFields, norms: FieldNorms, info: ModelInfo
) -> tuple[FieldAnalysis, Assessment]:
    """Compares a field with the norms. The category follows rules, so it has no probability."""
    points = grids.sensitivities(field)
    grid = grids.grid_name(list(points))
    if reason := why_no_norms(field, field.age_years):
        return FieldAnalysis(grid, _shown(points, {})), Assessment.refused((reason,), None)
    compared = _Compared(points, norms, field.age_years or 0)
    analysis = compared.analysis(grid, _shown(points, compared.points()))
    category, reasons = compared.verdict(analysis)
    if category is Category.WITHIN_NORMAL_LIMITS:
        category, reasons = _second_thoughts(field, analysis)
    return replace(analysis, model=info), Assessment(category, None, None, {}, reasons, info)


def _shown(points: Mapping[Place, float], compared: Mapping[Place, Deviation]) -> list[Deviation]:
    return [compared.get(place) or Deviation(*place, db) for place, db in points.items()]


def _second_thoughts(
    field: MeasurementFields, analysis: FieldAnalysis
) -> tuple[Category, tuple[str, ...]]:
    """The category of a field that our own norms find normal."""
    their_md_db = field.values.get(MD, 0)
    if their_md_db < _DEVICE_LOSS_DB or field.device_hemifield == "outside_normal_limits":
        return Category.BORDERLINE, ("The perimeter's own norms find loss, though ours do not.",)
    if (analysis.md_db or 0) > _TOO_GOOD_DB:
        return Category.CANNOT_ASSESS, (_TOO_GOOD,)
    return Category.WITHIN_NORMAL_LIMITS, (_TOO_GOOD,) * (analysis.hemifield == "abnormally_high")


class _Compared:
    """A field beside its norms. If it holds the 24-2, its indices are of those points alone."""

    def __init__(self, points: Mapping[Place, float], norms: FieldNorms, age_years: float) -> None:
        self.places = places_with_norms(points)
        self.xy, self.db = np.array(self.places), np.array([points[p] for p in self.places])
        self.holds_24_2 = points.keys() >= _OF_24_2
        own = norms.on(self.places)
        self.indexed = np.array([not self.holds_24_2 or p in _OF_24_2 for p in self.places])
        self.norms = norms if self.holds_24_2 else own
        self.found: Deviations = self.norms.deviations(self.db[self.indexed], age_years)
        self.total = self.db - own.expected_db(age_years)
        self.pattern = self.total - (self.found.total_db - self.found.pattern_db)[0]
        self.total_p = own.levels("total_db", self.total)
        self.pattern_p = own.levels("pattern_db", self.pattern)
        self.has_cluster = clusters.has_cluster(self.places, self.pattern_p)

    def points(self) -> dict[Place, Deviation]:
        deviations = self.total, self.total_p, self.pattern, self.pattern_p
        rows = zip(self.places, *(each.tolist() for each in (self.db, *deviations)), strict=True)
        return {
            (x, y): Deviation(
                x, y, db, round(total, 1), _p(total_p), round(pattern, 1), _p(pattern_p),
                is_extrapolated((x, y)),
            )
            for (x, y), db, total, total_p, pattern, pattern_p in rows
        }  # fmt: skip

    def analysis(self, grid: str, points: list[Deviation]) -> FieldAnalysis:
        found, norms = self.found, self.norms
        served = grids.sectors_of(
            [p for p, k in zip(self.places, self.indexed, strict=True) if k]
        ).T
        sectors = {
            s: found.total_db[k > 0] for s, k in zip(SECTORS, served, strict=True) if k.any()
        }
        analysis = FieldAnalysis(
            grid, points,
            round(float(found.md_db), 2), _p(norms.levels("md_db", found.md_db)),
            round(float(found.psd_db), 2), _p(norms.levels("psd_db", found.psd_db)),
            {sector: round(float(db.mean()), 2) for sector, db in sectors.items()},
            central_loss=self._has_central_loss(_CENTRAL_LOSS_DB),
        )  # fmt: skip
        if not self.holds_24_2:
            return analysis
        db = self.db[self.indexed]
        is_near = np.hypot(*self.xy.T) <= _NEAR_DEGREES
        near = [self.db[is_near & (side * self.xy[:, 1] > 0)].min() for side in (1, -1)]
        has_defect = self.has_cluster or analysis.psd_p is not None
        return replace(
            analysis,
            stage=_stage(near, float(found.md_db), self.pattern_p[self.indexed], has_defect),
            vfi_percent=indices.vfi_percent(db, found, norms),
            hemifield=indices.hemifield(found, norms),
        )

    def verdict(self, analysis: FieldAnalysis) -> tuple[Category, tuple[str, ...]]:
        uneven, lopsided = bool(analysis.psd_p), analysis.hemifield == "outside_normal_limits"
        signs = {
            "Three adjacent points are depressed, one of them at p < 1%.": self.has_cluster,
            "PSD is beyond 95% of healthy fields.": uneven,
            "MD is below 95% of healthy fields.": bool(analysis.md_p),
            "The hemifield test is outside normal limits.": lopsided,
            "There is loss within 10 degrees of fixation.": bool(analysis.central_loss),
        }
        reasons = tuple(sign for sign, present in signs.items() if present)
        deep = np.where(self.pattern <= _DEEP_DB, self.pattern_p, 1)
        if (
            (self.has_cluster and (uneven or lopsided))
            or (analysis.md_p or 1) <= 0.005
            or self._has_central_loss(_DEEP_DB)
            or clusters.has_cluster(self.places, np.where(deep <= 0.005, deep, 1))
        ):
            return Category.OUTSIDE_NORMAL_LIMITS, reasons
        return Category.BORDERLINE if reasons else Category.WITHIN_NORMAL_LIMITS, reasons

    def _has_central_loss(self, depth_db: float) -> bool:
        """Whether two neighbours near fixation have lost this much, or one point twice as much.

        The one is by total deviation, since pattern deviation hides loss once all is low.
        """
        is_central = np.hypot(*self.xy.T) <= _CENTRAL_DEGREES
        is_lost = is_central & (self.pattern <= depth_db) & (self.pattern_p <= 0.01)
        is_deep = is_central & (self.total <= 2 * depth_db)
        return bool(is_deep.any()) or clusters.has_pair(self.places, is_lost)


def _p(level: Floats) -> float | None:
    return float(level) if level < 1 else None


def _stage(near_db: list[float], md_db: float, pattern_p: Floats, has_defect: bool) -> str:
    """The Hodapp-Parrish-Anderson stage, with its counts scaled to the 24-2 grid.

    `near_db` is the lowest sensitivity near fixation, in each half of the field.
    """
    under_5, under_1 = (pattern_p <= 0.05).sum(), (pattern_p <= 0.01).sum()
    if not has_defect and md_db > -6:
        return "none"
    if md_db < -12 or under_5 >= 27 or under_1 >= 14 or min(near_db) <= 0 or max(near_db) < 15:
        return "severe"
    early = md_db > -6 and under_5 <= 12 and under_1 <= 4 and min(near_db) >= 15
    return "early" if early else "moderate"
