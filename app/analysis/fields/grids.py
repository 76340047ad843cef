"""Where a field's points lie, in right-eye layout, and which part of the disc serves each."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from app.analysis.fields.scales import scale_shift_db
from app.analysis.topography.morphology import SECTORS
from app.domain.arrays import Floats, Ints
from app.domain.inputs.measurements import MeasurementFields
from app.domain.visual_field import (
    BLIND_SPOT,
    GRIDS,
    NOT_SEEN_DB,
    Place,
    in_reading_order,
)

PLACES = tuple(place for place in GRIDS["24-2"] if place not in BLIND_SPOT)
NAMES = tuple(f"s{GRIDS['24-2'].index(place) + 1}" for place in PLACES)
_NAMED = {frozenset(places) - set(BLIND_SPOT): name for name, places in GRIDS.items()}
XY = np.array(PLACES, dtype=float)

# Garway-Heath et al., Ophthalmology 2000;107:1809, by the points' numbers.
_SERVED_BY = {
    "t": (23, 24, 25, 32, 33, 34),
    "ts": (29, 30, 31, 38, 39, 40, 41, 42, 47, 48),
    "ns": (28, 37, 43, 45, 46, 49, 50, 51, 52, 53, 54),
    "n": (18, 27, 36, 44),
    "ni": (1, 2, 3, 4, 5, 9, 10, 17),
    "ti": (6, 7, 8, 11, 12, 13, 14, 15, 16, 19, 20, 21, 22),
}
_SECTORS = np.array([[int(name[1:]) in _SERVED_BY[s] for s in SECTORS] for name in NAMES], float)


def place_of(x_deg: float, y_deg: float) -> Place:
    return round(x_deg, 1) + 0.0, round(y_deg, 1) + 0.0


def all_points(field: MeasurementFields) -> dict[Place, float]:
    """A field's thresholds on the Humphrey dB scale, by (x, y), row by row from the top."""
    db = [point.db for point in field.points]
    if shift := scale_shift_db(field):
        # An Octopus writes 0 where even its brightest stimulus was not seen.
        db = [max(round(each + shift, 2), 0) if each > 0 else NOT_SEEN_DB for each in db]
    return {place: db[n] if db[n] >= 0 else NOT_SEEN_DB for place, n in _positions(field).items()}


def places_of(field: MeasurementFields) -> tuple[Place, ...]:
    return tuple(_positions(field))


def _positions(field: MeasurementFields) -> dict[Place, int]:
    return _in_order(tuple([(p.x_deg, p.y_deg) for p in field.points]), field.is_mirrored)


@lru_cache(maxsize=64)
def _in_order(sent: tuple[Place, ...], is_mirrored: bool) -> dict[Place, int]:
    """Sorts a field's points row by row, and maps each to its index in the list that was sent."""
    positions = {place_of(-x if is_mirrored else x, y): n for n, (x, y) in enumerate(sent)}
    return {place: positions[place] for place in in_reading_order(positions)}


def sensitivities(field: MeasurementFields) -> dict[Place, float]:
    """A field's thresholds by (x, y), row by row from the top, without the blind spot."""
    points = all_points(field)
    for place in BLIND_SPOT:
        points.pop(place, None)
    return points


def grid_name(places: Sequence[Place]) -> str:
    return _NAMED.get(frozenset(places), f"{len(places)} points")


def nearest(places: Sequence[Place]) -> Ints:
    """For each field point, the index of the nearest 24-2 point in the same hemifield."""
    xy = np.array(places)
    apart = np.linalg.norm(xy[:, None] - XY, axis=2) + 1000 * (xy[:, 1:] * XY[:, 1] < 0)
    return np.asarray(apart.argmin(axis=1))


def sector_means(db: Floats) -> Floats:
    """Averages a 24-2 field's values within each Garway-Heath sector of the disc.

    The array's last axis must hold the field's points.
    """
    return np.asarray(db @ _SECTORS / _SECTORS.sum(axis=0))


def sectors_of(places: Sequence[Place]) -> Floats:
    """A matrix with a row for each field point, and a 1 for the disc sector that serves it."""
    return np.asarray(_SECTORS[nearest(places)])
