"""Opening a DICOM file, and what every kind of instance says of its patient, eye and time."""

import hashlib
import io
import json
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from pydicom import Dataset, dcmread, uid
from pydicom.filereader import _read_file_meta_info
from pydicom.valuerep import DT

from app.domain.errors import InvalidInput, PapillaError, TooLarge
from app.domain.inputs.devices import Instance
from app.domain.inputs.limits import MAX_FILE_BYTES
from app.formats.dicom import maps, perimetry
from app.formats.grids.checks import Grid, unreadable

_MAPS = uid.OphthalmicThicknessMapStorage, uid.ParametricMapStorage
_FIELDS = uid.OphthalmicVisualFieldStaticPerimetryMeasurementsStorage
_TIMES = ("Acquisition", "PerformedProcedureStepStart", "Series", "Study", "Content")


def read_instance(data: bytes) -> Instance:
    with _opened(data) as dataset:
        if dataset.SOPClassUID == _FIELDS:
            fields = perimetry.fields_of(dataset)
            content = json.dumps(sorted(tuple(p.values()) for p in fields["points"])).encode()
        else:
            fields, content = maps.fields_of(dataset), maps.grid_of(dataset, None).tobytes()
        fields |= {
            "patient_id": _text(dataset, "PatientID"),
            "eye": _eye(dataset),
            "acquired_at": (acquired_at := _acquired_at(dataset)),
            "age_years": _age_years(dataset, acquired_at),
        }
        maker, model, serial = (
            _text(dataset, each)
            for each in ("Manufacturer", "ManufacturerModelName", "DeviceSerialNumber")
        )
        return Instance(
            uid=_text(dataset, "SOPInstanceUID"),
            study_uid=_text(dataset, "StudyInstanceUID"),
            fields={name: value for name, value in fields.items() if value not in ("", None)},
            issuer=_issuer(dataset),
            equipment=(maker, model, serial),
            sha256=hashlib.sha256(content).hexdigest(),
        )


def read_grid(data: bytes, no_data: float | None) -> Grid:
    """A map's grid in the file's own unit, with NaN where missing. `no_data` is a stored value."""
    with _opened(data) as dataset:
        if dataset.SOPClassUID == _FIELDS:
            raise InvalidInput("not_a_height_map", "The file is a visual field, not a height map.")
        return maps.grid_of(dataset, no_data)


def read_uids(data: bytes) -> tuple[str, str]:
    """The SOP class and instance UIDs, from the file's head alone, so a refusal can name them."""
    try:
        with warnings.catch_warnings(action="ignore"):
            meta = _meta(io.BytesIO(data))
            return str(meta.MediaStorageSOPClassUID)[:64], str(meta.MediaStorageSOPInstanceUID)[:64]
    except Exception:
        return "", ""


@contextmanager
def _opened(data: bytes) -> Iterator[Dataset]:
    """Opens a dataset. pydicom decodes values lazily, so errors are caught throughout the block."""
    try:
        with warnings.catch_warnings(action="ignore"):
            _limit_inflation(data)
            dataset = dcmread(io.BytesIO(data))
            if (kind := dataset.SOPClassUID) not in (*_MAPS, _FIELDS):
                name = kind.name if kind.keyword else "an unknown class"
                raise InvalidInput(
                    "unsupported_sop_class",
                    f"The file is {name}. Papilla reads Ophthalmic Thickness Maps of the optic "
                    "nerve head, Parametric Maps and static perimetry.",
                )
            yield dataset
    except (PapillaError, MemoryError):
        raise
    except Exception as error:
        raise unreadable(
            "The DICOM file is damaged, cut short or lacks a required part."
        ) from error


def _meta(file: io.BytesIO) -> Dataset:
    file.seek(132)
    return _read_file_meta_info(file)


def _limit_inflation(data: bytes) -> None:
    """Refuses a deflated file that grows past the limit, since pydicom would inflate it whole."""
    if _meta(file := io.BytesIO(data)).TransferSyntaxUID == uid.DeflatedExplicitVRLittleEndian:
        inflated = zlib.decompressobj(-zlib.MAX_WBITS).decompress(file.read(), MAX_FILE_BYTES + 1)
        if len(inflated) > MAX_FILE_BYTES:
            raise TooLarge("too_large", "The DICOM file inflates to over 64 MB.")


def _text(dataset: Dataset, keyword: str) -> str:
    return str(dataset.get(keyword) or "").replace("\0", "").strip()


def _issuer(dataset: Dataset) -> str | None:
    qualifiers = dataset.get("IssuerOfPatientIDQualifiersSequence") or [Dataset()]
    return _text(dataset, "IssuerOfPatientID") or _text(qualifiers[0], "UniversalEntityID") or None


def _eye(dataset: Dataset) -> str | None:
    anatomy = maps.part(dataset, "FrameAnatomySequence", within=True)
    sides = {_text(dataset, f"{each}Laterality") for each in ("Image", "Measurement", "")}
    sides = (sides | {_text(anatomy[0], "FrameLaterality") if anatomy else ""}) - {"", "U"}
    if sides - {"R", "L"} or len(sides) > 1:
        raise InvalidInput("contradiction", "The file's laterality does not name one eye.")
    return {"R": "OD", "L": "OS"}[sides.pop()] if sides else None


def _acquired_at(dataset: Dataset) -> datetime | None:
    """The time of acquisition. The content date, when a map was computed, is the last resort."""
    frame = maps.part(dataset, "FrameContentSequence", within=True) or [Dataset()]
    stamps = [_text(dataset, "AcquisitionDateTime"), _text(frame[0], "FrameAcquisitionDateTime")]
    stamps += [
        day + _text(dataset, f"{each}Time").replace(":", "")
        for each in _TIMES
        if (day := _text(dataset, f"{each}Date"))
    ]
    stamp = next((each for each in stamps if each[:8].isdigit() and each[7:]), None)
    if stamp is None:
        return None
    zone = "" if set("+-") & set(stamp) else _text(dataset, "TimezoneOffsetFromUTC")
    return datetime.fromisoformat(DT(stamp + zone).isoformat())


def _age_years(dataset: Dataset, acquired_at: datetime | None) -> float | None:
    born, age = _text(dataset, "PatientBirthDate"), _text(dataset, "PatientAge")
    years = float(age[:3]) if age.endswith("Y") and age[:3].isdigit() else None
    if born.isdigit() and len(born) == 8 and born > "1890" and acquired_at:
        years = round((acquired_at.date() - DT(born).date()).days / 365.25, 1)
    # Anonymisers write birth dates that nobody could have.
    return years if years and 0 < years <= 120 else None
