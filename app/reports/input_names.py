"""The API's names for inputs, as the pages call them."""

import re
from collections.abc import Iterator
from typing import Any

from app.reports.measures import described

LABELS = {
    "patient_id": "patient", "patient_name": "name in the file", "acquired_at": "date of the exam",
    "birth_date": "birth date", "age_years": "age", "pixel_um": "pixel size",
    "pixel_x_um": "pixel width", "pixel_y_um": "pixel height", "um_per_count": "µm a count",
    "no_data": "value of a missing pixel", "topography_sd_um": "device's standard deviation",
    "eye_confirmed": "side confirmed", "external_id": "sender's id", "date_order": "day and month",
    "max_luminance_asb": "perimeter's scale", "target_iop_mmhg": "target pressure",
    "next_due": "next visit", "started_on": "start", "ended_on": "end", "iop_mmhg": "pressure",
    "cct_um": "corneal thickness",
}  # fmt: skip
_ONLY_AS_A_NAME = {"positive": "values are", "noisy": "flagged as noisy"}
_NAMES = re.compile(rf"\b(?:values\.)?({'|'.join(LABELS)})\b")


def reworded(message: str) -> str:
    """A message for the API's callers, with the pages' words for its inputs."""

    def label(found: re.Match[str]) -> str:
        starts_a_sentence = message[: found.start()].rstrip()[-1:] in ("", ".")
        return f"{'The' if starts_a_sentence else 'the'} {LABELS[found[1]]}"

    return _NAMES.sub(label, message)


def changed(before: dict[str, Any], after: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    """Each changed input's label, with its value before and after."""
    for name in before | after:
        was, now = before.get(name), after.get(name)
        if isinstance(was, dict) or isinstance(now, dict):
            yield from changed(was or {}, now or {})
        elif was != now:
            label = (LABELS | _ONLY_AS_A_NAME).get(name) or described(name)[0]
            yield label[0].upper() + label[1:], _shown(was), _shown(now)


def _shown(value: object) -> str:
    if isinstance(value, list):
        return f"{len(value)} values"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "not set" if value is None else str(value)
