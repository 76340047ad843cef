"""The names of RNFL values, which depend on the circle that they were measured on."""

from app.analysis.kinds.oct import WIDER_CIRCLES_MM
from app.analysis.measurements.scoring import is_usual_circle

HEIDELBERG = "Heidelberg Engineering"


def stem_of(circle_mm: float | None) -> str | None:
    """The start of the names of a circle's values, or None if it is of no standard size."""
    if circle_mm is None or is_usual_circle(circle_mm):
        return "rnfl"
    return next((s for s, mm in WIDER_CIRCLES_MM.items() if abs(circle_mm - mm) <= 0.05), None)


def renamed(values: dict[str, float], stem: str) -> dict[str, float]:
    return {name.replace("rnfl_", f"{stem}_"): value for name, value in values.items()}
