"""A height map as a smooth surface that can be sampled anywhere, whatever its pixel size."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from app.domain.arrays import Bools, Floats
from app.domain.eye import Eye
from app.domain.height_map import HeightMap

BLUR_MM = 0.06
"""The sigma of the Gaussian that smooths every disc scan, whatever the scan's pixel size."""

_COARSE_PIXEL_MM = 0.1
_BAND_ROWS, _ROWS_AT_ONCE = 128, 12
_REACH_SIGMAS = 7


@dataclass(frozen=True, eq=False)
class Surface:
    """A height map in right-eye layout, with empty margins trimmed and gaps interpolated.

    `x_mm` (rising, +x nasal) and `y_mm` (falling, +y superior) place the columns and rows, from the
    middle of the uploaded map. `measured` is false where a height was interpolated.
    """

    heights_um: Floats
    measured: Bools
    x_mm: Floats
    y_mm: Floats

    @property
    def pixel_x_mm(self) -> float:
        return float(self.x_mm[1] - self.x_mm[0])

    @property
    def pixel_y_mm(self) -> float:
        return float(self.y_mm[0] - self.y_mm[1])

    @property
    def noise_kept(self) -> float:
        """The share of a scan's independent pixel noise that remains after smoothing."""
        x_mm, y_mm = np.minimum([self.pixel_x_mm, self.pixel_y_mm], _COARSE_PIXEL_MM)
        return float(np.sqrt(x_mm * y_mm / (4 * np.pi)) / BLUR_MM)

    def clamp(self, x_mm: Floats, y_mm: Floats) -> tuple[Floats, Floats]:
        """Moves positions that lie outside the scan to its nearest edge."""
        return x_mm.clip(self.x_mm[0], self.x_mm[-1]), y_mm.clip(self.y_mm[-1], self.y_mm[0])

    def sample(self, x_mm: Floats, y_mm: Floats) -> Floats:
        """Samples the smoothed heights on a grid of `y_mm` by `x_mm`, all within the scan."""
        return self.sample_each(x_mm, y_mm, self.heights_um)[0]

    def sample_each(self, x_mm: Floats, y_mm: Floats, *layers: Floats) -> list[Floats]:
        """Smooths and samples several arrays of the scan's shape, on a grid of `y_mm` by `x_mm`."""
        down, across = _kernel(-self.y_mm, -y_mm), _kernel(self.x_mm, x_mm).T
        # For speed, each few rows of the result are computed from only a band of the scan.
        parts = [
            down[start : start + _ROWS_AT_ONCE] for start in range(0, len(down), _ROWS_AT_ONCE)
        ]
        bands = [(part, _span(part != 0, axis=0)) for part in parts]
        return [
            np.vstack([part[:, band] @ layer[band] for part, band in bands]) @ across
            for layer in layers
        ]


def measured_pixels(heights_um: Floats) -> Bools:
    """A mask of the pixels that were really measured in a height map.

    A constant row or column counts as unmeasured, since blinks and padding look like that. Pixels
    at the map's highest or lowest height still count as measured, since they may only be clipped.
    """
    finite = np.isfinite(heights_um)
    varied: Bools = finite & _varies(heights_um, axis=1) & _varies(heights_um, axis=0)
    if not varied.any() or np.array_equal(varied, finite):
        return varied
    rest = heights_um[varied]
    return np.asarray(varied | (heights_um == rest.min()) | (heights_um == rest.max()))


def _varies(heights: Floats, axis: int) -> Bools:
    high, low = (f.reduce(heights, axis=axis, keepdims=True) for f in (np.fmax, np.fmin))
    return np.asarray(high > low)


def surface_of(scan: HeightMap, measured: Bools) -> Surface:
    """Prepares a height map for sampling: mirrors a left eye, trims margins and fills gaps.

    `measured` must span at least two rows and two columns.
    """
    heights = scan.heights_um
    if scan.eye is Eye.OS:
        heights, measured = heights[:, ::-1], measured[:, ::-1]
    n_rows, n_columns = heights.shape
    x_mm = (np.arange(n_columns) - (n_columns - 1) / 2) * scan.pixel_x_um / 1000
    y_mm = ((n_rows - 1) / 2 - np.arange(n_rows)) * scan.pixel_y_um / 1000
    rows, columns = _span(measured, axis=1), _span(measured, axis=0)
    heights, measured = heights[rows, columns], measured[rows, columns]
    return Surface(_bridge(heights, measured), measured, x_mm[columns], y_mm[rows])


def _span(measured: Bools, axis: int) -> slice:
    where = np.flatnonzero(measured.any(axis=axis))
    return slice(where[0], where[-1] + 1)


def _bridge(heights: Floats, measured: Bools) -> Floats:
    """Fills gaps by interpolating along rows and columns. The shorter span gets more weight."""
    if measured.all():
        return np.ascontiguousarray(heights)
    total, weight = np.where(measured, heights, 0), measured.astype(float)
    # A band at a time, so that a large map with many gaps needs little memory.
    for start in range(0, max(heights.shape), _BAND_ROWS):
        band = slice(start, start + _BAND_ROWS)
        _add_bridges(heights[band], measured[band], total[band], weight[band])
        _add_bridges(heights.T[band], measured.T[band], total.T[band], weight.T[band])
    if (unreached := weight == 0).any():
        weight[unreached] = 1
    total /= weight
    if unreached.any():
        # Corners have no bridge either way, and take the nearest height.
        nearest = ndimage.distance_transform_edt(
            unreached, return_distances=False, return_indices=True
        )
        total[unreached] = total[tuple(nearest[:, unreached])]
    return total


def _add_bridges(heights: Floats, measured: Bools, total: Floats, weight: Floats) -> None:
    """Interpolates across the gaps in a height map's rows, for averaging with the columns' result.

    Short gaps get more weight. The weighted heights are added to `total`, and the weights to
    `weight`.
    """
    width = heights.shape[1]
    rows, columns = np.divmod(np.flatnonzero(~measured), width)
    # With a spare column between the rows, no run of missing pixels goes on into the next.
    is_first = np.diff(rows * (width + 1) + columns, prepend=-2) != 1
    run = is_first.cumsum() - 1
    left, right = (columns[is_first] - 1)[run], (columns[np.roll(is_first, -1)] + 1)[run]
    closed = (left >= 0) & (right < width)
    rows, columns, left, right = rows[closed], columns[closed], left[closed], right[closed]
    span, start, end = (right - left).astype(float), heights[rows, left], heights[rows, right]
    total[rows, columns] += (start + (end - start) * (columns - left) / span) / span**2
    weight[rows, columns] += 1 / span**2


def _kernel(pixels_mm: Floats, targets_mm: Floats) -> Floats:
    """Weights for Gaussian local-linear smoothing, which does not flatten a slope at the edges."""
    pitch = pixels_mm[1] - pixels_mm[0]
    sigma = BLUR_MM * max(1.0, pitch / _COARSE_PIXEL_MM)
    count = min(2 * int(_REACH_SIGMAS * sigma / pitch) + 4, len(pixels_mm))
    first_pixel = (pixels_mm.searchsorted(targets_mm) - count // 2).clip(0, len(pixels_mm) - count)
    near = first_pixel[:, None] + np.arange(count)
    offset = pixels_mm[near] - targets_mm[:, None]
    # The floor keeps the far tails out of the slow subnormal range.
    gauss = np.exp(np.maximum(np.square(offset) * (-0.5 / sigma**2), -60.0))
    moment = gauss * offset
    first, second = moment.sum(axis=1), np.vecdot(moment, offset)
    own = gauss * second[:, None] - moment * first[:, None]
    weights = np.zeros((len(targets_mm), len(pixels_mm)))
    weights[np.arange(len(near))[:, None], near] = own / own.sum(axis=1, keepdims=True)
    return weights
