"""Updates an exam's fields when the exam is uploaded again or corrected."""

from collections.abc import Iterable, Mapping
from typing import Any

PIXELS = "pixel_um", "pixel_x_um", "pixel_y_um"
OF_THE_PATIENT = "label", "age_years", "birth_date", "patient_name", "sex"
"""The exam fields that describe the patient. Moving an exam to another patient clears them."""

_LINKED_INPUTS = PIXELS, ("unit", "um_per_count"), ("shape", "dtype"), ("points", "orientation")


def with_partners(names: Iterable[str]) -> set[str]:
    given = set(names)
    return given.union(*(group for group in _LINKED_INPUTS if given.intersection(group)))


def without_derived_age(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Drops `age_years` from inputs that have a birth date, so that the age is computed afresh."""
    return {k: v for k, v in inputs.items() if k != "age_years" or not inputs.get("birth_date")}


def laid_over(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    """Updates an exam's inputs with newer ones, from a later upload or a correction.

    Inputs that belong together, such as pixel width and height, are replaced together. Measured
    values are merged by name.
    """
    replaced = with_partners(above)
    merged = {name: value for name, value in below.items() if name not in replaced} | dict(above)
    if isinstance(above.get("values"), dict):
        merged["values"] = below.get("values", {}) | above["values"]
    return merged
