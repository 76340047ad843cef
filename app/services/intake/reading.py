"""Reading an untrusted file. The service runs these in a child process, and commands directly."""

from pathlib import Path

from app.analysis.topography.quality.anatomy import AnatomyGate
from app.analysis.topography.scoring import screen
from app.domain.errors import InvalidInput
from app.domain.inputs.devices import Instance
from app.domain.inputs.imports import ImportInputs
from app.domain.inputs.limits import MAX_FILE_BYTES, require_within_limit
from app.domain.inputs.scans import ScanInputs
from app.domain.results import Quality
from app.formats import dicom
from app.formats.grids.height_maps import read_height_map
from app.formats.tables.measurement_tables import MeasurementTable, read_measurements


def local_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            require_within_limit(len(data := file.read(MAX_FILE_BYTES + 1)))
    except OSError as error:
        raise InvalidInput("unreadable_file", f"{error.strerror}.") from None
    return data


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return dicom.is_dicom(file.read(132))


def header(path: Path) -> Instance:
    from app.formats.dicom import instances

    return instances.read_instance(path.read_bytes())


def uids(path: Path) -> tuple[str, str]:
    from app.formats.dicom import instances

    with path.open("rb") as file:
        return instances.read_uids(file.read(2**16))


def quality(path: Path, inputs: ScanInputs, gate: AnatomyGate) -> Quality:
    return screen(read_height_map(path.read_bytes(), inputs), gate)[0]


def table(path: Path, options: ImportInputs) -> MeasurementTable:
    return read_measurements(path.read_bytes(), options)


def warm_up() -> None:
    """Does nothing: calling it makes a child process import this module before its first file."""
