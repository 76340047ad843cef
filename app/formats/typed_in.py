"""Parses the web form for typing in an exam from a printout, or for correcting an exam."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

from app.analysis import kinds
from app.analysis.measurements.measurement import Measurement
from app.domain import acuity
from app.domain.errors import InvalidInput
from app.domain.eye import Eye
from app.domain.inputs.measurements import LOGMAR, MeasurementFields
from app.domain.inputs.parsing import parse_inputs
from app.domain.visual_field import BLIND_SPOT, GRIDS, Place, Point
from app.formats.tables import cells, numbered_points

_NUMERIC_FIELD = re.compile(r"(_(um|mmhg|years|count)|no_data)$")
# This does not match 1,000, which could mean a thousand.
_DECIMAL_COMMA = re.compile(r" *-?(0,\d+|\d+,(\d\d?|\d{4,})) *")


def with_decimal_points(form: Mapping[str, object]) -> dict[str, str]:
    """A form's fields as text, with decimal commas in its numbers replaced: 16,5 gives 16.5."""
    texts = {name: str(value) for name, value in form.items()}
    numbers = (n for n in texts if _NUMERIC_FIELD.search(n) and _DECIMAL_COMMA.fullmatch(texts[n]))
    return texts | {name: texts[name].replace(",", ".") for name in numbers}


def chart(grid: str, eye: Eye) -> list[list[Place | None]]:
    """The rows of a visual field's chart as printed for this eye, without the blind spot."""
    side = 1 if eye is Eye.OD else -1
    return rows_of((side * x, y) for x, y in GRIDS[grid] if (x, y) not in BLIND_SPOT)


def rows_of(places: Iterable[Place]) -> list[list[Place | None]]:
    """Arranges a field's test locations in rows from the top, with None in each gap."""
    held = set(places)
    across, down = (sorted({place[axis] for place in held}) for axis in (0, 1))
    return [[(x, y) if (x, y) in held else None for x in across] for y in reversed(down)]


def as_printed(field: MeasurementFields) -> dict[Place, Point]:
    """A visual field's points, keyed by their (x, y) on the printout, rounded to 0.001 degrees."""
    side = -1 if field.eye is Eye.OS and field.orientation == "right_eye" else 1
    points = (replace(point, x_deg=side * point.x_deg + 0) for point in field.points)
    return {(round(point.x_deg, 3), round(point.y_deg, 3)): point for point in points}


def thresholds_shown(field: MeasurementFields) -> dict[str, str]:
    """The text for each box of the form that shows a field's thresholds, by the box's name."""
    points = as_printed(field).items()
    return {f"db.{x:g}_{y:g}": "<0" if p.db < 0 else f"{p.db:g}" for (x, y), p in points}


def measurement(form: Mapping[str, str]) -> Measurement:
    """Builds an exam from the web form into which it was typed.

    Besides the usual fields, the form has `values.NAME` for measurements, `percent.NAME` for rates,
    and `db.X_Y` for the threshold printed at (X, Y) degrees.
    """
    form = _without_an_empty_chart(form)
    scale, typed = form.pop("acuity_scale", None), form.pop("acuity", None)
    stated, thresholds = _read(form)
    if typed:
        stated.setdefault("values", {})[LOGMAR] = _acuity(typed, scale)
    stated["points"] = [asdict(Point(x, y, db)) for (x, y), db in thresholds.items()]
    exam = kinds.measurement(parse_inputs(MeasurementFields, stated).model_dump(exclude_unset=True))
    _require_plausible(exam, exam.values)
    return exam


def corrections(exam: Measurement, edited: Mapping[str, Any]) -> dict[str, Any]:
    """Turns the edited boxes of an exam's form into corrected inputs.

    If a visual field is reassigned to the other eye, the form's `chart` entry must be "mirror"
    (flip the thresholds from left to right) or "keep" (leave the thresholds as typed).
    """
    stated, thresholds = _read(edited)
    _require_plausible(exam, stated.get("values", {}))
    how, changes_eye = stated.pop("chart", None), stated.get("eye", exam.eye) != exam.eye
    if exam.points and (thresholds or changes_eye):
        printed = as_printed(exam)
        pairs = zip(printed, printed.values() if changes_eye else exam.points, strict=True)
        points = [replace(point, db=thresholds.get(at, point.db)) for at, point in pairs]
        if changes_eye:
            points, stated["orientation"] = _moved_to_other_eye(points, how), "as_tested"
        stated["points"] = list(map(asdict, points))
    return stated


def _moved_to_other_eye(points: list[Point], how: str | None) -> list[Point]:
    mirrored = [replace(point, x_deg=0 - point.x_deg) for point in points]
    if how == "mirror":
        return mirrored
    if how != "keep":
        raise InvalidInput(
            "invalid_fields",
            "You are moving this visual field to the other eye. Choose whether to mirror the "
            "thresholds from left to right, or to keep them as typed.",
        )
    # Both charts have as many boxes in each row, though not at the same places.
    old, new = (sorted(each, key=lambda p: (p.y_deg, p.x_deg)) for each in (points, mirrored))
    return [replace(place, db=typed.db) for typed, place in zip(old, new, strict=True)]


def _read(form: Mapping[str, Any]) -> tuple[dict[str, Any], dict[Place, float]]:
    """Splits a form into exam inputs and visual field thresholds. A blank measurement is None."""
    stated, thresholds = dict[str, Any](), dict[Place, float]()
    for name, given in form.items():
        text = str(given or "").strip()
        try:
            match name.split(".", 1):
                case ["values", value]:
                    stated.setdefault("values", {})[value] = cells.number(text)
                case ["percent", rate]:
                    percent = cells.number(text.strip(" %"))
                    stated[rate] = percent and _within(rate, percent, 0, 100) / 100
                case ["db", place]:
                    x_deg, y_deg = map(float, place.split("_"))
                    thresholds[x_deg, y_deg] = _threshold(text)
                case ["signal_quality"]:
                    stated[name] = cells.number(text)
                case _:
                    stated[name] = given
        except ValueError:
            raise InvalidInput("invalid_fields", _not_a_number(name)) from None
    return stated, thresholds


def _require_plausible(exam: Measurement, values: Mapping[str, float | None]) -> None:
    for name, value in values.items():
        if value is not None and name in exam.ranges():
            _within(name, value, *exam.ranges()[name])


def _within(name: str, value: float, low: float, high: float) -> float:
    if not low <= value <= high:
        raise InvalidInput("invalid_fields", f"{name} must be from {low:g} to {high:g}.")
    return value


def _without_an_empty_chart(form: Mapping[str, str]) -> dict[str, str]:
    """Treats a visual field typed with an empty chart as having only indices, such as MD.

    A 10-2 is not treated so, since its MD is not comparable with a 24-2's.
    """
    typed = {name: text.strip() for name, text in form.items() if name.startswith("db.")}
    is_kept = any(typed.values()) or len(typed) == len(GRIDS["10-2"])
    return {name: text for name, text in form.items() if is_kept or name not in typed}


def _acuity(text: str, scale: str | None) -> float:
    try:
        return acuity.logmar_of(text, scale)
    except ValueError as error:
        raise InvalidInput("invalid_fields", f"The acuity {error}") from None


def _threshold(text: str) -> float:
    db = numbered_points.threshold(text)
    if db is None or not (0 <= db <= 50 or "<" in text):
        raise ValueError
    return db


def _not_a_number(name: str) -> str:
    if name.startswith("db."):
        place = name.removeprefix("db.").replace("_", ", ")[:20]
        return f"The point at ({place}) must be a threshold from 0 to 50, or <0 if it was not seen."
    return f"{name.rpartition('.')[2][:40]} must be a number, with no unit."
