"""The geometry of a hexagonal sheet of map units."""

import numpy as np
from scipy.spatial.distance import cdist

from app.domain.arrays import Floats


def unit_places(rows: int, columns: int) -> Floats:
    """The position of each map unit, in row-major order. Neighbours are 1 apart.

    As in MiniSom, the last column and every second one before it sit half a unit higher.
    """
    row, column = np.indices((rows, columns)).reshape(2, -1)
    return np.column_stack([row - 0.5 * ((columns - column) % 2), column * np.sqrt(3) / 2])


def unit_distances(rows: int, columns: int) -> Floats:
    places = unit_places(rows, columns)
    return np.asarray(cdist(places, places))


def u_matrix(codebook: Floats) -> Floats:
    """Each unit's mean distance to its neighbours, in the space of the features."""
    rows, columns, _ = codebook.shape
    units = codebook.reshape(rows * columns, -1)
    beside = np.isclose(unit_distances(rows, columns), 1)
    heights = (cdist(units, units) * beside).sum(axis=1) / beside.sum(axis=1)
    return np.asarray(heights.reshape(rows, columns))
