"""Accepts an uploaded scan: combines its header, form fields and device profile, and checks it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from app.analysis import kinds
from app.analysis.kinds.topography import Topography
from app.domain.access import Caller
from app.domain.errors import InvalidInput
from app.domain.inputs.devices import Instance, identity_of
from app.domain.inputs.limits import require_within_limit
from app.domain.inputs.merge_inputs import Values, checked, described
from app.domain.inputs.parsing import is_plain
from app.domain.results import Quality
from app.formats import dicom
from app.formats.contents import head_of
from app.formats.errors import unreadable
from app.formats.grids.height_maps import require_map_format
from app.services.intake import devices, reading, submissions
from app.services.intake.submissions import Arrival, Receipt
from app.services.models import catalog
from app.services.runtime.context import Context
from app.storage import patients
from app.storage.database import Session
from app.storage.tables import Clinic

Sent = Mapping[str, object]


def upload(context: Context, caller: Caller, sent: Sent, path: Path, key: str = "") -> Receipt:
    """Stores the single exam in a height map, DICOM or .vol file. `key` is the Idempotency-Key."""
    arrival, *others = arrivals(context, caller, sent, path)
    if others:
        detail = f"The file holds {len(others) + 1} exams. Send it to /v1/imports."
        raise InvalidInput("several_exams", detail)
    return submissions.submit(context, caller, [replace(arrival, key=key)])[0]


def store_instance(
    context: Context, caller: Caller, sent: Sent, path: Path, study_uid: str | None
) -> Receipt:
    """Reads one DICOM file and stores its exams. Returns the first exam's receipt."""
    require_within_limit(path.stat().st_size)
    if not dicom.is_dicom(head_of(path)):
        raise unreadable("This part of the request is not a DICOM file.")
    instances = _headers(context, path)
    if any(each and study_uid not in (None, each.study_uid) for each in instances):
        raise InvalidInput("other_study", "The DICOM file is not in the study that the URL names.")
    found = [_arrival(context, caller, sent, path, each) for each in instances]
    return submissions.submit(context, caller, found)[0]


def arrivals(context: Context, caller: Caller, sent: Sent, path: Path) -> list[Arrival]:
    """Reads and checks the exams in a height map, DICOM or .vol file, ready to be stored."""
    return [_arrival(context, caller, sent, path, each) for each in _headers(context, path)]


def check_quality(context: Context, caller: Caller, sent: Sent, path: Path) -> Quality:
    inputs = reading.unfiled(_described(context, caller, sent, _headers(context, path)[0]))
    with context.db.read(caller.clinic_id) as session:
        gate = catalog.serving(session, caller).topography().model.gate
    return context.readers.run(reading.quality, path, inputs, gate)


def _arrival(
    context: Context, caller: Caller, sent: Sent, path: Path, instance: Instance | None
) -> Arrival:
    values = _described(context, caller, sent, instance)
    # A PDF's sender must not be asked for its pixel size.
    if instance is None and "dtype" not in values:
        require_map_format(head_of(path), values.get("encoding"))
    inputs, sha256 = kinds.inputs(values), ""
    if isinstance(inputs, Topography):
        needs_a_disc = bool(instance and instance.needs_a_disc)
        sha256 = context.readers.run(reading.checked_map, path, inputs, needs_a_disc)
    return Arrival(inputs, path, instance.sha256 if instance else sha256, instance)


def _headers(context: Context, path: Path) -> Sequence[Instance | None]:
    has_header = reading.has_header(head_of(path))
    return context.readers.run(reading.header, path) if has_header else [None]


def _described(context: Context, caller: Caller, sent: Sent, instance: Instance | None) -> Values:
    stated, identity = checked(sent), identity_of(*instance.equipment) if instance else None
    with context.db.read(caller.clinic_id) as session:
        profile = devices.match(session, caller, stated.get("device"), identity)
        instance = instance and _with_issuer(session, instance)
    return described(stated, instance, profile, caller.timezone)


def _with_issuer(session: Session, instance: Instance) -> Instance:
    """Picks a DICOM file's patient id, keeping other institutions' ids apart from the clinic's.

    If the file lists an id that this clinic issued, that id is used. Any other id gets its issuer
    appended. Until the clinic sets its own issuer, the first issuer seen with an id is assumed to
    be the clinic.
    """
    number, issuer = instance.fields.get("patient_id", ""), instance.issuer
    if not (issuer or instance.other_ids):
        return instance
    own = session.get_one(Clinic, session.clinic_id).patient_id_issuer
    if own and own.casefold() != (issuer or "").casefold() and own.casefold() in instance.other_ids:
        number, issuer = instance.other_ids[own.casefold()], own
    elif issuer and is_plain(number):
        alias = patients.find_number(session, number)
        own = own or (alias.issuer if alias else None)
        if own and own.casefold() != issuer.casefold():
            number = f"{number}^^^{issuer}"
    fields = instance.fields | ({"patient_id": number} if number else {})
    return replace(instance, fields=fields, issuer=issuer)
