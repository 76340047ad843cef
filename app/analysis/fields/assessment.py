"""A visual field's deviations, indices, stage and category."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from app.analysis.fields import grids
from app.analysis.fields.methods import SCREENING, other_methods
from app.analysis.fields.norms import FieldNorms
from app.analysis.topography.morphology import SECTORS
from app.domain.arrays import Floats
from app.domain.inputs.measurements import MeasurementFields
from app.domain.results import Assessment, Category, ModelInfo
from app.domain.visual_field import Deviation, FieldAnalysis

ADULT_YEARS = 18
_FAR_BELOW_DB = 15

_Y = grids.XY[:, 1]
_ADJACENT = (np.abs(grids.XY[:, None] - grids.XY).max(axis=2) == 6) & (_Y[:, None] * _Y > 0)
_CENTRAL = np.abs(grids.XY).max(axis=1) == 3


def why_no_norms(field: MeasurementFields, age_years: float | None) -> str | None:
    if SCREENING in other_methods(field):
        return "A screening test has no thresholds. It is not judged, and not followed in trends."
    if not set(grids.PLACES) <= grids.sensitivities(field).keys():
        return "The norms are for the 24-2 grid. This field still counts in trends."
    if field.stimulus_size not in (None, "III"):
        return "The norms are for a size III stimulus. This field still counts in trends."
    if other_methods(field):
        return "The norms are for white-on-white perimetry. This field still counts in trends."
    if age_years is None or age_years < ADULT_YEARS:
        return "The norms need an adult's age or birth date. This field still counts in trends."
    return None


def assess_field(
    field: MeasurementFields, norms: FieldNorms, info: ModelInfo
) -> tuple[FieldAnalysis, Assessment]:
    """Compares a field with the norms. The category follows rules, so it has no probability."""
    points = grids.sensitivities(field)
    grid, shown = grids.grid_name(list(points)), {p: Deviation(*p, db) for p, db in points.items()}
    if reason := why_no_norms(field, field.age_years):
        return FieldAnalysis(grid, list(shown.values())), Assessment.refused((reason,), None)
    db = np.array([points[place] for place in grids.PLACES])
    found = norms.deviations(db, field.age_years or 0)
    total_p, pattern_p, md_p, psd_p = (norms.levels(*each) for each in vars(found).items())
    for i, place in enumerate(grids.PLACES):
        total, pattern = (round(float(each[i]), 1) for each in (found.total_db, found.pattern_db))
        shown[place] = Deviation(
            *place, points[place], total, _p(total_p[i]), pattern, _p(pattern_p[i])
        )
    signs = {
        "Three adjacent points are depressed, one of them at p < 1%.": _has_cluster(pattern_p),
        "PSD is beyond 95% of healthy fields.": bool(psd_p <= 0.05),
        "MD is below 95% of healthy fields.": bool(md_p <= 0.05),
    }
    cluster, uneven, _ = signs.values()
    if others := [place for place in points if place not in grids.PLACES]:
        expected = (db - found.total_db)[grids.nearest(others)]
        lost = int((np.array([points[place] for place in others]) < expected - _FAR_BELOW_DB).sum())
        text = f"The indices leave out {len(others)} points beyond the 24-2 grid, and {lost} of"
        signs[f"{text} them are over {_FAR_BELOW_DB} dB below their neighbours' norm."] = lost >= 2
    category = Category.BORDERLINE if any(signs.values()) else Category.WITHIN_NORMAL_LIMITS
    if (cluster and uneven) or md_p <= 0.005:
        category = Category.OUTSIDE_NORMAL_LIMITS
    by_sector = grids.sector_means(found.total_db).round(2).tolist()
    md, psd = round(float(found.md_db), 2), round(float(found.psd_db), 2)
    analysis = FieldAnalysis(
        grid, list(shown.values()), md, _p(md_p), psd, _p(psd_p),
        dict(zip(SECTORS, by_sector, strict=True)),
        _stage(db, md, pattern_p, cluster or uneven), info,
    )  # fmt: skip
    reasons = tuple(sign for sign, present in signs.items() if present)
    return analysis, Assessment(category, None, None, {}, reasons, info)


def _p(level: Floats) -> float | None:
    return float(level) if level < 1 else None


def _has_cluster(pattern_p: Floats) -> bool:
    low = pattern_p <= 0.05
    _, group = connected_components(_ADJACENT[np.ix_(low, low)], directed=False)
    return bool((np.bincount(group)[group[pattern_p[low] <= 0.01]] >= 3).any())


def _stage(db: Floats, md_db: float, pattern_p: Floats, has_defect: bool) -> str:
    """The Hodapp-Parrish-Anderson stage, with its counts scaled to the 24-2 grid."""
    under_5, under_1, dim = (pattern_p <= 0.05).sum(), (pattern_p <= 0.01).sum(), db < 15
    both_halves = all((dim & _CENTRAL & half).any() for half in (_Y > 0, _Y < 0))
    if not has_defect and md_db > -6:
        return "none"
    if md_db < -12 or under_5 >= 27 or under_1 >= 14 or db[_CENTRAL].min() <= 0 or both_halves:
        return "severe"
    early = md_db > -6 and under_5 <= 12 and under_1 <= 4 and not dim[_CENTRAL].any()
    return "early" if early else "moderate"
