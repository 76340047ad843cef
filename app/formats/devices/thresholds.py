"""Conversions that the readers of all perimeters' exports share."""

from collections.abc import Iterable
from math import pi

from app.domain.visual_field import NOT_SEEN_DB


def point(x_deg: float, y_deg: float, thresholds: Iterable[float]) -> dict[str, float]:
    """Builds a visual field point from its repeated thresholds. A negative one means not seen."""
    db = [each if each >= 0 else NOT_SEEN_DB for each in thresholds]
    mean = round(sum(db) / len(db), 2)
    return {
        "x_deg": round(x_deg, 2),
        "y_deg": round(y_deg, 2),
        "db": mean if mean >= 0 else NOT_SEEN_DB,
    }


def apostilbs(cd_per_m2: float) -> float:
    """Converts cd/m2 to apostilbs. Keeps two significant digits, to undo the devices' rounding."""
    return float(f"{pi * cd_per_m2:.2g}")
