"""Quality checks on a disc's depth, its centring in the scan, and swelling around it."""

import numpy as np

from app.analysis.topography.frame import INSIDE, R_MM, StandardDisc
from app.analysis.topography.quality.rule import Rule
from app.analysis.topography.surface import Surface
from app.domain.results import Action, Finding

_FLAT = Rule(
    "flat", Action.RETAKE,
    "The scan is too flat: its heights span {value:.0f} um, and a disc spans at least {limit:.0f} "
    "um. Check that the scan shows the disc, and check unit or um_per_count.",
    unusable=120, floor=True,
)  # fmt: skip
_SHALLOW_PIT = Rule(
    "flat", Action.RETAKE,
    "The scan shows a pit only {value:.0f} um deep, and a cupped disc is at least {limit:.0f} um "
    "deep. Check that the scan is not of the fovea, and check unit or um_per_count.",
    suspect=270, unusable=200, floor=True,
)  # fmt: skip
_TOO_DEEP = Rule(
    "implausible_unit", Action.FIX_METADATA,
    "The disc is implausibly deep: its heights span {value:.0f} um; the limit is {limit:.0f} um. "
    "Check unit or um_per_count.",
    suspect=1700, unusable=2200,
)  # fmt: skip
_OVERRUN = Rule(
    "off_centre", Action.RETAKE,
    "{value:.0f}% of the disc region lies outside the scan; the limit is {limit:.0f}%. Rescan with "
    "the disc centred.",
    suspect=8, unusable=15,
)  # fmt: skip
_OFFSET = Rule(
    "off_centre", Action.RETAKE,
    "The disc lies {value:.2f} mm from the middle of the scan; the limit is {limit:.2f} mm. Rescan "
    "with the disc centred.",
    suspect=0.7, unusable=1.5,
)  # fmt: skip
_MOUND = Rule(
    "swollen_disc", Action.CLINICIAN_REVIEW,
    "The disc may be swollen: the retina slopes down from it by {value:.0f} um per mm; the limit "
    "is {limit:.0f}. Examine the eye: swelling may be disease rather than a bad scan, and can hide "
    "a cup.",
    # Curvature of 25 um/mm2 alone adds 65 um/mm.
    suspect=100, unusable=240,
)  # fmt: skip


def check_relief(disc: StandardDisc) -> list[Finding]:
    relief_um = float(np.ptp(disc.heights_um[INSIDE]))
    # A disc with little relief has no cup, and so stands above the retina.
    pit = _SHALLOW_PIT.check(relief_um) if disc.heights_um[R_MM < 0.5].mean() < 0 else []
    return _FLAT.check(relief_um) or pit or _TOO_DEEP.check(relief_um)


def check_centring(surface: Surface, disc: StandardDisc) -> list[Finding]:
    x_mm, y_mm = disc.centre_mm
    offset_mm = float(np.hypot(x_mm - surface.x_mm.mean(), y_mm - surface.y_mm.mean()))
    return _OVERRUN.check(100 * disc.extended_share) or _OFFSET.check(offset_mm)


def check_mound(surface: Surface, disc: StandardDisc) -> list[Finding]:
    """Checks for a broadly swollen disc, by how steeply the retina around it slopes away."""
    reach_mm = np.linspace(-1.7, 1.7, 35)
    x_mm, y_mm = surface.clamp(disc.centre_mm[0] + reach_mm, disc.centre_mm[1] + reach_mm)
    x_mm, y_mm = np.unique(x_mm), np.unique(y_mm)
    x, y = np.meshgrid(x_mm - disc.centre_mm[0], y_mm - disc.centre_mm[1])
    r = np.hypot(x, y)
    ring = (r > 0.95) & (r < 1.7)
    cone = np.stack([r, x, y, np.ones_like(r)], axis=-1)
    rise_um_per_mm = np.linalg.lstsq(cone[ring], surface.sample(x_mm, y_mm)[ring])[0][0]
    return _MOUND.check(-float(rise_um_per_mm))
