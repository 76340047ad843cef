"""Finding the centre of the optic disc in a height map."""

import numpy as np
from scipy import ndimage

from app.analysis.topography.surface import Surface
from app.domain.arrays import Floats

_STEP_MM = 0.08
_WINDOW_MM = 1.3
_SETTLED_MM = 2e-4
_MAX_STEPS = 60


def find_centre(surface: Surface) -> tuple[float, float]:
    """Finds the disc's centre, as (x, y) in millimetres.

    The disc is steeper than the retina, even with no cup. So a search window is moved repeatedly
    towards the steepest ground inside it. The window is smaller than a 10-degree scan, so a wider
    scan gives the same centre.
    """
    x = _lattice(surface.x_mm[0], surface.x_mm[-1])
    y = _lattice(surface.y_mm[-1], surface.y_mm[0])
    slope_y, slope_x = np.array(np.gradient(surface.sample(x, y), _STEP_MM * 1000))
    centre_x, centre_y = _roughest_place(slope_x, slope_y, x, y)
    for _ in range(_MAX_STEPS):
        distance2 = (x - centre_x) ** 2 + (y[:, None] - centre_y) ** 2
        window = np.maximum(1 - distance2 / _WINDOW_MM**2, 0) ** 2
        window /= window.sum()
        energy = window * (
            (slope_x - np.vdot(window, slope_x)) ** 2 + (slope_y - np.vdot(window, slope_y)) ** 2
        )
        total = energy.sum()
        if total < 1e-12:
            break
        new_x, new_y = float(energy.sum(axis=0) @ x / total), float(energy.sum(axis=1) @ y / total)
        moved = np.hypot(new_x - centre_x, new_y - centre_y)
        centre_x, centre_y = new_x, new_y
        if moved < _SETTLED_MM:
            break
    return centre_x, centre_y


def _lattice(low_mm: float, high_mm: float) -> Floats:
    return np.arange(np.ceil(low_mm / _STEP_MM), np.floor(high_mm / _STEP_MM) + 1) * _STEP_MM


def _roughest_place(slope_x: Floats, slope_y: Floats, x: Floats, y: Floats) -> tuple[float, float]:
    """A first guess at the disc's centre: where the surface is most uneven, preferably mid-scan."""
    roughness = np.hypot(
        *(slope - ndimage.gaussian_filter(slope, 0.6 / _STEP_MM) for slope in (slope_x, slope_y))
    )
    roughness = ndimage.gaussian_filter(roughness, 0.35 / _STEP_MM, mode="constant")
    preference = np.exp(-0.5 * ((x - x.mean()) ** 2 + (y[:, None] - y.mean()) ** 2) / 1.2**2)
    row, column = np.unravel_index((roughness * preference).argmax(), roughness.shape)
    return float(x[column]), float(y[row])
