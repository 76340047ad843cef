"""Aligns an eye's disc scans with each other, by shift, rotation, magnification and tilt.

Every scan is aligned to the median of all scans, so a poor first scan does no special harm. The
median of the scans' adjustments is kept at zero, so that the scans cannot drift together.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from app.analysis.topography.wide_field import AXIS_MM, R_MM, STEP_MM, X_MM, Y_MM, WideField
from app.domain.arrays import Bools, Floats

_ROUNDS, _FURTHEST_STEPS = 6, 11
_SLIGHT_MM = STEP_MM / 8
_OUTLIER_UM = 50.0

# Shift in x and y (mm), rotation (radians), magnification; then datum and tilt, which are free.
_PRIOR_SD = np.array([0.2, 0.2, 0.05, 0.015, 1e4, 1e4, 1e4])
_MAGNIFICATION = 3
_NOISE_UM = 40.0
"""The noise in a pixel's height that is assumed when disc scans are aligned.

It is doubled, because neighbouring pixels share their noise.
"""


@dataclass(frozen=True, eq=False)
class Registered:
    """An eye's disc scans after alignment, stacked on one grid. `template_um` is their median."""

    heights_um: Floats
    known: Bools
    template_um: Floats
    movements: Floats

    def noise_weights(self) -> Floats:
        return _noise_weights(slope_of(self.template_um))


def register(fields: Sequence[WideField]) -> Registered:
    splines = [ndimage.spline_filter(field.heights_um, mode="mirror") for field in fields]
    heights = np.array([field.heights_um for field in fields])
    known = np.array([field.known for field in fields])
    movements = np.zeros((len(fields), len(_PRIOR_SD)))
    shifts = _rough_shifts(heights, known)
    movements[:, :2] = shifts - np.median(shifts, axis=0)

    resampled_at = np.zeros_like(movements)

    def resample(scans: Bools) -> None:
        for i in np.flatnonzero(scans).tolist():
            heights[i], known[i] = _moved(splines[i], fields[i].known, movements[i])
        resampled_at[scans] = movements[scans]

    resample(np.asarray(movements.any(axis=1)))
    for left in reversed(range(_ROUNDS if len(fields) > 1 else 0)):
        before, (step, effects) = movements.copy(), _step(heights, known, movements)
        movements += step
        movements -= np.median(movements, axis=0)
        # A slight move follows the gradient, which is far quicker. The last is always exact.
        heights += np.tensordot(movements - before, effects, axes=1)
        furthest_mm = np.abs(movements - resampled_at)[:, :4] @ [1, 1, AXIS_MM[-1], AXIS_MM[-1]]
        resample((furthest_mm > _SLIGHT_MM) | (left == 0))
    return Registered(heights, known, _template(heights, known), movements)


def slope_of(heights_um: Floats) -> Floats:
    """The steepness of a height map at each pixel, in um per um."""
    return np.asarray(np.hypot(*_gradient(heights_um)) / 1000)


def effects_of_movement(template_um: Floats) -> Floats:
    """How a height map changes with a unit of shift, rotation, magnification, offset and tilt."""
    gx, gy = _gradient(template_um)
    turn, grow = gy * X_MM - gx * Y_MM, gx * X_MM + gy * Y_MM
    return np.array([gx, gy, turn, grow, np.ones_like(gx), X_MM, Y_MM])


def _rough_shifts(heights: Floats, known: Bools) -> Floats:
    """Estimates each scan's shift in mm by cross-correlating fine detail. Small shifts give 0.

    The Gauss-Newton alignment needs this first guess, because it cannot correct large shifts. Large
    shifts arise when a new rim notch moves the disc's detected centre, by up to 0.5 mm.
    """
    relief = np.tanh((heights - ndimage.gaussian_filter(heights, (0, 2.5, 2.5))) / 20) * known
    typical = ((relief - relief.mean(axis=0)) ** 2).sum(axis=(1, 2)).argmin()
    spectra = fft.rfft2(relief, (72, 72))
    reach = np.arange(-_FURTHEST_STEPS, _FURTHEST_STEPS + 1)
    matches = fft.irfft2(spectra * spectra[typical].conj())[:, reach[:, None], reach]
    best = np.unravel_index(matches.reshape(len(heights), -1).argmax(axis=1), matches.shape[1:])
    shifts = np.column_stack([reach[best[1]], -reach[best[0]]])
    return np.asarray(STEP_MM * shifts * (np.abs(shifts).max(axis=1, keepdims=True) > 2))


def _template(heights: Floats, known: Bools) -> Floats:
    """The median height map of the scans, using at each pixel only the scans that measured it."""
    used = known | ~known.any(axis=0)
    ordered, count = np.sort(np.where(used, heights, np.inf), axis=0), used.sum(axis=0)
    middle = np.take_along_axis(ordered, np.stack([(count - 1) // 2, count // 2]), axis=0)
    return np.asarray(middle.mean(axis=0))


def _gradient(heights: Floats) -> tuple[Floats, Floats]:
    """A height map's gradient in um per mm, along x and y."""
    down, across = np.array(np.gradient(heights, STEP_MM))
    return across, -down


def _noise_weights(slope: Floats) -> Floats:
    """Weights steep pixels less, because they are up to 2.5 times noisier than flat retina."""
    return np.asarray(1 / (1 + 1.5 * np.minimum(slope, 1)) ** 2)


def _step(heights: Floats, known: Bools, movements: Floats) -> tuple[Floats, Floats]:
    """One Gauss-Newton step in aligning disc scans. Returns the step and its Jacobian."""
    template = _template(heights, known)
    layers = effects_of_movement(template)
    # A cup that widens looks magnified, so only the retina around the disc may vote on that.
    votes = layers.copy()
    votes[_MAGNIFICATION] *= np.clip((R_MM - 0.9) / 0.3, 0, 1)
    effects, votes = layers.reshape(7, -1), votes.reshape(7, -1)
    noise = _noise_weights(slope_of(template))
    residual = template - heights
    weights = known * noise / (1 + noise * (residual / _OUTLIER_UM) ** 2) / _NOISE_UM**2
    weights, residual = weights.reshape(len(heights), -1), residual.reshape(len(heights), -1)
    products = (votes[:, None] * effects).reshape(49, -1)
    normal = (weights @ products.T).reshape(-1, 7, 7) + np.diag(1 / _PRIOR_SD**2)
    pull = (weights * residual) @ votes.T - movements / _PRIOR_SD**2
    return np.asarray(np.linalg.solve(normal, pull[..., None])[..., 0]), layers


def _moved(spline: Floats, known: Bools, movement: Floats) -> tuple[Floats, Bools]:
    dx, dy, turn, grow, datum, tilt_x, tilt_y = movement
    x = dx + (1 + grow) * (np.cos(turn) * X_MM - np.sin(turn) * Y_MM)
    y = dy + (1 + grow) * (np.sin(turn) * X_MM + np.cos(turn) * Y_MM)
    places = np.array([AXIS_MM[-1] - y, x - AXIS_MM[0]]) / STEP_MM
    heights = ndimage.map_coordinates(spline, places, mode="mirror", prefilter=False)
    last = len(known) - 1
    row, column = (places + 0.5).astype(int).clip(0, last)
    still_known = known[row, column] & ((places >= 0) & (places <= last)).all(axis=0)
    return heights + datum + tilt_x * X_MM + tilt_y * Y_MM, still_known
