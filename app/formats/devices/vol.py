"""Reading Heidelberg's raw OCT export (.vol): a header, the fundus image, then each B-scan."""

import mmap
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any, cast

import numpy as np

from app.domain.arrays import Bools, Floats
from app.domain.errors import InvalidInput
from app.domain.inputs.limits import require_within_limit
from app.formats.devices import b_scans
from app.formats.devices.b_scans import BScans, Places, Surface
from app.formats.errors import unreadable
from app.formats.tables.dates import SERIAL_DAY_0

HEADER_BYTES = 2048
# Each field has its type and its offset in bytes. Days count from `SERIAL_DAY_0`.
_HEADER_FIELDS = {
    "version": ("S12", 0),
    "a_scans": ("<i4", 12),
    "b_scans": ("<i4", 16),
    "depth_pixels": ("<i4", 20),
    "a_scan_spacing_mm": ("<f8", 24),
    "depth_pixel_mm": ("<f8", 40),
    "fundus_width_pixels": ("<i4", 48),
    "fundus_height_pixels": ("<i4", 52),
    "fundus_pixel_mm": ("<f8", 56),
    "eye": ("S4", 84),
    "scan_time_100ns": ("<i8", 88),
    "pattern": ("<i4", 96),
    "b_scan_header_bytes": ("<i4", 100),
    "patient_id": ("S24", 140),
    "birth_date_days": ("<f8", 164),
    "visit_date_days": ("<f8", 200),
    "unread": ("V1840", 208),
}
_B_SCAN_FIELDS = {
    "version": ("S12", 0),
    "header_bytes": ("<i4", 12),
    "start_mm": ("<c16", 16),
    "end_mm": ("<c16", 32),
    "layer_count": ("<i4", 48),
    "layers_offset_bytes": ("<i4", 52),
    "quality": ("<f4", 56),
    "turn_a_scans": ("<i4", 60),
}
HEADER = np.dtype(cast(Any, _HEADER_FIELDS))
B_SCAN = np.dtype(cast(Any, _B_SCAN_FIELDS))
"""The header of one B-scan in a .vol file. Positions are stored as complex numbers, x + iy."""

CIRCLE, RASTER, RADIAL = 2, 3, 5
SCAN_TIME_ORIGIN = datetime(1601, 1, 1, tzinfo=UTC)

_ILM, _RNFL_EDGE = 0, 2
_MOST_A_SCANS, _MOST_B_SCANS = 4096, 1024
_PIXELS_PER_DEGREE = 25.6, 51.2  # The fundus image has one of these two resolutions.
_MM_PER_DEGREE = 0.22, 0.42  # The range in human eyes.
_Data = bytes | mmap.mmap


@dataclass(frozen=True, eq=False)
class Circle:
    diameter_mm: float
    rnfl_um: Floats
    quality: float | None
    diameter_deg: float | None
    turn_deg: float


@dataclass(frozen=True, eq=False)
class Scan:
    """The header and traced layers of a Heidelberg .vol scan.

    `layers_um` is indexed by B-scan, layer and A-scan. For a circular B-scan, `ends` is the centre.
    """

    header: np.void
    layers_um: Floats
    starts: Places
    ends: Places
    qualities: Floats
    turns_deg: Floats

    @property
    def patient_id(self) -> str:
        return bytes(self.header["patient_id"]).split(b"\0")[0].decode("cp1252", "replace").strip()

    @property
    def eye(self) -> str:
        return bytes(self.header["eye"][:2]).decode("latin-1")

    @property
    def acquired_at(self) -> datetime | None:
        if 0 < (ticks := int(self.header["scan_time_100ns"])) < 2e18:
            return SCAN_TIME_ORIGIN + timedelta(seconds=ticks // 10**7)
        return _day(self.header["visit_date_days"])

    @property
    def birth_date(self) -> date | None:
        return born.date() if (born := _day(self.header["birth_date_days"])) else None

    @property
    def is_circle(self) -> Bools:
        """True for each circular B-scan. Such a B-scan stores its centre as its end point."""
        if self.header["pattern"] == CIRCLE:
            return np.ones(len(self.starts), bool)
        middles = (self.starts + self.ends) / 2
        middle = complex(np.median(middles.real), np.median(middles.imag))
        is_radial = np.median(np.abs(middles - middle)) < 0.15
        return np.asarray(is_radial & (np.abs(self.ends - middle) < 0.3))

    def circles(self) -> list[Circle]:
        """The scan's RNFL circles, from the smallest to the largest."""
        rows = np.flatnonzero(self.is_circle)
        diameters = 2 * np.abs(self.ends - self.starts)[rows]
        if len(self.starts) == 1:
            diameters[:] = self.header["a_scans"] * self.header["a_scan_spacing_mm"] / np.pi
        rnfl = self.layers_um[:, _RNFL_EDGE] - self.layers_um[:, _ILM]
        found = (
            Circle(
                round(float(mm), 2), rnfl[i], round(max(q, 0), 1) if q and q <= 100 else None,
                self._degrees(mm), round(float(self.turns_deg[i]), 1),
            )
            for i, mm, q in zip(rows, diameters, self.qualities[rows].tolist(), strict=True)
        )  # fmt: skip
        return sorted(found, key=lambda circle: circle.diameter_mm)

    def _degrees(self, diameter_mm: float) -> float | None:
        """The diameter in degrees of a single-circle RNFL scan. Three-circle scans give None."""
        sizes = (self.header["fundus_pixel_mm"] * pixels for pixels in _PIXELS_PER_DEGREE)
        mm = next((each for each in sizes if _MM_PER_DEGREE[0] < each < _MM_PER_DEGREE[1]), None)
        return round(float(diameter_mm / mm), 1) if mm and len(self.starts) == 1 else None

    def surface(self) -> Surface:
        """Builds a depth map of the inner limiting membrane from the scan's straight B-scans."""
        straight = ~self.is_circle
        if straight.sum() < 2:
            what = "a line scan" if straight.any() else "a circle scan, which holds no surface"
            raise InvalidInput(
                "unsupported_scan",
                f"The file is {what}. Papilla reads circle scans for the RNFL, and raster and "
                "radial scans for the disc's surface. Export one of those.",
            )
        ilm = self.layers_um[straight, _ILM]
        starts, ends = self.starts[straight], self.ends[straight]
        if not np.isfinite(ilm).any():
            raise no_layers()
        steps = (ends - starts) / ilm.shape[1]
        if np.abs(steps).min() < 1e-4:
            raise _damaged()
        # The header's spacing is exact, whether the ends are the outer A-scans or their edges.
        stretch = self.header["a_scan_spacing_mm"] / np.abs(steps)
        steps *= np.where(np.abs(stretch - 1) < 0.05, stretch, 1)
        return b_scans.surface_of(BScans(ilm, (starts + ends) / 2, steps))


def is_vol(data: bytes) -> bool:
    return data.startswith(b"HSF-OCT-")


def read_scan(data: bytes) -> Scan:
    header, offsets = _layout(data)
    a_scans = int(header["a_scans"])
    layers = np.full((len(offsets), _RNFL_EDGE + 1, a_scans), np.nan)
    heads = np.frombuffer(b"".join(data[at : at + B_SCAN.itemsize] for at in offsets), B_SCAN)
    with np.errstate(invalid="ignore"):
        for traced, start_byte, head in zip(layers, offsets, heads, strict=True):
            if count := min(max(int(head["layer_count"]), 0), len(traced)):
                last = header["b_scan_header_bytes"] - 4 * count * a_scans
                if not B_SCAN.itemsize <= (offset := int(head["layers_offset_bytes"])) <= last:
                    raise _damaged()
                traced[:count] = np.ndarray((count, a_scans), "<f4", data, start_byte + offset)
        qualities = heads["quality"].astype(float)
    # The largest float marks a point where the layer was not traced.
    layers[~(np.abs(layers) < 1e5)] = np.nan
    corners = np.array([heads["start_mm"], heads["end_mm"]])
    if not (np.abs(corners.view(float)) < 100).all():
        raise _damaged()
    turns = 360.0 * heads["turn_a_scans"] / a_scans
    turns[np.abs(turns) > 45] = 0
    return Scan(
        header, layers * 1000 * header["depth_pixel_mm"], corners[0], corners[1], qualities, turns
    )


def without_images(path: Path) -> bytes:
    """Reads a .vol file without its images, keeping only its headers and traced layers."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        header, offsets = _layout(data)
        size, start = int(header["b_scan_header_bytes"]), bytearray(data[:HEADER_BYTES])
        bare = np.frombuffer(start, HEADER)
        bare["depth_pixels"] = bare["fundus_width_pixels"] = bare["fundus_height_pixels"] = 0
        require_within_limit(size * len(offsets))
        return b"".join([start, *(data[start_byte : start_byte + size] for start_byte in offsets)])


def no_layers() -> InvalidInput:
    detail = "The scan has no layer lines. Open it in HEYEX, segment its layers, and export again."
    return InvalidInput("unsupported_scan", detail)


def _layout(data: _Data) -> tuple[np.void, range]:
    """Reads a .vol file's header, and the byte offset at which each B-scan starts."""
    if len(data) < HEADER_BYTES:
        raise _damaged()
    header = np.frombuffer(data[:HEADER_BYTES], HEADER)[0]
    width, height = int(header["fundus_width_pixels"]), int(header["fundus_height_pixels"])
    b_scan_header_bytes = int(header["b_scan_header_bytes"])
    a_scans, count, depth = (int(header[n]) for n in ("a_scans", "b_scans", "depth_pixels"))
    first, size = HEADER_BYTES + width * height, b_scan_header_bytes + 4 * a_scans * depth
    is_plausible = (
        16 <= a_scans <= _MOST_A_SCANS
        and 1 <= count <= _MOST_B_SCANS
        and min(width, height, depth) >= 0
        and b_scan_header_bytes >= B_SCAN.itemsize
        and all(1e-5 < header[name] < 1 for name in ("a_scan_spacing_mm", "depth_pixel_mm"))
    )
    if not is_plausible or len(data) < first + count * size:
        raise _damaged()
    return header, range(first, first + count * size, size)


def _day(days: float) -> datetime | None:
    return SERIAL_DAY_0 + timedelta(int(days)) if 1 <= days < 1e5 else None


def _damaged() -> InvalidInput:
    return unreadable("The .vol file is damaged or cut short. Export it again.")
