"""An upload's fields, from its form, its DICOM header and its device's profile."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import select

from app.domain.access import Caller
from app.domain.errors import InvalidInput
from app.domain.inputs.devices import Instance, identity_of
from app.domain.inputs.filing import acquisition_time
from app.domain.inputs.merge_inputs import Values, checked, merged, with_file
from app.domain.inputs.parsing import is_plain
from app.services.intake import devices
from app.services.runtime.context import Context
from app.storage.base import now
from app.storage.tables import Clinic, PatientAlias

_FOCUS = 0.1
"""A device's pixel size moves by a few percent with the eye's focus."""


def describe(
    context: Context, caller: Caller, sent: Mapping[str, object], instance: Instance | None
) -> Values:
    """A field that contradicts the file or the profile is refused. The file's scale prevails."""
    stated = checked(sent)
    identity = identity_of(*instance.equipment) if instance else None
    with context.db.read(caller.clinic_id) as session:
        profile = devices.match(session, caller, stated.get("device"), identity)
    usual = {**profile.scan_fields(), "device": profile.name} if profile else {}
    if instance is None:
        return merged(usual, stated, "the device's profile", _FOCUS)
    own = {"device": " ".join(filter(None, instance.equipment))[:128], "external_id": instance.uid}
    own |= {k: v for k, v in usual.items() if k in ("device", "positive", "no_data")}
    fields = merged(own, stated, "the device's profile", _FOCUS)
    in_file = _with_issuer(context, caller, instance)
    if "acquired_at" in in_file.keys() & fields.keys():
        _require_same_time(caller, in_file["acquired_at"], fields.pop("acquired_at"))
    return with_file(in_file, fields)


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
