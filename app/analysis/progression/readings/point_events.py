"""Event analysis: each later field against the mean of two baseline fields, point by point."""

from collections.abc import Sequence
from datetime import date
from typing import cast

import numpy as np

from app.analysis.progression.readings.noise import Noise
from app.analysis.progression.readings.runs import Run
from app.domain.arrays import Floats, Ints
from app.domain.history import FollowUpField, PointChange, PointEvents, Progression
from app.domain.visual_field import Place

_LEAST_POINTS, _NARROWEST = 3, 0.7
_STATUSES = {3: Progression.LIKELY, 2: Progression.POSSIBLE}
"""The progression status when the same points are worse on three, or on two, fields in a row."""


def local_changes(db: Floats) -> tuple[Floats, Floats]:
    """Returns the baseline field, and each later field's change after diffuse loss is removed.

    Diffuse loss is removed because cataract, ageing or tiredness can cause it. `db` has one row for
    each field.
    """
    baseline = db[:2].mean(axis=0)
    changes = db[2:] - baseline
    seeing = baseline >= min(15, np.median(baseline))
    general = np.quantile(changes[:, seeing], 0.6, axis=1, keepdims=True)
    return baseline, changes - np.minimum(general, 0)


def point_events(run: Run, noise: Noise) -> PointEvents | None:
    """Finds field points that stay worse than in the two baseline fields. Needs three fields."""
    if len(days := run.days) < 3:
        return None
    db = run.on_one_scale
    baseline, changes = local_changes(db)
    limits = np.interp(baseline, noise.levels, noise.worse_from)
    # Points do not really improve, so those that seem to show this eye's own noise.
    limits *= max(_NARROWEST, float(np.quantile(changes / limits, 0.95)))
    worse = changes < -limits
    in_a_row = np.zeros(worse.shape, dtype=int)
    for i, row in enumerate(worse):
        in_a_row[i] = row * (in_a_row[i - 1] + 1)
    places = cast(Sequence[Place], run.layout.columns)
    fields = [_follow_up(day, places, row) for day, row in zip(days[2:], in_a_row, strict=True)]
    before, change = np.round([baseline, db[-1] - baseline], 1).tolist()
    points = map(PointChange, *zip(*places, strict=True), before, change, in_a_row[-1].tolist())
    met = (status for n, status in _STATUSES.items() if (in_a_row[-1] >= n).sum() >= _LEAST_POINTS)
    return PointEvents((days[0], days[1]), next(met, None), tuple(points), tuple(fields))


def _follow_up(day: date, places: Sequence[Place], in_a_row: Ints) -> FollowUpField:
    worse = tuple((x, y, n) for (x, y), n in zip(places, in_a_row.tolist(), strict=True) if n)
    once, twice, thrice = (sum(n >= count for *_, n in worse) for count in (1, 2, 3))
    return FollowUpField(day, once, twice, thrice, worse)
