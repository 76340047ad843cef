"""Quality checks on a height map's size and range, which must pass before it is resampled."""

import numpy as np

from app.analysis.topography.frame import RADIUS_MM
from app.analysis.topography.quality.rule import Rule
from app.domain.arrays import Bools
from app.domain.height_map import HeightMap
from app.domain.results import Action, Finding

_EMPTY = Rule(
    "missing_data", Action.RETAKE,
    "{value:.0f}% of the map's pixels are missing or blank; the limit is {limit:.0f}%. Repeat the "
    "scan.",
    unusable=90,
)  # fmt: skip
_CONSTANT = Rule(
    "flat", Action.RETAKE,
    "The height map shows no disc: its rows or columns vary by {value:.2g} um, and at least "
    "{limit:.2g} um is expected. Export or scan it again.",
    unusable=1, floor=True,
)  # fmt: skip
_TOO_LOW = Rule(
    "implausible_unit", Action.FIX_METADATA,
    "The map's heights span {value:.2g} um, and a disc spans at least {limit:.0f} um. "
    "If the values are millimetres, send unit=mm.",
    unusable=20, floor=True,
)  # fmt: skip
_TOO_HIGH = Rule(
    "implausible_unit", Action.FIX_METADATA,
    "The map's heights span {value:.4g} um; the limit is {limit:.0f} um. Check unit or "
    "um_per_count, and send no_data if a value marks missing pixels.",
    unusable=6000,
)  # fmt: skip
_TOO_WIDE = Rule(
    "implausible_field_size", Action.FIX_METADATA,
    "The scan is {value:.3g} mm across; the limit for a disc scan is {limit:.3g} mm. Check "
    "pixel_um.",
    unusable=10,
)  # fmt: skip
_TINY = Rule(
    "implausible_field_size", Action.FIX_METADATA,
    "The scan is {value:.2g} mm across, and no disc scan is under {limit:.2g} mm. Check pixel_um, "
    "which is in micrometres.",
    unusable=1, floor=True,
)  # fmt: skip
_TOO_NARROW = Rule(
    "field_too_small", Action.RETAKE,
    "The scanned area is {value:.2f} mm on its shorter side, and the analysis needs {limit:.2f} "
    "mm. Scan at least 10 degrees, or check pixel_um.",
    unusable=2 * RADIUS_MM, floor=True,
)  # fmt: skip
_TOO_COARSE = Rule(
    "coarse_pixels", Action.RETAKE,
    "Pixels are {value:.0f} um wide, which blurs the cup's wall; the limit is {limit:.0f} um. "
    "Send a finer scan, or check pixel_um.",
    suspect=110, unusable=200,
)  # fmt: skip
_DEVICE_SD = Rule(
    "high_topography_sd", Action.RETAKE,
    "The device reports a topography standard deviation of {value:.0f} um; the limit is "
    "{limit:.0f} um. Repeat the scan.",
    suspect=40, unusable=50,
)  # fmt: skip


def check_scale(scan: HeightMap, measured: Bools) -> list[Finding]:
    sides_mm = scan.width_mm, scan.height_mm
    findings = _TOO_WIDE.check(max(sides_mm)) or _TINY.check(min(sides_mm))
    findings = findings or _TOO_COARSE.check(max(scan.pixel_x_um, scan.pixel_y_um))
    if scan.topography_sd_um is not None:
        findings += _DEVICE_SD.check(scan.topography_sd_um)
    if not measured.any() and np.isfinite(scan.heights_um).mean() > 0.1:
        return findings + _CONSTANT.check(0)
    if empty := _EMPTY.check(100 * float(1 - measured.mean())):
        return findings + empty
    span_um = float(np.ptp(scan.heights_um[measured]))
    findings += _TOO_LOW.check(span_um) + _TOO_HIGH.check(span_um)
    if not any(finding.code == _TINY.code for finding in findings):
        findings += _TOO_NARROW.check(_shorter_side_mm(scan, measured))
    return findings


def _shorter_side_mm(scan: HeightMap, measured: Bools) -> float:
    rows, columns = (np.ptp(np.flatnonzero(measured.any(axis=axis))) + 1 for axis in (1, 0))
    return float(min(rows * scan.pixel_y_um, columns * scan.pixel_x_um) / 1000)
