"""Merges an exam's inputs from the HTTP request, the uploaded file and the device's settings."""

from collections.abc import Mapping
from datetime import datetime
from math import isclose
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from app.domain.errors import InvalidInput
from app.domain.inputs.devices import Instance, Profile
from app.domain.inputs.filing import acquisition_time, trimmed
from app.domain.inputs.layers import PIXELS, laid_over
from app.domain.inputs.measurements import MeasurementFields
from app.domain.inputs.parsing import parse_inputs
from app.domain.inputs.scans import PIXEL_TOLERANCE, UploadInputs

Values = dict[str, Any]


def optional_fields(model: type[BaseModel]) -> Values:
    """A pydantic model's fields, each made optional, in the form that `create_model` takes."""
    return {
        name: (field.rebuild_annotation(), Field(None, description=field.description))
        for name, field in model.model_fields.items()
    }


_Stated = create_model(
    "_Stated", __config__=ConfigDict(extra="forbid"), **optional_fields(UploadInputs)
)


def checked(sent: Mapping[str, object]) -> Values:
    """Validates each of an upload's fields separately, without requiring any to be present."""
    stated = parse_inputs(_Stated, sent).model_dump(exclude_unset=True)
    # Parsing turns no_data=NaN into None. It is kept as sent, to override a default.
    return stated | ({"no_data": sent["no_data"]} if "no_data" in stated else {})


def described(
    stated: Values, instance: Instance | None, profile: Profile | None = None, timezone: str = "UTC"
) -> Values:
    """Merges the fields from the request, file and device settings. Refuses contradictions."""
    defaults = {**profile.scan_inputs(), "device": profile.name} if profile else {}
    if instance:
        named = {"device": " ".join(filter(None, instance.equipment))[:128]}
        defaults = named | {
            k: v for k, v in defaults.items() if k in ("device", "positive", "no_data")
        }
        defaults["external_id"] = instance.uid
    values = _merged(defaults, stated, "the device's registered settings", PIXEL_TOLERANCE)
    return _with_header(instance.fields, values, timezone) if instance else values


def _with_header(in_file: Values, stated: Values, timezone: str) -> Values:
    if "acquired_at" in in_file.keys() & stated.keys():
        _require_same_time(in_file["acquired_at"], stated.pop("acquired_at"), timezone)
    if "age_years" in stated or "birth_date" in stated:
        in_file = {k: v for k, v in in_file.items() if k not in ("age_years", "birth_date")}
    # `positive` may be given for a whole batch, so a file that states its own sign overrides it.
    stated = {k: v for k, v in stated.items() if k != "positive" or k not in in_file}
    values = _merged(in_file, stated, "the file", 0.01)
    if "kind" in values:
        return {k: v for k, v in values.items() if k in MeasurementFields.model_fields}
    if "positive" not in values:
        raise InvalidInput(
            "invalid_fields",
            "positive is missing: this DICOM file's values could be heights or depths. Send "
            "positive=anterior or posterior, or save that setting for the device at /v1/devices.",
        )
    unneeded = PIXELS if "pixel_x_um" in in_file else ()
    return {k: v for k, v in values.items() if k not in unneeded} | in_file


def _require_same_time(in_file: datetime, stated: datetime, timezone: str) -> None:
    """Raises if the request and the file give different exam times. A bare date matches all day."""
    file_time, stated_time = (acquisition_time(each, timezone) for each in (in_file, stated))
    is_date = stated.tzinfo is None and not (stated.hour or stated.minute)
    if is_date and stated.date() in (file_time.date(), in_file.date()):
        return
    if abs((file_time - stated_time).total_seconds()) >= 60:
        raise InvalidInput(
            "contradiction",
            "acquired_at contradicts the file. Correct it, or leave it out.",
        )


def _merged(known: Values, stated: Values, source: str, tolerance: float) -> Values:
    """Adds newly stated inputs to those already known, and refuses a contradiction.

    The patient, eye, direction of heights, pixel size and unit must not change.
    """

    def refuse(name: str) -> InvalidInput:
        return InvalidInput(
            "contradiction", f"{name} contradicts {source}. Correct it, or leave it out."
        )

    for name in ("patient_id", "eye", "positive"):
        if name in known and trimmed(stated.get(name) or known[name]) != trimmed(known[name]):
            raise refuse(name)
    known_scales, stated_scales = _scales(known), _scales(stated)
    for name in known_scales.keys() & stated_scales.keys():
        if not isclose(
            known_scales[name], stated_scales[name], rel_tol=tolerance if "pixel" in name else 1e-6
        ):
            raise refuse(
                name if name in stated else "pixel_um" if "pixel" in name else "um_per_count"
            )
    return laid_over(known, stated)


def _scales(values: Values) -> dict[str, float]:
    scales = {name: values.get(name, values.get("pixel_um")) for name in PIXELS[1:]}
    scales["unit"] = values.get("um_per_count", {"um": 1, "mm": 1000}.get(values.get("unit", "")))
    return {name: scale for name, scale in scales.items() if scale}
