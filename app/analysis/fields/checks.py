"""Reliability and plausibility checks of a visual field."""

from collections.abc import Iterator

import numpy as np

from app.analysis.fields.grids import BLIND_SPOT, all_points
from app.domain.inputs.measurements import MeasurementFields
from app.domain.results import Action, Finding, Verdict

UNRELIABLE = "unreliable"

# False negatives rise with the damage itself, so they do not count.
_RATES = {"false_positive_rate": 0.15, "fixation_loss_rate": 0.33}
_HIGHEST_DB, _TOO_GOOD_DB = 50.0, 40.0


def field_findings(field: MeasurementFields) -> Iterator[Finding]:
    points = all_points(field)
    if (best := max(points.values())) > _HIGHEST_DB:
        text = (
            f"A point has {best:g} dB, over {_HIGHEST_DB:g}. Leave out points that were not tested."
        )
        yield Finding(
            "implausible_value", Action.FIX_METADATA, Verdict.UNUSABLE, text, best, _HIGHEST_DB
        )
    if (-27, 3) not in points and (27, 3) in points and (-21, 3) in points:
        text = "The grid reaches 27 degrees temporally, not nasally. Check eye and orientation."
        yield Finding("other_eye", Action.FIX_METADATA, Verdict.UNUSABLE, text, 27, 21)
    elif set(BLIND_SPOT) <= points.keys() and {(-15, 3), (-15, -3)} <= points.keys():
        own, around = points[15, -3], min(points.get((x, -3), 0) for x in (-21, -9))
        if points[-15, -3] < 5 and min(own, around) > 22:
            text = "The blind spot seems to lie nasally. Check eye and orientation."
            yield Finding(
                "other_eye", Action.FIX_METADATA, Verdict.SUSPECT, text, points[-15, -3], 5
            )
    for name, limit in _RATES.items():
        if (rate := getattr(field, name) or 0) > limit:
            text = f"{name} is {rate:.0%}, over {limit:.0%}."
            yield Finding(UNRELIABLE, Action.RETAKE, Verdict.UNUSABLE, text, rate, limit)
    if (high := float(np.quantile(list(points.values()), 0.9))) > _TOO_GOOD_DB:
        text = (
            f"A tenth of the points are over {high:g} dB, which nobody sees: over {_TOO_GOOD_DB:g}."
        )
        yield Finding(UNRELIABLE, Action.RETAKE, Verdict.UNUSABLE, text, high, _TOO_GOOD_DB)
