"""Finds field loss that is abnormal at any age, for use when the age norms do not apply."""

from collections.abc import Mapping

import numpy as np

from app.analysis.fields import clusters
from app.analysis.fields.norms import FieldNorms, places_with_norms
from app.domain.visual_field import Place

_LENIENT_AGE = 90
"""Gross loss is judged by a 90-year-old's norms, so that no healthy eye of any age is flagged."""

_DEEP_DB, _DEEP_POINTS, _WHOLE_DB = -12, 5, -6
_BLIND_SHARE = 0.25


def by_lenient_norms(points: Mapping[Place, float], norms: FieldNorms) -> str | None:
    """Describes gross loss in a white-on-white field of size III or larger, if there is any."""
    places = places_with_norms(tuple(points))
    if len(places) < 2 * _DEEP_POINTS:
        return None
    total_db = np.array([points[each] for each in places])
    total_db -= norms.on(places).expected_db(_LENIENT_AGE)
    is_deep = total_db <= _DEEP_DB
    if is_deep.sum() >= _DEEP_POINTS and clusters.has_cluster(places, np.where(is_deep, 0.0, 1)):
        return f"{is_deep.sum()} points are {-_DEEP_DB} dB or more below normal for any age."
    if total_db.mean() <= _WHOLE_DB:
        return f"The whole field is at least {-total_db.mean():.0f} dB below normal for any age."
    return None


def by_unseen_points(points: Mapping[Place, float]) -> str | None:
    """Reports gross loss if a quarter of a field's points are blind, whatever the test method."""
    places = places_with_norms(tuple(points))
    unseen = sum(points[each] <= 0 for each in places)
    if unseen >= max(_BLIND_SHARE * len(places), _DEEP_POINTS):
        return (
            f"{unseen} of the field's {len(places)} points are blind or nearly so (0 dB or less)."
        )
    return None
