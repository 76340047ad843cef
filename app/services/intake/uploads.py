"""Accepting an uploaded file: merging its inputs, and checking that it can be read."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from app.analysis import kinds
from app.analysis.kinds.topography import Topography
from app.domain.access import Caller
from app.domain.errors import InvalidInput
from app.domain.height_map import HeightMap
from app.domain.inputs.devices import Instance, identity_of
from app.domain.inputs.limits import require_within_limit
from app.domain.inputs.merge_inputs import Values, checked, described
from app.domain.inputs.parsing import is_plain, parse_inputs
from app.domain.inputs.scans import CheckInputs
from app.domain.results import Quality
from app.formats.grids.height_maps import read_height_map, require_readable
from app.services.intake import devices, reading, submissions
from app.services.intake.submissions import Arrival, Receipt
from app.services.models import catalog
from app.services.runtime.context import Context
from app.storage import patients
from app.storage.database import Session
from app.storage.tables import Clinic

Sent = Mapping[str, object]


def upload(context: Context, caller: Caller, sent: Sent, path: Path, key: str = "") -> Receipt:
    """Stores a topography or a DICOM visual field. `key` is the request's Idempotency-Key."""
    return _accept(context, caller, sent, path, _header(context, path), key)


def store_instance(
    context: Context, caller: Caller, sent: Sent, path: Path, study_uid: str | None
) -> Receipt:
    require_within_limit(path.stat().st_size)
    if (instance := _header(context, path)) is None:
        raise InvalidInput("unreadable_file", "The part is not a DICOM file.")
    if study_uid not in (None, instance.study_uid):
        raise InvalidInput("other_study", "The instance belongs to another study.")
    return _accept(context, caller, sent, path, instance, "")


def check_quality(context: Context, caller: Caller, sent: Sent, path: Path) -> Quality:
    inputs = _unfiled(_described(context, caller, sent, _header(context, path)))
    with context.db.read(caller.clinic_id) as session:
        gate = catalog.serving(session, caller).topography().model.gate
    return context.readers.run(reading.quality, path, inputs, gate)


def read_local(path: Path, sent: Sent) -> tuple[HeightMap, CheckInputs, Values]:
    """Reads a local map, using no device profile: the map, its inputs, and all known fields."""
    data = reading.local_bytes(path)
    values = described(checked(sent), reading.header(path) if reading.is_dicom(path) else None)
    return read_height_map(data, inputs := _unfiled(values)), inputs, values


def _accept(
    context: Context, caller: Caller, sent: Sent, path: Path, instance: Instance | None, key: str
) -> Receipt:
    inputs = kinds.inputs(_described(context, caller, sent, instance))
    is_map = isinstance(inputs, Topography)
    sha256 = context.readers.run(require_readable, path, inputs) if is_map else ""
    arrival = Arrival(inputs, path, instance.sha256 if instance else sha256, instance, key=key)
    return submissions.submit(context, caller, [arrival])[0]


def _header(context: Context, path: Path) -> Instance | None:
    return context.readers.run(reading.header, path) if reading.is_dicom(path) else None


def _unfiled(values: Values) -> CheckInputs:
    filing = "patient_id", "acquired_at"
    return parse_inputs(CheckInputs, {k: v for k, v in values.items() if k not in filing})


def _described(context: Context, caller: Caller, sent: Sent, instance: Instance | None) -> Values:
    stated, identity = checked(sent), identity_of(*instance.equipment) if instance else None
    with context.db.read(caller.clinic_id) as session:
        profile = devices.match(session, caller, stated.get("device"), identity)
        instance = instance and _with_issuer(session, instance)
    return described(stated, instance, profile, caller.timezone)


def _with_issuer(session: Session, instance: Instance) -> Instance:
    """Two issuers can give one id to two people, so another issuer's id is told apart.

    In a clinic that has named no issuer, an id belongs to the first that it is stored with.
    """
    if instance.issuer is None or not is_plain(number := instance.fields.get("patient_id", "")):
        return instance
    alias = patients.find_number(session, number)
    own = session.get_one(Clinic, session.clinic_id).patient_id_issuer
    own = own or (alias.issuer if alias else None)
    if own is None or own.casefold() == instance.issuer.casefold():
        return instance
    return replace(
        instance, fields=instance.fields | {"patient_id": f"{number}^^^{instance.issuer}"}
    )
