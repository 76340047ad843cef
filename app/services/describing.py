"""An upload's fields, from its form, its DICOM header and its device's profile."""

from collections.abc import Mapping
from math import isclose
from typing import Any

from pydantic import ConfigDict, create_model
from sqlalchemy import select

from app.domain.access import Caller
from app.domain.acquisition import acquisition_time
from app.domain.devices import Instance, identity_of
from app.domain.errors import InvalidInput
from app.domain.fields import UploadFields, is_plain, parse_fields
from app.domain.measurement import MeasurementFields
from app.services import devices
from app.services.context import Context
from app.storage.base import now
from app.storage.tables import Clinic, PatientAlias

Values = dict[str, Any]

_PIXELS, _UNITS = ("pixel_um", "pixel_x_um", "pixel_y_um"), ("unit", "um_per_count")
_FOCUS = 0.1
"""A device's pixel size moves by a few percent with the eye's focus."""

_optional: Values = {
    name: (field.rebuild_annotation(), None) for name, field in UploadFields.model_fields.items()
}
_Stated = create_model("_Stated", __config__=ConfigDict(extra="forbid"), **_optional)


def describe(
    context: Context, caller: Caller, sent: Mapping[str, object], instance: Instance | None
) -> Values:
    """A field that contradicts the file or the profile is refused. The file's scale prevails."""
    stated = parse_fields(_Stated, sent).model_dump(exclude_unset=True)
    if "no_data" in stated:
        # NaN is parsed as no marker, and must still be able to clear one.
        stated["no_data"] = sent["no_data"]
    identity = identity_of(*instance.equipment) if instance else None
    with context.db.read(caller.clinic_id) as session:
        profile = devices.match(session, caller, stated.get("device"), identity)
    usual = {**profile.scan_fields(), "device": profile.name} if profile else {}
    if instance is None:
        return _merged(usual, stated, "the device's profile", _FOCUS)
    own = {"device": " ".join(filter(None, instance.equipment))[:128], "external_id": instance.uid}
    own |= {k: v for k, v in usual.items() if k in ("device", "positive", "no_data")}
    fields = _merged(own, stated, "the device's profile", _FOCUS)
    in_file = _with_issuer(context, caller, instance)
    if "acquired_at" in in_file.keys() & fields.keys():
        _require_same_time(caller, in_file["acquired_at"], fields.pop("acquired_at"))
    fields = _merged(in_file, fields, "the file", 0.01)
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


def _merged(known: Values, stated: Values, source: str, tolerance: float) -> Values:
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


def _require_same_time(caller: Caller, in_file: Any, stated: Any) -> None:
    """A date alone agrees with any time of that day."""
    own, other = (acquisition_time(each, caller.timezone, now()) for each in (in_file, stated))
    is_date = stated.tzinfo is None and not (stated.hour or stated.minute)
    if is_date and stated.date() in (own.date(), in_file.date()):
        return
    if abs((own - other).total_seconds()) >= 60:
        raise InvalidInput("contradiction", "acquired_at contradicts the file.")


def _with_issuer(context: Context, caller: Caller, instance: Instance) -> Values:
    """Two issuers can give one id to two people, so another issuer's id is told apart.

    In a clinic that has named no issuer, an id belongs to the first that it is stored with.
    """
    if instance.issuer is None or not is_plain(number := instance.fields.get("patient_id", "")):
        return instance.fields
    with context.db.read(caller.clinic_id) as session:
        own = session.scalar(select(Clinic.patient_id_issuer).filter_by(id=caller.clinic_id))
        own = own or session.scalar(select(PatientAlias.issuer).filter_by(external_id=number))
    if own is None or own.casefold() == instance.issuer.casefold():
        return instance.fields
    return instance.fields | {"patient_id": f"{number}^^^{instance.issuer}"}
