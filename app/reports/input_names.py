"""Turns the API's field names, such as `pixel_um`, into the labels that the pages use."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from app.analysis import kinds
from app.domain.eye import Eye
from app.domain.inputs.measurements import MEASURED_KINDS
from app.reports.measures import described

LABELS = {
    "patient_id": "patient", "patient_name": "name in the file", "acquired_at": "date of the exam",
    "birth_date": "birth date", "age_years": "age", "pixel_um": "pixel size",
    "pixel_x_um": "pixel width", "pixel_y_um": "pixel height", "um_per_count": "µm a count",
    "no_data": "value of a missing pixel", "topography_sd_um": "device's standard deviation",
    "eye_confirmed": "side confirmed", "external_id": "sender's id", "date_order": "day and month",
    "max_luminance_asb": "perimeter's scale", "target_iop_mmhg": "target pressure",
    "next_due": "next visit", "started_on": "start", "ended_on": "end", "iop_mmhg": "pressure",
    "cct_um": "corneal thickness", "signal_quality": "signal quality",
    "horizon_age": "age that the outlook runs to", "identifier_system": "FHIR system",
    "patient_id_issuer": "DICOM issuer", "serial_number": "serial number",
    "timezone": "time zone", "url": "address",
    "device_category": "device's own verdict", "other_disease": "other disease",
    "last_seen_before": "day", "circle_deg": "circle in degrees", "background_asb": "background",
    "sector_layout": "layout of sectors", "device_hemifield": "device's hemifield test",
    "test_name": "name of the row's test", "test_value": "result of the row's test",
    "test_unit": "unit of the row's test", "false_positive_rate": "false positives",
    "false_negative_rate": "false negatives", "fixation_loss_rate": "fixation losses",
    "stimulus_size": "stimulus size", "exam_time": "time of the exam",
}  # fmt: skip
_ONLY_AS_A_NAME = {
    "positive": "values are", "noisy": "flagged as noisy", "db": "threshold of the row's point",
    "x_deg": "point's x (degrees)", "y_deg": "point's y (degrees)", "day": "days since the date",
    "years": "years since the date",
}  # fmt: skip
_NAMES = re.compile(rf"\b(?:values\.)?({'|'.join(LABELS)})\b")
_VALUES = {name for kind in MEASURED_KINDS for name in kinds.measured(kind).ranges()}
_SNAKE_CASE = re.compile(r"\b(?:values\.)?(\w+_\w+)")
_MOST_POINTS = 20
_ANOTHER = {"E": "Another exam", "e": "another exam"}
_CODES = {"as_tested": "as tested", "right_eye": "mirrored"}
_PHRASES = {
    "Check the `positive` setting against": "Check the sign (heights or depths) against",
    "positive is missing": "Say whether the values are heights or depths",
    "Name its columns patient_id, eye, acquired_at and so on, or use the columns option to say "
    "what each holds": "Say what each column holds",
    "Use the `columns` option to say": "Say",
    "Translate coded cells with the `values` option.": "",
    "Send positive=anterior or posterior, or save that setting for the device at /v1/devices": (
        "Say whether they are heights or depths, or have an admin add the device"
    ),
    "values is missing: send at least one measured value": "Fill in at least one value",
    "send no_data=0": "set the value of a missing pixel to 0",
    "In the `columns` option, map it to patient_id, or to null": (
        "Set it to Patient, or to Leave out"
    ),
    "send date_order=dmy or mdy": "choose Day first or Month first",
    "orientation is missing: a left eye needs as_tested or right_eye": (
        "Say whether left-eye fields are as tested or mirrored"
    ),
    "Set the `grid` option to 24-2, 24-2C, 30-2, 10-2 or G, or give each point a row with x_deg, "
    "y_deg and db": "Choose the grid of the fields",
    "the columns x_deg, y_deg and db": "each point's x, y and threshold",
    " in the `sheet` option, and send the file once for each sheet": ", and upload each in turn",
    "set `shape` and `dtype`": "fill in the rows, columns and type",
    "or set the `shape` option": "or fill in its rows and columns",
    "unit is missing: send unit=um, unit=mm or a number as um_per_count": (
        "Choose the unit of the values, or fill in the µm a count"
    ),
    "send unit=mm": "set the unit to mm",
    "and send no_data if": "and fill in no_data if",
    " (or send both pixel_x_um and pixel_y_um)": "",
    "must be ISO 8601, so that day and month cannot be swapped: 2024-03-05, or 2024-03-05T09:30:00"
    "+01:00": "must be written as year-month-day, such as 2024-03-05 or 2024-03-05 09:30",
    "points is missing, and a field without them needs md_db": "Fill in the chart or the MD",
    " (see /v1/clinic)": "",
    "Correct the right exam with PATCH.": "Correct the exam on its own page.",
    "Use PATCH instead.": "Correct the value on the exam's page.",
    "Send a value to correct, not just a reason": "Nothing was changed. Edit a value first",
    "Send a name, birth date, sex or discharge status": "Nothing was changed. Edit a value first",
}


def reworded(message: str) -> str:
    """Rewrites an API error message for the pages, with form labels in place of field names."""
    for phrase, plain in _PHRASES.items():
        message = message.replace(phrase, plain)
    message = re.sub(r"(?<=\d )um\b", "µm", message)
    message = re.sub(r"([Ee])xam [\da-f-]{36}", lambda f: _ANOTHER[f[1]], message)

    def label(found: re.Match[str]) -> str:
        starts_a_sentence = message[: found.start()].rstrip()[-1:] in ("", ".")
        if message[: found.start()].endswith(" no "):
            return LABELS[found[1]]
        return f"{'The' if starts_a_sentence else 'the'} {LABELS[found[1]]}"

    message = _NAMES.sub(label, message)
    return _SNAKE_CASE.sub(lambda f: described(f[1])[0] if f[1] in _VALUES else f[0], message)


def changed(before: dict[str, Any], after: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    """Yields (label, old value, new value) for each exam input that was corrected."""
    for name in before | after:
        was, now = before.get(name), after.get(name)
        if name == "points" and was and now:
            yield from _changed_points(was, now)
        elif isinstance(was, dict) or isinstance(now, dict):
            yield from changed(was or {}, now or {})
        elif was != now:
            yield label_of(name), _shown(was), _shown(now)


def _changed_points(*both: list[dict[str, float]]) -> Iterator[tuple[str, str, str]]:
    was, now = ({(p["x_deg"], p["y_deg"]): f"{p['db']:g}" for p in each} for each in both)
    edited = [at for at in was if was[at] != now.get(at)]
    if was.keys() != now.keys() or len(edited) > _MOST_POINTS:
        yield "Chart", "as it was", "rearranged"
    else:
        yield from ((f"Point at {x:g}, {y:g}", was[x, y], now[x, y]) for x, y in edited)


@lru_cache(maxsize=1024)
def label_of(name: str) -> str:
    if " " in name:
        value, eye = name.split()
        return f"{label_of(value)}, {Eye(eye).word} eye"
    if point := re.fullmatch(r"s(\d+)", name):
        return f"Point {point[1]}"
    if point := re.fullmatch(r"db\.(.+)_(.+)", name):
        return f"Point at {point[1]}, {point[2]}"
    label = (LABELS | _ONLY_AS_A_NAME).get(name) or described(name)[0]
    return label if label.startswith("µ") else label[0].upper() + label[1:]


def _shown(value: object) -> str:
    if isinstance(value, list):
        return f"{len(value)} values"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "not set" if value is None else _CODES.get(str(value), str(value))
