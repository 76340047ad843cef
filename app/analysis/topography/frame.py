"""The standard frame: the centred, levelled grid onto which every disc scan is resampled."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from app.analysis.topography.centring import find_centre
from app.analysis.topography.surface import Surface
from app.domain.arrays import Floats

FRAME = "disc-1"
"""The version of the disc grid and features, stored in models. Change it if either changes."""

RADIUS_MM = 1.2
STEP_MM = 0.04
AXIS_MM = np.linspace(-RADIUS_MM, RADIUS_MM, 61)
X_MM, Y_MM = np.meshgrid(AXIS_MM, AXIS_MM[::-1])
R_MM = np.hypot(X_MM, Y_MM)
INSIDE = R_MM <= RADIUS_MM + 1e-9
SURROUND = INSIDE & (R_MM >= 0.9)


@dataclass(frozen=True, eq=False)
class StandardDisc:
    """A disc's heights in micrometres above the surrounding retina, on a fixed 61 x 61 grid.

    The grid is `X_MM`, `Y_MM`, in right-eye layout: +x is nasal and +y superior, with row 0
    superior. `centre_mm` is the disc's position in the scan. `extended_share` is the fraction of
    the analysed circle that lay outside the scan and was filled with heights from the scan's edge.
    """

    heights_um: Floats
    centre_mm: tuple[float, float] = (0.0, 0.0)
    extended_share: float = 0.0

    @cached_property
    def _spline(self) -> Floats:
        # Odd reflection keeps the slope at the grid's edge, which the circle touches.
        padded = np.pad(self.heights_um, 4, mode="reflect", reflect_type="odd")
        return np.asarray(ndimage.spline_filter(padded, mode="mirror"))

    def at(self, x_mm: Floats, y_mm: Floats) -> Floats:
        """Interpolates the disc's heights at any positions, by cubic spline."""
        places = [(RADIUS_MM - y_mm) / STEP_MM + 4, (RADIUS_MM + x_mm) / STEP_MM + 4]
        return np.asarray(
            ndimage.map_coordinates(self._spline, places, mode="mirror", prefilter=False)
        )

    def mirrored(self) -> "StandardDisc":
        """The disc flipped left to right, as if its scan had been labelled as the other eye."""
        x_mm, y_mm = self.centre_mm
        return replace(self, heights_um=self.heights_um[:, ::-1], centre_mm=(-x_mm, y_mm))

    def negated(self) -> "StandardDisc":
        """The disc with its heights negated, as if depths had been sent as heights."""
        return replace(self, heights_um=-self.heights_um)


def standardise(surface: Surface) -> StandardDisc:
    """Centres a scan on the disc and levels it.

    The tilt is measured on a ring of retina, 0.9 to 1.2 mm from the disc's centre.
    """
    centre_x, centre_y = find_centre(surface)
    wanted_x, wanted_y = centre_x + AXIS_MM, centre_y + AXIS_MM[::-1]
    x, y = surface.clamp(wanted_x, wanted_y)
    heights = surface.sample(x, y)
    # The plane is taken at the clamped positions, so an extended margin carries no tilt.
    plane = np.stack(np.broadcast_arrays(1.0, x, y[:, None]), axis=-1)
    tilt = np.linalg.lstsq(plane[SURROUND], heights[SURROUND])[0]
    extended = (np.abs(x - wanted_x) > surface.pixel_x_mm / 2) | (
        np.abs(y - wanted_y)[:, None] > surface.pixel_y_mm / 2
    )
    return StandardDisc(
        heights - plane @ tilt, (centre_x, centre_y), float(extended[INSIDE].mean())
    )
