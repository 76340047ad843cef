"""The disc and its surrounding retina, resampled onto the grid that is used to compare visits."""

from dataclasses import dataclass

import numpy as np

from app.analysis.topography.frame import StandardDisc
from app.analysis.topography.surface import Surface
from app.domain.arrays import Bools, Floats

STEP_MM = 0.08
AXIS_MM = np.arange(-28, 29) * STEP_MM
X_MM, Y_MM = np.meshgrid(AXIS_MM, AXIS_MM[::-1])
R_MM = np.hypot(X_MM, Y_MM)

_EDGE_MM = 0.08
_LEAST_MEASURED = 0.6


@dataclass(frozen=True, eq=False)
class WideField:
    """A scan's smoothed heights out to 2.24 mm from the disc's centre, in right-eye layout.

    `known` is false where a height was interpolated, or copied from the scan's edge.
    """

    heights_um: Floats
    known: Bools


def wide_field(surface: Surface, disc: StandardDisc) -> WideField:
    wanted_x, wanted_y = disc.centre_mm[0] + AXIS_MM, disc.centre_mm[1] + AXIS_MM[::-1]
    x, y = surface.clamp(wanted_x, wanted_y)
    known = _within(wanted_x, surface.x_mm) & _within(wanted_y, surface.y_mm)[:, None]
    if surface.measured.all():
        heights = surface.sample(x, y)
    else:
        heights, share = surface.sample_each(
            x, y, surface.heights_um, surface.measured.astype(float)
        )
        known &= share > _LEAST_MEASURED
    plane = np.stack(np.broadcast_arrays(1.0, x, y[:, None]), axis=-1)
    ring = (R_MM > 0.9) & (R_MM < 1.4)
    return WideField(heights - plane @ np.linalg.lstsq(plane[ring], heights[ring])[0], known)


def _within(wanted_mm: Floats, pixels_mm: Floats) -> Bools:
    inside = (wanted_mm > pixels_mm.min() + _EDGE_MM) & (wanted_mm < pixels_mm.max() - _EDGE_MM)
    return np.asarray(inside)
