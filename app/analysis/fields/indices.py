"""The visual field index (VFI) and the glaucoma hemifield test of a 24-2 field.

Points are in the order of `grids.PLACES`.
"""

import numpy as np

from app.analysis.fields import grids
from app.analysis.fields.norms import LEVELS, Deviations, FieldNorms
from app.domain.arrays import Floats
from app.domain.visual_field import Hemifield

HEMIFIELD_LIMITS = "hemifield"
"""The key under which the norms store the five limits of the glaucoma hemifield test.

Two limits are for the difference between mirrored upper and lower zones (p = 1% and 3%). One is for
those zones' summed loss (p = 0.5%). Two bound the field's general height.
"""

_RING_WEIGHTS = np.array([3.29, 1.28, 0.79, 0.57, 0.45])[
    (np.abs(grids.XY).max(axis=1) // 6).astype(int)
]
_UPPER_ZONES = (
    ((-9, 3), (-3, 3), (3, 3)),
    ((-9, 9), (-3, 9), (3, 9), (9, 9)),
    ((-27, 3), (-21, 3), (-15, 3), (-21, 9), (-15, 9)),
    ((-15, 15), (-9, 15), (-3, 15), (3, 15), (-9, 21), (-3, 21)),
    ((9, 15), (15, 15), (3, 21), (9, 21)),
)
_ZONES = np.array(
    [
        [[(x, side * y) in zone for x, y in grids.PLACES] for zone in _UPPER_ZONES]
        for side in (1, -1)
    ]
)
_ZONE_WEIGHTS = _ZONES / np.sqrt(_ZONES.sum(axis=2, keepdims=True))


def vfi_percent(db: Floats, found: Deviations, norms: FieldNorms) -> float:
    """The visual field index (Bengtsson and Heijl, 2008), as a percentage of a normal field."""
    name = "pattern_db" if found.md_db >= -20 else "total_db"
    is_depressed = norms.levels(name, getattr(found, name)) < 1
    left = np.where(is_depressed, 1 - np.abs(found.total_db) / (db - found.total_db), 1)
    return round(100 * float(left * (db >= 0) @ _RING_WEIGHTS / _RING_WEIGHTS.sum()), 1)


def zone_scores(pattern_db: Floats, norms: FieldNorms) -> Floats:
    """Scores the five upper and five lower zones of the glaucoma hemifield test.

    Scores are divided by the square root of the zone's point count, so one limit fits every zone.
    """
    level, at_1_percent = (
        norms.levels("pattern_db", pattern_db),
        norms.limits["pattern_db"][LEVELS.index(0.01)],
    )
    scores = np.where(
        level <= 0.01, 10 * pattern_db / at_1_percent, 2 * (level <= 0.05) + 3 * (level <= 0.02)
    )
    return np.asarray(_ZONE_WEIGHTS @ scores)


def hemifield(found: Deviations, norms: FieldNorms) -> Hemifield | None:
    """The glaucoma hemifield test (Asman and Heijl, 1992), with limits fitted to our own norms.

    None if the norms hold no such limits.
    """
    if HEMIFIELD_LIMITS not in norms.limits:
        return None
    outside, borderline, both, low, high = norms.limits[HEMIFIELD_LIMITS]
    upper, lower = zone_scores(found.pattern_db, norms)
    apart, height = np.abs(upper - lower).max(), (found.total_db - found.pattern_db)[0]
    if height > high:
        return "abnormally_high"
    if apart > outside or (upper + lower).max() > both:
        return "outside_normal_limits"
    if apart > borderline:
        return "borderline_and_general_reduction" if height < low else "borderline"
    return "general_reduction" if height < low else "within_normal_limits"
