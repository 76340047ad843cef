"""Joining what a sender states with what its file or its device already says."""

from collections.abc import Mapping
from math import isclose
from typing import Any

from pydantic import ConfigDict, create_model

from app.domain.errors import InvalidInput
from app.domain.inputs.measurements import MeasurementFields
from app.domain.inputs.parsing import parse_inputs
from app.domain.inputs.scans import UploadInputs

Values = dict[str, Any]

_PIXELS, _UNITS = ("pixel_um", "pixel_x_um", "pixel_y_um"), ("unit", "um_per_count")

_optional: Values = {
    name: (field.rebuild_annotation(), None) for name, field in UploadInputs.model_fields.items()
}
_Stated = create_model("_Stated", __config__=ConfigDict(extra="forbid"), **_optional)


def checked(sent: Mapping[str, object]) -> Values:
    """The upload fields that were sent, each checked on its own."""
    stated = parse_inputs(_Stated, sent).model_dump(exclude_unset=True)
    # NaN is parsed as no marker, and must still be able to clear one.
    return stated | ({"no_data": sent["no_data"]} if "no_data" in stated else {})


def with_file(in_file: Values, stated: Values) -> Values:
    """A DICOM file's own fields prevail."""
    fields = merged(in_file, stated, "the file", 0.01)
    if "points" in fields:
        return {k: v for k, v in fields.items() if k in MeasurementFields.model_fields}
    if "positive" not in fields:
        raise InvalidInput(
            "invalid_fields",
            "positive is missing: DICOM does not say whether these are heights or depths. Send "
            "positive=anterior or posterior, or register the device with it at /v1/devices.",
        )
    unneeded = _PIXELS if "pixel_x_um" in in_file else ()
    return {k: v for k, v in fields.items() if k not in unneeded} | in_file


def merged(known: Values, stated: Values, source: str, tolerance: float) -> Values:
    """What is `stated` refines what is `known`, and must not contradict it."""

    def refuse(name: str) -> InvalidInput:
        return InvalidInput("contradiction", f"{name} contradicts {source}.")

    for name in ("patient_id", "eye", "positive"):
        if name in known and stated.get(name, known[name]) != known[name]:
            raise refuse(name)
    ours, theirs = _scales(known), _scales(stated)
    for name in ours.keys() & theirs.keys():
        if not isclose(ours[name], theirs[name], rel_tol=tolerance if "pixel" in name else 1e-6):
            raise refuse(
                name if name in stated else "pixel_um" if "pixel" in name else "um_per_count"
            )
    replaced = [n for group in (_PIXELS, _UNITS) if stated.keys() & group for n in group]
    return {name: value for name, value in known.items() if name not in replaced} | stated


def _scales(values: Values) -> dict[str, float]:
    scales = {name: values.get(name, values.get("pixel_um")) for name in _PIXELS[1:]}
    scales["unit"] = values.get("um_per_count", {"um": 1, "mm": 1000}.get(values.get("unit", "")))
    return {name: scale for name, scale in scales.items() if scale}
