"""Carrying a disc's contour from one scan to another."""

import numpy as np

from app.analysis.progression.discs.mismatch import other_eyes
from app.analysis.progression.discs.registration import register
from app.analysis.topography.wide_field import WideField
from app.domain.arrays import Floats


def carried(points_mm: Floats, source: WideField, target: WideField) -> Floats | None:
    """Points are about each field's own centre. None if the scans are not of one eye."""
    registered = register([source, target])
    if other_eyes(registered, np.arange(2), np.zeros(2, dtype=bool)).any():
        return None
    dx, dy, turn, grow = registered.movements[:, :4].T
    shift, factor = dx + 1j * dy, (1 + grow) * np.exp(1j * turn)
    points = (points_mm @ [1, 1j] - shift[0]) / factor[0] * factor[1] + shift[1]
    return np.column_stack([points.real, points.imag])
