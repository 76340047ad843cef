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


def as_fellow_eye(scan):
    return replace(scan, heights_um=scan.heights_um[:, ::-1], eye=scan.eye.fellow)
