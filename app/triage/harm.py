"""A score of how much sight an eye may lose. It orders the worklist, and is not a prognosis."""

from collections.abc import Sequence

import numpy as np

from app.analysis.progression.readings.measures import FIELD, MEAN_DEVIATION, RNFL
from app.analysis.progression.readings.reading import Reading
from app.analysis.progression.summary import speed_of
from app.domain.history import LossFinding

_HORIZON_AGE, _USUAL_AGE, _LEAST_YEARS = 90, 68, 3
_CENTRAL_DEGREES, _CENTRAL_LOSS_DB, _CENTRAL_WEIGHT = 5, 15, 1.5

_SPEED_OF_ANY_EYE = 0.05
_YEARS_TO_LOSE_ALL = 15
"""The years in which fast progression takes an eye from healthy to blind."""


def likely_harm(
    findings: Sequence[LossFinding],
    readings: Sequence[Reading],
    age_years: float | None,
) -> float:
    """Scores from 0 to 1 how much sight an eye stands to lose.

    The score rises with the damage so far, the rate of loss, the years of life ahead, and loss near
    fixation. `readings` are the eye's reliable exams in date order.
    """
    fast = {measure.name: measure.fast for each in readings for measure in each.values}
    years_ahead = max(_HORIZON_AGE - (age_years or _USUAL_AGE), _LEAST_YEARS)
    # One sector of six is a smaller loss than the whole at the same rate.
    speeds = (speed_of(each, fast) * (1 if each.where == "g" else 0.5) for each in findings)
    to_come = (_SPEED_OF_ANY_EYE + max(speeds, default=0)) * years_ahead / _YEARS_TO_LOSE_ALL
    is_central = any(each.where == "t" for each in findings) or _has_central_loss(readings)
    harm = (2 * _damage(readings) + to_come) * (_CENTRAL_WEIGHT if is_central else 1)
    return harm / (harm + 3)


def _damage(readings: Sequence[Reading]) -> float:
    """An eye's damage from 0 (healthy) to 1, by its latest field, or else its latest RNFL scan."""
    for lost_to_healthy in ({FIELD: (0, 30), MEAN_DEVIATION: (-30, 0)}, {RNFL: (30, 100)}):
        for measure, values in (pair for r in readings[::-1] for pair in r.values.items()):
            if measure in lost_to_healthy:
                whole = values.on(values.layout) @ values.layout.shares
                return float(np.interp(whole, lost_to_healthy[measure], (1, 0)))
    return 0.0


def _has_central_loss(readings: Sequence[Reading]) -> bool:
    field = next((r.measurement for r in readings[::-1] if FIELD in r.values), None)
    central = (
        p for p in (field.points if field else ()) if np.hypot(p.x_deg, p.y_deg) <= _CENTRAL_DEGREES
    )
    return any(point.db < _CENTRAL_LOSS_DB for point in central)
