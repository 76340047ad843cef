"""Reading an upload, or judging its quality, outside the API's own process."""

import hashlib
from pathlib import Path

from app.analysis.topography.quality.anatomy import AnatomyGate
from app.analysis.topography.scoring import screen
from app.domain.access import Caller
from app.domain.errors import InvalidInput
from app.domain.inputs.devices import Instance
from app.domain.inputs.imports import ImportInputs
from app.domain.inputs.scans import ScanInputs
from app.domain.results import Quality
from app.formats import dicom
from app.formats.grids.height_maps import read_height_map
from app.formats.tables.measurement_tables import MeasurementTable, read_measurements
from app.services.models.catalog import Catalog
from app.services.runtime.context import Context
from app.services.runtime.pools import Pool
from app.services.runtime.processes import ChildFailed


def pool() -> Pool:
    return Pool(_unreadable, _prepare)


def gate_of(context: Context, caller: Caller) -> AnatomyGate:
    with context.db.read(caller.clinic_id) as session:
        return Catalog(session).topography().model.gate


def quality(path: Path, fields: ScanInputs, gate: AnatomyGate) -> Quality:
    return screen(read_height_map(path.read_bytes(), fields), gate)[0]


def require_readable(path: Path, fields: ScanInputs) -> str:
    """Returns the file's SHA-256."""
    read_height_map(data := path.read_bytes(), fields)
    return hashlib.sha256(data).hexdigest()


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return dicom.is_dicom(file.read(132))


def read_instance(path: Path) -> Instance:
    from app.formats.dicom import instances

    return instances.read_instance(path.read_bytes())


def read_uids(path: Path) -> tuple[str, str]:
    from app.formats.dicom import instances

    with path.open("rb") as file:
        return instances.read_uids(file.read(2**16))


def read_table(path: Path, options: ImportInputs) -> MeasurementTable:
    return read_measurements(path.read_bytes(), options)


def _prepare() -> None:
    """A child imports this module to find it, and so is ready before its first file."""


def _unreadable(failure: ChildFailed) -> InvalidInput:
    return InvalidInput("unreadable_file", f"The file could not be read: its reader {failure}.")
