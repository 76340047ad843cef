"""Overriding earlier inputs with later ones: a repeat overrides the first, a correction all."""

from collections.abc import Iterable, Mapping
from typing import Any

PIXELS = "pixel_um", "pixel_x_um", "pixel_y_um"
OF_THE_PATIENT = "label", "age_years", "birth_date", "patient_name", "sex"
"""Inputs that describe the patient, and so do not move with an exam to another patient."""

_READ_TOGETHER = PIXELS, ("unit", "um_per_count"), ("shape", "dtype"), ("points", "orientation")


def with_partners(names: Iterable[str]) -> set[str]:
    """These inputs, and those that make sense only together with them."""
    own = set(names)
    return own.union(*(group for group in _READ_TOGETHER if own.intersection(group)))


def without_derived_age(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Drops an age that stands beside a birth date, so that it follows a corrected exam date."""
    return {k: v for k, v in inputs.items() if k != "age_years" or not inputs.get("birth_date")}


def laid_over(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    """Overrides `below` with `above`: linked inputs as a group, and `values` one by one."""
    replaced = with_partners(above)
    laid = {name: value for name, value in below.items() if name not in replaced} | dict(above)
    if isinstance(above.get("values"), dict):
        laid["values"] = below.get("values", {}) | above["values"]
    return laid
