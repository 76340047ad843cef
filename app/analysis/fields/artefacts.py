"""Recognises artefacts in a visual field: a drooping lid, a lens's rim or a tired patient."""

from collections.abc import Mapping

import numpy as np

from app.domain.arrays import Bools, Floats
from app.domain.results import MISSED_LIGHTS, Doubt
from app.domain.visual_field import Place

_FALLEN_DB, _STEADY_DB, _SOUND_DB = 8, 2, 20
_TOP_DEGREES, _LID_DEGREES, _RIM_DEGREES = 20, 12, 20.5
_RIM_POINTS, _RIM_TEMPORAL_POINTS = 6, 3
_MANY_FALSE_NEGATIVES, _SOME_FALSE_NEGATIVES = 0.33, 0.2
_SEVERE_DB = 12
_FIRST_TESTED = 9, 9
"""The x and y, in degrees, at which a Humphrey perimeter starts testing each quadrant."""

_LID = "Sensitivity has fallen only at the top of the field, as when the upper lid droops."
_RIM = "Sensitivity has fallen only in the outer ring, as when a trial lens's rim blocks the view."
_CLOVER = "Sensitivity is low except at the four spots tested first, as when a patient tires."
_TIRED = "Sensitivity is low and there are {:.0%} false negatives, as when a patient tires."


def artefact_in(
    points: Mapping[Place, float],
    expected: Mapping[Place, float],
    false_negative_rate: float | None,
) -> Doubt | None:
    """Looks for an artefact by comparing a field with `expected`: earlier fields, or the norms."""
    if len(places := [place for place in points if place in expected]) < 40:
        return None
    before, now = (np.array([each[p] for p in places]).clip(0) for each in (expected, points))
    if before.mean() < _SOUND_DB:
        # In a badly damaged field, real loss has these shapes too.
        return None
    (x, y), fall = np.array(places).T, before - now
    has_fallen = (fall >= _FALLEN_DB) & (before >= _SOUND_DB)

    def is_steady(region: Bools) -> bool:
        return bool(fall[region].mean() < _STEADY_DB and has_fallen[region].sum() <= 1)

    top, rim = y >= _TOP_DEGREES, np.hypot(x, y) >= _RIM_DEGREES
    if top.any() and not top.all() and _is_a_lid(fall, y) and is_steady(y < _LID_DEGREES):
        return Doubt("lid", _LID)
    lost = has_fallen & rim
    is_a_ring = lost.sum() >= _RIM_POINTS and (lost & (x > 0)).sum() >= _RIM_TEMPORAL_POINTS
    if is_a_ring and not rim.all() and is_steady(~rim):
        return Doubt("lens_rim", _RIM)
    return _tiring(fall, now, x, y, false_negative_rate or 0)


def _is_a_lid(fall: Floats, y: Floats) -> bool:
    """Detects a drooping lid: an even loss in the top row, with the next row not much worse."""
    top, beneath = fall[y >= _TOP_DEGREES], fall[(y >= _LID_DEGREES) & (y < _TOP_DEGREES)]
    is_even = np.quantile(top, 0.25) >= _FALLEN_DB / 2 and (y < _LID_DEGREES).any()
    return bool(is_even and top.mean() >= max(_FALLEN_DB, beneath.sum() / max(len(beneath), 1) - 3))


def _tiring(fall: Floats, now: Floats, x: Floats, y: Floats, rate: float) -> Doubt | None:
    first = (np.abs(x) == _FIRST_TESTED[0]) & (np.abs(y) == _FIRST_TESTED[1])
    has_held = first.sum() == 4 and now[first].min() >= now[~first].mean() + _FALLEN_DB / 2
    if has_held and fall[first].mean() <= fall[~first].mean() - _FALLEN_DB / 2:
        # Real constriction spares the centre more than it does these spots.
        centre = np.hypot(x, y) < 5
        stands_out = centre.any() and fall[centre].mean() >= fall[first].mean() + _FALLEN_DB / 2
        if stands_out or rate >= _SOME_FALSE_NEGATIVES:
            return Doubt("tiring", _CLOVER)
    if rate < _MANY_FALSE_NEGATIVES or fall.mean() < _STEADY_DB:
        return None
    # False negatives also rise with real damage, so alone they explain no severe loss.
    if fall.mean() < _SEVERE_DB:
        return Doubt("tiring", _TIRED.format(rate))
    return Doubt(MISSED_LIGHTS, f"With {rate:.0%} false negatives, the loss may be an artefact.")
