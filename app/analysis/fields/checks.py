"""Reliability and plausibility checks of a visual field."""

from collections.abc import Iterator, Sequence

import numpy as np

from app.analysis.fields.grids import all_points
from app.domain.inputs.measurements import MD, MeasurementFields
from app.domain.results import Action, Finding, Verdict
from app.domain.visual_field import BLIND_SPOT

UNRELIABLE = "unreliable"
HIGHEST_MD_DB = 3.0
"""The highest MD accepted without thresholds. None of 262 healthy fields exceeded +2.4 dB."""
MEAN_DEFECT = "An Octopus prints loss as a positive mean defect: change its sign."

# False negatives rise with the damage itself, so they do not count.
_RATES = {"false_positive_rate": 0.15, "fixation_loss_rate": 0.33}
_HIGHEST_DB, _TOO_GOOD_DB = 50.0, 40.0
_DEVIATIONS_DB = -50.0, 12.0
_CHECK_THE_EYE = "Check which eye was tested, and whether the field is mirrored."


def why_not_thresholds(db: Sequence[float]) -> str | None:
    """Explains why a field's values look like deviations or missing-data codes, not thresholds.

    Returns None for plausible thresholds. Perimeters write -1 or -2 for a stimulus not seen.
    """
    negative = {each for each in db if each < 0}
    if len(negative) > 1 and _DEVIATIONS_DB[0] < min(db) <= max(db) < _DEVIATIONS_DB[1]:
        return "The field's values look like deviations from normal. Send thresholds instead."
    # Such as -999, -99 and -9, which mark missing values in statistics programs.
    if (lowest := min(negative, default=0)) <= _DEVIATIONS_DB[0] or negative - {-1, -2} == {-9}:
        return (
            f"A field point has the value {lowest:g}, which could mean not tested or not seen. "
            "Leave out a point that was not tested, and give -2 for one that was not seen."
        )
    return None


def index_findings(field: MeasurementFields) -> Iterator[Finding]:
    """Checks the quality of a visual field that has global indices, such as MD, but no points."""
    if (md_db := field.values[MD]) > HIGHEST_MD_DB:
        text = (
            f"The MD is {md_db:+g} dB. An MD over {HIGHEST_MD_DB:+g} dB is too good to be true. "
            f"{MEAN_DEFECT} If the sign is right, repeat the test."
        )
        yield Finding(
            "implausible_value", Action.FIX_METADATA, Verdict.UNUSABLE, text, md_db, HIGHEST_MD_DB
        )
    yield from _high_rates(field)


def _high_rates(field: MeasurementFields) -> Iterator[Finding]:
    for name, limit in _RATES.items():
        if (rate := getattr(field, name) or 0) > limit:
            text = f"The {name.replace('_', ' ')} is {rate:.0%}, over the limit of {limit:.0%}."
            yield Finding(UNRELIABLE, Action.RETAKE, Verdict.UNUSABLE, text, rate, limit)


def field_findings(field: MeasurementFields) -> Iterator[Finding]:
    points = all_points(field)
    if text := why_not_thresholds(sent := [point.db for point in field.points]):
        yield Finding(
            "implausible_value", Action.FIX_METADATA, Verdict.UNUSABLE, text, min(sent), 0
        )
    if (best := max(points.values())) > _HIGHEST_DB:
        text = (
            f"A field point has {best:g} dB, and a threshold cannot be over {_HIGHEST_DB:g} dB. "
            "Leave out points that were not tested."
        )
        yield Finding(
            "implausible_value", Action.FIX_METADATA, Verdict.UNUSABLE, text, best, _HIGHEST_DB
        )
    if (-27, 3) not in points and (27, 3) in points and (-21, 3) in points:
        text = f"The field reaches 27 degrees temporally, instead of nasally. {_CHECK_THE_EYE}"
        yield Finding("other_eye", Action.FIX_METADATA, Verdict.UNUSABLE, text, 27, 21)
    elif set(BLIND_SPOT) <= points.keys() and {(-15, 3), (-15, -3)} <= points.keys():
        own, around = points[15, -3], min(points.get((x, -3), 0) for x in (-21, -9))
        if points[-15, -3] < 5 and min(own, around) > 22:
            text = f"The blind spot seems to lie on the nasal side. {_CHECK_THE_EYE}"
            yield Finding(
                "other_eye", Action.FIX_METADATA, Verdict.SUSPECT, text, points[-15, -3], 5
            )
    yield from _high_rates(field)
    high = float(np.quantile(list(points.values()), 0.9)) if best > _TOO_GOOD_DB else best
    if high > _TOO_GOOD_DB:
        text = (
            f"A tenth of the field reads {high:.0f} dB or more, which is better than anyone sees."
        )
        yield Finding(UNRELIABLE, Action.RETAKE, Verdict.UNUSABLE, text, high, _TOO_GOOD_DB)
