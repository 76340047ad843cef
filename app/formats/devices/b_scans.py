"""Building a height map from an OCT's B-scans, of a raster or a radial scan.

A position on the fundus image is a complex number of millimetres: x to the right, and y down.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.domain.arrays import Floats
from app.domain.errors import InvalidInput
from app.domain.inputs.limits import MAX_SIDE, MIN_SIDE

Places = NDArray[np.complexfloating[Any, Any]]

_RADIAL_PIXEL_MM = 0.03
_FEWEST_RADIAL, _WIDEST_GAP_DEGREES = 12, 23
_WIDEST_SPACING_MM = 0.2


@dataclass(frozen=True, eq=False)
class BScans:
    """The depth of the retinal surface along straight B-scans, with one row for each B-scan.

    `middles` holds the B-scans' centres. `steps` holds the offset from one A-scan to the next.
    """

    depths_um: Floats
    middles: Places
    steps: Places


@dataclass(frozen=True, eq=False)
class Surface:
    """A map of the retinal surface's depth, laid out like the fundus image. Gaps are NaN."""

    depths_um: Floats
    pixel_x_mm: float
    pixel_y_mm: float


def surface_of(scans: BScans) -> Surface:
    directions = scans.steps / np.abs(scans.steps)
    if np.abs((directions / directions[0]).imag).max() < 0.02:
        return _raster(scans, directions[0])
    if np.abs(scans.middles - scans.middles.mean()).max() < 0.15:
        return _radial(scans, directions)
    raise _refusal("The B-scans are neither parallel nor radial.")


def _raster(scans: BScans, along: complex) -> Surface:
    """Builds a depth map from parallel B-scans. Each B-scan becomes about one line of pixels."""
    offsets, order = np.unique((scans.middles / along).imag.round(5), return_index=True)
    count, a_scans = len(order), scans.depths_um.shape[1]
    spacing = float(np.median(np.diff(offsets))) if count > 1 else np.inf
    if count < MIN_SIDE or spacing > _WIDEST_SPACING_MM:
        raise _refusal(
            f"The raster scan has {count} B-scans. Papilla needs {MIN_SIDE} or more, at most "
            f"{1000 * _WIDEST_SPACING_MM:.0f} um apart."
        )
    step = float(np.abs(scans.steps).mean())
    ends = scans.middles + np.outer([-1, 1], scans.steps) * (a_scans - 1) / 2
    pixel = (step, spacing) if abs(along.real) >= abs(along.imag) else (spacing, step)
    x, y = _axis(ends.real, pixel[0]), _axis(ends.imag, pixel[1])
    places = (x + 1j * y[:, None]) / along
    # Rounded, so that a point on a B-scan does not take NaN from the B-scan beside it.
    line = np.interp(places.imag, offsets, np.arange(count)).round(2)
    first, share = np.minimum(line.astype(int), count - 2), line - np.minimum(line // 1, count - 2)
    middles, steps = (scans.middles / along).real, (scans.steps / along).real
    neighbours = order[first], order[first + 1]
    below, above = (_depths_at(scans, i, (places.real - middles[i]) / steps[i]) for i in neighbours)
    depths = _interpolated(below, above, share)
    in_a_gap = (np.diff(offsets)[first] > 1.6 * spacing) & (share % 1 > 0)
    beyond = np.abs(places.imag - (offsets[0] + offsets[-1]) / 2)
    depths[in_a_gap | (beyond > (np.ptp(offsets) + spacing) / 2)] = np.nan
    return Surface(depths, *pixel)


def _radial(scans: BScans, directions: Places) -> Surface:
    """Builds the surface from radial B-scans, by interpolating in angle between neighbours."""
    count, a_scans = scans.depths_um.shape
    angles = np.angle(np.r_[directions, -directions])
    order = np.argsort(angles)
    around = np.r_[angles[order], angles[order[0]] + 2 * np.pi]
    if count < _FEWEST_RADIAL or np.degrees(np.diff(around).max()) > _WIDEST_GAP_DEGREES:
        raise _refusal(
            f"The radial scan has {count} B-scans. Papilla needs {_FEWEST_RADIAL} or more, evenly "
            "spread."
        )
    scans, reach = _levelled(scans), np.abs(scans.steps).min() * (a_scans - 1) / 2
    axis = _axis(np.array([-reach, reach]), _RADIAL_PIXEL_MM)
    places = axis + 1j * axis[:, None]
    turned = (np.angle(places) - around[0]) % (2 * np.pi) + around[0]
    ray = np.interp(turned, around, np.arange(len(around)))
    outward = np.r_[1 / np.abs(scans.steps), -1 / np.abs(scans.steps)]
    neighbours = (order[(ray.astype(int) + k) % len(order)] for k in (0, 1))
    before, after = (_depths_at(scans, i % count, np.abs(places) * outward[i]) for i in neighbours)
    return Surface(_interpolated(before, after, ray % 1), _RADIAL_PIXEL_MM, _RADIAL_PIXEL_MM)


def _levelled(scans: BScans) -> BScans:
    """Corrects a radial OCT for eye movement, so that its B-scans agree where they cross."""
    places = np.arange(scans.depths_um.shape[1])
    traced = zip(scans.depths_um, np.isfinite(scans.depths_um), strict=True)
    # Untraced A-scans are bridged, and a wholly untraced B-scan has nothing to move.
    middles = np.array(
        [np.interp(places.mean(), places[k], um[k]) if k.any() else 0 for um, k in traced]
    )
    depths = scans.depths_um + (np.median(middles) - middles)[:, None]
    return BScans(depths, scans.middles, scans.steps)


def _depths_at(scans: BScans, rows: NDArray[np.intp], steps_from_middle: Floats) -> Floats:
    """Interpolates depths along the given B-scans. A position outside its B-scan gets NaN."""
    last = scans.depths_um.shape[1] - 1
    place = (last / 2 + steps_from_middle).round(2)
    first = place.clip(0, last - 1).astype(int)
    ends = scans.depths_um[rows, first], scans.depths_um[rows, first + 1]
    depths = _interpolated(*ends, (place - first).clip(0, 1))
    return np.where((place > -0.5) & (place < last + 0.5), depths, np.nan)


def _interpolated(low: Floats, high: Floats, share: Floats) -> Floats:
    return np.where(share == 0, low, np.where(share == 1, high, low + (high - low) * share))


def _axis(reached: Floats, pixel_mm: float) -> Floats:
    count = round(float(np.ptp(reached)) / pixel_mm) + 1
    if not MIN_SIDE <= count <= MAX_SIDE:
        raise _refusal(f"The scan is {count} pixels across, and must be {MIN_SIDE} to {MAX_SIDE}.")
    middle = (reached.min() + reached.max()) / 2
    return np.asarray(middle + (np.arange(count) - (count - 1) / 2) * pixel_mm)


def _refusal(cause: str) -> InvalidInput:
    return InvalidInput("unsupported_scan", f"{cause} Export a dense raster or radial disc scan.")
