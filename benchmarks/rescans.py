"""The same disc as other scans would give it. Every change here is simulated."""

from dataclasses import replace

import numpy as np
from scipy.interpolate import RectBivariateSpline


def axes_um(scan):
    rows, columns = scan.heights_um.shape
    down = (np.arange(rows) - (rows - 1) / 2) * scan.pixel_y_um
    return down, (np.arange(columns) - (columns - 1) / 2) * scan.pixel_x_um


def rescan(scan, size=None, pixel_um=None, shift_um=(0, 0)):
    """Resample by cubic spline about the middle of the scan, not about the disc."""
    down, across = axes_um(scan)
    size, pixel_um = size or len(across), pixel_um or scan.pixel_x_um
    grid = (np.arange(size) - (size - 1) / 2) * pixel_um
    heights = RectBivariateSpline(down, across, scan.heights_um)(
        (grid + shift_um[0]).clip(down[0], down[-1]),
        (grid + shift_um[1]).clip(across[0], across[-1]),
    )
    return replace(scan, heights_um=heights, pixel_x_um=pixel_um, pixel_y_um=pixel_um)


def any_direction(length, rng):
    angle = rng.uniform(0, 2 * np.pi)
    return length * np.cos(angle), length * np.sin(angle)


def added(scan, heights_um):
    return replace(scan, heights_um=scan.heights_um + heights_um)


def tilted(scan, rng, slope=0.1):
    down, across = axes_um(scan)
    slope_down, slope_across = any_direction(slope, rng)
    return added(scan, slope_down * down[:, None] + slope_across * across)


def noisy(scan, rng, sd_um):
    return added(scan, rng.normal(0, sd_um, scan.heights_um.shape))


def as_cslo(scan, centre_mm, rng):
    """With 6 to 10 vessels of 30 to 90 um, curvature of up to 25 um/mm2, and 25 um of speckle.

    Training simulates these in another way, on the resampled disc.
    """
    down, across = axes_um(scan)
    x = (across if scan.eye == "OD" else -across) / 1000 - centre_mm[0]
    place = x + 1j * (-down[:, None] / 1000 - centre_mm[1])
    r, heights = np.abs(place), 0.0
    courses = rng.permutation([55, 80, 105, 130, -55, -80, -105, -130, 10, 175])
    for degrees in courses[: rng.integers(6, 11)]:
        course = np.radians(degrees + rng.normal(0, 12)) + rng.normal(0, 0.15) * r
        aside = r * np.angle(place * np.exp(-1j * course))
        heights += rng.uniform(30, 90) * np.exp(-0.5 * (aside / rng.uniform(0.04, 0.07)) ** 2)
    heights = heights * np.minimum(r / 0.3, 1) ** 2 + rng.uniform(-25, 25) * r**2
    return noisy(added(scan, heights), rng, 25)


def as_fellow_eye(scan):
    return replace(scan, heights_um=scan.heights_um[:, ::-1], eye=scan.eye.fellow)
