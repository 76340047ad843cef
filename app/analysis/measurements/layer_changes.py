"""Finds changes in an OCT layer that glaucoma does not cause: swelling and failed segmentation."""

from collections.abc import Sequence
from statistics import median

import numpy as np

from app.analysis.progression.readings.layouts import WHOLE
from app.analysis.progression.readings.reading import Values
from app.domain.results import FADED, SWOLLEN, THICKENED, Doubt

_WHOLE_GAIN, _SECTOR_GAIN = (0.1, 8), (0.25, 20)
"""The least thickening that counts as swelling, as a fraction and in um. Both must be reached."""

_OTHER_DEVICE_GAIN = 0.15
"""The extra fraction of thickening that is tolerated between scans from different OCT devices."""

_UNTRACED_UM, _FULL_RING_UM, _MOST_OF_THE_RING = 30, 70, 0.34
_STEADY = 0.9


def swelling(
    layer: str, scans: Sequence[Values], *, above_normal_um: float, on_one_device: bool = True
) -> Doubt | None:
    """Detects swelling: an OCT layer that is, or recently was, thicker than usual for the eye."""
    margin = 0 if on_one_device else _OTHER_DEVICE_GAIN
    if gain := _gain(scans, margin):
        is_above = scans[-1].by_column[WHOLE] >= above_normal_um
        return Doubt(SWOLLEN if is_above else THICKENED, f"The {layer} has thickened {gain}.")
    if _gain(scans[:-1], margin) or _gain(scans[:-2], margin):
        text = f"The {layer} was swollen before, so thinning may be fading swelling or real loss."
        return Doubt(FADED, text)
    return None


def _gain(scans: Sequence[Values], margin: float) -> str | None:
    for column, um in scans[-1].by_column.items() if scans else ():
        if earlier := [each.by_column[column] for each in scans[:-1] if column in each.by_column]:
            share, least_um = _WHOLE_GAIN if column == WHOLE else _SECTOR_GAIN
            usual = _thinnest_level([*earlier, um])
            if um - usual > max((share + margin) * usual, least_um):
                where = "on average" if column == WHOLE else "in one sector"
                return f"{where} from {usual:.0f} to {um:.0f} um"
    return None


def _thinnest_level(values: Sequence[float]) -> float:
    """The lowest thickness in a series. A running median removes any dip that lasts one scan."""
    return min([values[0], *(median(values[i : i + 3]) for i in range(len(values) - 2))])


def failed_tracing(now: Values, before: Values | None, *, is_recent: bool) -> Doubt | None:
    """Detects failed segmentation: part of the RNFL has vanished or halved while the rest holds."""
    um, shares = now.on(now.layout), now.layout.shares
    was = before.on(now.layout) if before and before.covers(now.layout) else None
    is_gone = um < _UNTRACED_UM
    if was is not None:
        is_gone = (is_gone & (was >= 2 * _UNTRACED_UM)) | (is_recent & (um <= was / 2))
    if not 0 < shares[is_gone].sum() <= _MOST_OF_THE_RING:
        return None
    rest, worst = um[~is_gone].mean(), int(np.argmin(np.where(is_gone, um, np.inf)))
    if rest < (_FULL_RING_UM if was is None else _STEADY * was[~is_gone].mean()):
        return None
    change = "is only" if was is None else f"fell from {was[worst]:.0f} to"
    return Doubt(
        "segmentation",
        f"One sector {change} {um[worst]:.0f} um while the other sectors are preserved, as "
        "when the OCT's segmentation fails.",
    )
