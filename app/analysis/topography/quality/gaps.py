"""Quality checks for heights that were not measured: missing pixels, blinks and clipping."""

import numpy as np
from scipy import ndimage

from app.analysis.topography.frame import R_MM, STEP_MM, StandardDisc
from app.analysis.topography.quality.rule import Rule
from app.analysis.topography.surface import Surface
from app.domain.arrays import Bools
from app.domain.results import Action, Finding

_SUSPECT_GAP_UM = 150
_SHARE = Rule(
    "missing_data", Action.RETAKE,
    "{value:.0f}% of the pixels on the disc are missing or blank; the limit is {limit:.0f}%. "
    "Repeat the scan.",
    suspect=12, unusable=30,
)  # fmt: skip
_GAP = Rule(
    "missing_data", Action.RETAKE,
    "A gap {value:.0f} um wide lies on the disc, as after a blink; the limit is {limit:.0f} um. "
    "Repeat the scan.",
    suspect=_SUSPECT_GAP_UM, unusable=300,
)  # fmt: skip
_ROWS = Rule(
    "missing_data", Action.RETAKE,
    "{value:.0f}% of the scan's rows are missing or blank, as after a blink; the limit is "
    "{limit:.0f}%. Repeat the scan.",
    suspect=5,
)  # fmt: skip
_ZEROS = Rule(
    "unmarked_missing_data", Action.FIX_METADATA,
    "Pixels with a height of exactly 0 differ from their neighbours by {value:.0f} um; the limit "
    "is {limit:.0f} um. If 0 marks a missing pixel, send no_data=0.",
    unusable=150,
)  # fmt: skip
_FLOOR = Rule(
    "clipped", Action.RETAKE,
    "The scan cuts off the cup's floor: {value:.2f} mm2 of the disc has the same lowest height; "
    "the limit is {limit:.2f} mm2. Rescan with a greater depth range.",
    suspect=0.1, unusable=0.25,
)  # fmt: skip
_PLANE_FLOOR = Rule(
    "clipped", Action.RETAKE,
    "The scan seems to cut off the cup's floor: {value:.2f} mm2 of the floor is perfectly flat; "
    "the limit is {limit:.2f} mm2. Rescan with a greater depth range.",
    suspect=0.035, unusable=0.15,
)  # fmt: skip
_CEILING = Rule(
    "clipped", Action.RETAKE,
    "The scan cuts off the top of the rim: a flat area of {value:.2f} mm2 lies at the greatest "
    "height; the limit is {limit:.2f} mm2. Rescan with a greater depth range.",
    suspect=0.12, unusable=0.45,
)  # fmt: skip
_FIELD_FLOOR = Rule(
    "clipped", Action.RETAKE,
    "The scan's deepest parts are cut off: {value:.0f}% of it has the same lowest height; the "
    "limit is {limit:.0f}%. Rescan with a greater depth range.",
    suspect=2,
)  # fmt: skip
_FIELD_CEILING = Rule(
    "clipped", Action.RETAKE,
    "The scan's highest parts are cut off: {value:.0f}% of it has the same greatest height; the "
    "limit is {limit:.0f}%. Rescan with a greater depth range.",
    suspect=18,
)  # fmt: skip

_PLANE_UM_PER_MM2 = 130.0


def check_missing(surface: Surface, on_disc: Bools, measured: Bools) -> list[Finding]:
    """Checks for missing pixels and rows. `measured` is the pixel mask before margins were cut."""
    missing = on_disc & ~surface.measured
    findings = []
    if missing.any():
        findings += _SHARE.check(100 * float(missing.sum() / on_disc.sum()))
        if _has_long_run(~surface.measured[on_disc.any(axis=1)], surface.pixel_x_mm):
            findings += _GAP.check(_widest_gap_um(surface, on_disc))
    # Padding frames a scan on its sides too, whereas a blink takes only rows.
    padded = not measured.any(axis=0).all()
    rows = (surface.measured if padded else measured).any(axis=1)
    return findings or _ROWS.check(100 * float(1 - rows.mean()))


def check_zeros(surface: Surface) -> list[Finding]:
    zero = (surface.heights_um == 0) & surface.measured
    if not zero.any():
        return []
    beside = surface.heights_um[ndimage.binary_dilation(zero) & ~zero & surface.measured]
    return _ZEROS.check(float(np.median(np.abs(beside)))) if beside.size else []


def check_clipping(surface: Surface, on_disc: Bools, disc: StandardDisc) -> list[Finding]:
    field = surface.heights_um[surface.measured]
    circle = surface.heights_um[surface.measured & on_disc]
    lowest, highest = field.min(), field.max()
    pixel_mm2 = surface.pixel_x_mm * surface.pixel_y_mm
    findings = _FLOOR.check(float((circle == lowest).sum() * pixel_mm2))
    findings += _CEILING.check(float((circle == highest).sum() * pixel_mm2))
    findings += _PLANE_FLOOR.check(_plane_floor_mm2(disc))
    return (
        findings
        or _FIELD_FLOOR.check(100 * float((field == lowest).mean()))
        or _FIELD_CEILING.check(100 * float((field == highest).mean()))
    )


def _plane_floor_mm2(disc: StandardDisc) -> float:
    """The area of the cup's floor that is a perfect plane, which is a sign of clipped heights."""
    z = disc.heights_um
    slopes = np.array(np.gradient(z, STEP_MM))
    bend = np.sqrt((np.array(np.gradient(slopes, STEP_MM, axis=(1, 2))) ** 2).sum(axis=(0, 1)))
    floor = (R_MM < 0.8) & (z < min(0.6 * z[R_MM < 0.8].min(), -40))
    return float((floor & (bend < _PLANE_UM_PER_MM2)).sum() * STEP_MM**2)


def _has_long_run(missing: Bools, pixel_mm: float) -> bool:
    """Tests quickly for a blink, by looking for a run of missing pixels in any row of the scan."""
    for _ in range(int(_SUSPECT_GAP_UM / 2000 / pixel_mm) - 1):
        missing = missing[:, 1:] & missing[:, :-1]
    return bool(missing.any())


def _widest_gap_um(surface: Surface, on_disc: Bools) -> float:
    """The diameter of the largest circle of missing pixels whose centre lies on the disc."""
    box = np.ix_(on_disc.any(axis=1), on_disc.any(axis=0))
    pitch_mm = np.array([surface.pixel_y_mm, surface.pixel_x_mm])
    if not surface.measured[box].any():
        return float(1000 * (pitch_mm * on_disc[box].shape).min())
    to_measured = ndimage.distance_transform_edt(~surface.measured[box], sampling=pitch_mm)
    return 1000 * float(2 * to_measured[on_disc[box]].max() - pitch_mm.max())
