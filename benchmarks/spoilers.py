"""Gross faults, simulated on a sound scan. Each takes the scan and a random generator."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from benchmarks.rescans import added, any_direction, axes_um, noisy, rescan, tilted


def _band(scan, rng):
    """Rows 0.4 to 1 mm thick, within 1 mm of the middle."""
    return np.abs(axes_um(scan)[0] - rng.uniform(-1000, 1000))[:, None] < rng.uniform(200, 500)


def _below_a_row(scan, rng):
    return axes_um(scan)[0][:, None] > rng.uniform(-700, 700)


def _where(scan, where, heights):
    return replace(scan, heights_um=np.where(where, heights, scan.heights_um))


def _scaled_pixels(scan, factor):
    return replace(scan, pixel_x_um=scan.pixel_x_um * factor, pixel_y_um=scan.pixel_y_um * factor)


def _radius_um(scan):
    down, across = axes_um(scan)
    return np.hypot(down[:, None], across)


def sideways_jump(scan, rng):
    pixels = round(rng.choice([-1, 1]) * rng.uniform(300, 600) / scan.pixel_x_um)
    moved = ndimage.shift(scan.heights_um, (0, pixels), order=0, mode="nearest")
    return _where(scan, _below_a_row(scan, rng), moved)


def axial_jump(scan, rng):
    return added(scan, _below_a_row(scan, rng) * rng.choice([-1, 1]) * rng.uniform(100, 300))


def correlated_noise(scan, rng):
    field = ndimage.gaussian_filter(rng.normal(size=scan.heights_um.shape), 80 / scan.pixel_x_um)
    return added(scan, field / field.std() * rng.uniform(80, 150))


def clipped_floor(scan, rng):
    level = np.percentile(scan.heights_um[_radius_um(scan) < 1200], rng.uniform(10, 30))
    return replace(scan, heights_um=np.maximum(scan.heights_um, level))


def clipped_then_levelled(scan, rng):
    """The deepest 50 to 70% of the cup is lost, and the device then tilts and rounds the map."""
    inner = scan.heights_um[_radius_um(scan) < 1200]
    level = inner.min() + rng.uniform(0.5, 0.7) * (np.median(inner) - inner.min())
    scan = tilted(replace(scan, heights_um=np.maximum(scan.heights_um, level)), rng, 0.03)
    return replace(scan, heights_um=scan.heights_um.round())


def fovea(scan, rng):
    pit = -rng.uniform(110, 190) * np.exp(-((_radius_um(scan) / rng.uniform(400, 700)) ** 2))
    return noisy(tilted(replace(scan, heights_um=pit), rng), rng, 10)


def clipped_top(scan, rng):
    level = np.percentile(scan.heights_um[_radius_um(scan) < 1200], rng.uniform(60, 85))
    return replace(scan, heights_um=np.minimum(scan.heights_um, level))


def swollen(scan, rng):
    """A flat-topped mound, unlike the Gaussian domes that the check was trained on."""
    reach = np.minimum(_radius_um(scan) / rng.uniform(1400, 2000), 1)
    return added(scan, rng.uniform(500, 900) * (1 - reach**2) ** 2)


def off_centre(scan, rng):
    return rescan(scan, shift_um=any_direction(rng.uniform(1100, 1500), rng))


def small_field(scan, rng):
    return rescan(scan, size=128, pixel_um=rng.uniform(1200, 2200) / 128)


def foreign_shape(scan, rng):
    """A trench across the disc, which no eye has."""
    down, across = axes_um(scan)
    a, b = any_direction(1, rng)
    width, length = a * down[:, None] + b * across, b * down[:, None] - a * across
    return added(
        scan, -rng.uniform(500, 800) * np.exp(-((width / 300) ** 2) - (length / 1500) ** 2)
    )


SPOILERS = {
    "missing rows": lambda scan, rng: _where(scan, _band(scan, rng), np.nan),
    "blinked rows": lambda scan, rng: _where(scan, _band(scan, rng), 0.0),
    "sideways jump": sideways_jump,
    "axial jump": axial_jump,
    "pixel noise": lambda scan, rng: noisy(scan, rng, rng.uniform(80, 150)),
    "correlated noise": correlated_noise,
    "clipped floor": clipped_floor,
    "clipped floor, then levelled": clipped_then_levelled,
    "clipped top": clipped_top,
    "the fovea": fovea,
    "flat": lambda scan, rng: noisy(replace(scan, heights_um=scan.heights_um * 0.02), rng, 10),
    "inverted": lambda scan, rng: replace(scan, heights_um=-scan.heights_um),
    "swollen": swollen,
    "mm sent as um": lambda scan, rng: replace(scan, heights_um=scan.heights_um / 1000),
    "um sent as mm": lambda scan, rng: replace(scan, heights_um=scan.heights_um * 1000),
    "pixels 4 times too large": lambda scan, rng: _scaled_pixels(scan, 4),
    "pixels 10 times too small": lambda scan, rng: _scaled_pixels(scan, 0.1),
    "off centre": off_centre,
    "small field": small_field,
    "heights 4 times too large": lambda scan, rng: replace(scan, heights_um=scan.heights_um * 4),
    "foreign shape": foreign_shape,
    "wrong eye": lambda scan, rng: replace(scan, eye=scan.eye.fellow),
}

CODES = {
    "missing rows": "missing_data",
    "blinked rows": "missing_data",
    "sideways jump": "motion",
    "axial jump": "motion",
    "pixel noise": "noisy",
    "correlated noise": "noisy",
    "clipped floor": "clipped",
    "clipped floor, then levelled": "clipped",
    "clipped top": "clipped",
    "the fovea": "flat",
    "flat": "flat",
    "inverted": "inverted",
    "swollen": "swollen_disc",
    "mm sent as um": "implausible_unit",
    "um sent as mm": "implausible_unit",
    "heights 4 times too large": "implausible_unit",
    "pixels 4 times too large": "implausible_field_size",
    "pixels 10 times too small": "implausible_field_size",
    "off centre": "off_centre",
    "small field": "field_too_small",
    "foreign shape": "outside_training",
    "wrong eye": "other_eye",
}
"""The finding that each fault should raise."""
