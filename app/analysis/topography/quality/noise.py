"""Quality checks for a noisy height map, and for eye movement between two scan lines."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from app.analysis.topography.frame import R_MM, StandardDisc
from app.analysis.topography.quality.rule import Rule
from app.analysis.topography.surface import Surface
from app.domain.arrays import Bools, Floats
from app.domain.results import Action, Finding

_PIXEL_NOISE = Rule(
    "noisy", Action.RETAKE,
    "The scan is noisy: neighbouring heights scatter by {value:.0f} um; the limit is {limit:.0f} "
    "um. Repeat the scan.",
)  # fmt: skip
_RIPPLE = Rule(
    "noisy", Action.RETAKE,
    "The scan is noisy: the retina around the disc ripples by {value:.0f} um; the limit is "
    "{limit:.0f} um. Repeat the scan.",
    suspect=14, unusable=20,
)  # fmt: skip
_JUMP = Rule(
    "motion", Action.RETAKE,
    "The height jumps by {value:.0f} um between two scan lines, as when the eye moves; the limit "
    "is {limit:.0f} um. Repeat the scan.",
    suspect=33, unusable=55,
)  # fmt: skip

_BLURRED_SPECKLE_UM = 18, 29
"""Two limits for a smoothed scan's noise: above the first it is suspect, above the second unusable.

Noise at these limits can shift the probability of glaucoma by about 0.07 and 0.12 (90th
percentiles).
"""
_GROSS_SPECKLE_UM = 75, 110
"""The same two limits for a scan's raw noise, beyond which the scanner is probably faulty."""

_BIN_MM = 0.09
_RETINA = (R_MM > 0.7) & (R_MM < 1.1)


def check_noise(surface: Surface, on_disc: Bools, disc: StandardDisc) -> list[Finding]:
    speckle = _speckle_rule(surface).check(_pixel_noise_um(surface, on_disc))
    return speckle or _RIPPLE.check(_ripple_um(disc))


def _speckle_rule(surface: Surface) -> Rule:
    """Builds the check of a scan's pixel noise, with limits that suit the size of its pixels."""
    suspect, unusable = (
        round(min(raw, blurred / surface.noise_kept))
        for raw, blurred in zip(_GROSS_SPECKLE_UM, _BLURRED_SPECKLE_UM, strict=True)
    )
    return replace(_PIXEL_NOISE, suspect=suspect, unusable=unusable)


def check_motion(surface: Surface) -> list[Finding]:
    """Checks a scan for eye movement, seen as a jump between rows or between bands of rows."""
    across = max(round(_BIN_MM / surface.pixel_x_mm), 1)
    down = max(round(_BIN_MM / surface.pixel_y_mm), 1)
    heights = np.where(surface.measured, surface.heights_um, np.nan)
    lines = _binned(heights.T, across).T
    jump_um = _jump_um(_step_energy(lines), allowance=0)
    if down > 1:
        # Between bands, a steep wall or a vessel is a step too, but shows between columns as well.
        bands = _binned(lines, down)
        allowance = 2 * _step_energy(bands.T).max(initial=0)
        jump_um = max(jump_um, _jump_um(_step_energy(bands), allowance))
    return _JUMP.check(jump_um)


def _pixel_noise_um(surface: Surface, on_disc: Bools) -> float:
    """Immerkaer's estimate of a scan's pixel noise, as an RMS so that sparse spikes count too."""
    box = np.ix_(on_disc.any(axis=1), on_disc.any(axis=0))
    heights = np.where(surface.measured[box], surface.heights_um[box], np.nan)
    residual = np.diff(np.diff(heights, 2, axis=0), 2, axis=1) / 6
    residual = residual[np.isfinite(residual)]
    return float(np.sqrt(np.mean(residual**2))) if residual.size else 0.0


def _ripple_um(disc: StandardDisc) -> float:
    fine = disc.heights_um - ndimage.gaussian_filter(disc.heights_um, 2, mode="nearest")
    return 1.4826 * float(np.median(np.abs(fine[_RETINA])))


def _binned(heights: Floats, rows: int) -> Floats:
    """Averages a scan's rows in groups. A mean is NaN if over 25% of its pixels are missing."""
    if rows == 1:
        return heights
    groups = heights[: len(heights) // rows * rows].reshape(-1, rows, heights.shape[1])
    if np.isfinite(means := np.full(rows, 1 / rows) @ groups).all():
        return np.asarray(means)
    known, ones = np.isfinite(groups), np.ones(rows)
    count = ones @ known.astype(float)
    means = ones @ np.where(known, groups, 0) / np.maximum(count, 1)
    return np.where(count >= 0.75 * rows, means, np.nan)


def _step_energy(heights: Floats) -> Floats:
    """The mean squared jump in height between each row of a scan and the next.

    Jumps are found by seventh-order differences, which ignore the retina's smooth slopes.
    """
    steps = np.diff(heights, 7, axis=0) / 20
    known = np.isfinite(steps)
    count = known.sum(axis=1)
    enough = count >= max(heights.shape[1] // 4, 8)
    return np.asarray((np.where(known, steps, 0) ** 2).sum(axis=1)[enough] / count[enough])


def _jump_um(energy: Floats, allowance: float) -> float:
    """The largest jump in height between two rows, after subtracting the effect of noise."""
    if not energy.size:
        return 0.0
    return float(np.sqrt(max(energy.max() - max(3 * np.median(energy), allowance), 0)))
