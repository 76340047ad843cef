"""Opening a DICOM file, and reading its exams with their patient, eye and time."""

import hashlib
import io
import json
import re
import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date, datetime
from typing import Any

from ftfy import fix_encoding
from pydicom import Dataset, dcmread, uid
from pydicom.filereader import _read_file_meta_info
from pydicom.valuerep import DT

from app.domain import names
from app.domain.errors import InvalidInput, PapillaError, TooLarge
from app.domain.inputs.devices import Instance
from app.domain.inputs.filing import age_on, sex_of
from app.domain.inputs.limits import MAX_FILE_BYTES
from app.formats.dicom import (
    MAGIC,
    PREAMBLE_BYTES,
    documents,
    has_preamble,
    maps,
    perimetry,
    reports,
    surfaces,
)
from app.formats.dicom.elements import first, part, text
from app.formats.errors import unreadable
from app.formats.grids.checks import Grid

_MAPS = {
    uid.OphthalmicThicknessMapStorage: maps,
    uid.ParametricMapStorage: maps,
    surfaces.SOP_CLASS: surfaces,
}
_FIELDS = uid.OphthalmicVisualFieldStaticPerimetryMeasurementsStorage
_REPORTS = uid.EnhancedSRStorage, uid.ComprehensiveSRStorage, uid.Comprehensive3DSRStorage


def read_instances(data: bytes) -> list[Instance]:
    """Reads the exams in a DICOM file. Only a report can hold more than one."""
    with _opened(data) as dataset:
        if reader := _MAPS.get(dataset.SOPClassUID):
            fields, grid = reader.fields_of(dataset), reader.grid_of(dataset, None)
            found = _instance(dataset, fields, grid.tobytes())
            return [replace(found, needs_a_disc=reader is surfaces)]
        if dataset.SOPClassUID == _FIELDS:
            fields = perimetry.fields_of(dataset)
            points = sorted(tuple(point.values()) for point in fields["points"])
            return [_instance(dataset, fields, json.dumps(points).encode())]
        if dataset.SOPClassUID == uid.EncapsulatedPDFStorage:
            header = _filing(dataset, _acquired_at(dataset))
            exams = documents.exams_of(dataset, {"eye": _side(dataset), **header})
        else:
            exams = reports.exams_of(dataset)
        return [_instance(dataset, e, json.dumps(e["values"]).encode(), exams) for e in exams]


def read_document(data: bytes) -> bytes:
    """Extracts the PDF that a DICOM file wraps."""
    with _opened(data) as dataset:
        return bytes(dataset.EncapsulatedDocument)


def _instance(
    dataset: Dataset, exam: dict[str, Any], content: bytes, all_exams: Sequence[dict[str, Any]] = ()
) -> Instance:
    """Adds the patient, eye, time and device from a DICOM header to one exam read from the file."""
    acquired_at = _moment(dataset, exam.get("acquired_at")) or _acquired_at(dataset)
    differing = [
        name for name in ("eye", "acquired_at", "kind") if len({e.get(name) for e in all_exams}) > 1
    ]
    eye = exam["eye"] if "eye" in differing else _eye(dataset, exam.get("eye"))
    fields = exam | _filing(dataset, acquired_at) | {"eye": eye}
    maker, model, serial = (
        text(dataset, each)
        for each in ("Manufacturer", "ManufacturerModelName", "DeviceSerialNumber")
    )
    return Instance(
        uid=text(dataset, "SOPInstanceUID") + "".join(f"/{exam.get(name)}" for name in differing),
        study_uid=text(dataset, "StudyInstanceUID"),
        fields={name: value for name, value in fields.items() if value not in ("", None)},
        issuer=_issuer(dataset),
        other_ids=_other_ids(dataset),
        equipment=(maker, model, serial),
        sha256=hashlib.sha256(content).hexdigest(),
    )


def _filing(dataset: Dataset, acquired_at: datetime | None) -> dict[str, Any]:
    operator = re.findall(r"[^\^=\x00-\x20\[\]]+", _person_name(dataset, "OperatorsName"))
    return {
        "patient_id": text(dataset, "PatientID"),
        "acquired_at": acquired_at,
        "operator": " ".join(operator)[:128],
        "patient_name": _name(_person_name(dataset, "PatientName")),
        "sex": sex_of(text(dataset, "PatientSex")),
        **_age(dataset, acquired_at),
    }


def read_grid(data: bytes, no_data: float | None) -> Grid:
    """Reads a DICOM height map in the file's own unit, with NaN for missing pixels.

    `no_data` is compared with the stored pixel values, before they are scaled.
    """
    with _opened(data) as dataset:
        if (reader := _MAPS.get(dataset.SOPClassUID)) is None:
            what = "a visual field" if dataset.SOPClassUID == _FIELDS else "a report"
            raise InvalidInput(
                "not_a_height_map", f"The file is {what}, not a height map. Send it to /v1/imports."
            )
        grid: Grid = reader.grid_of(dataset, no_data)
        return grid


def read_uids(data: bytes) -> tuple[str, str]:
    """Reads a DICOM file's SOP class and instance UIDs, even if the rest of the file is damaged."""
    try:
        with warnings.catch_warnings(action="ignore"):
            meta = _meta(io.BytesIO(_with_preamble(data)))
            return str(meta.MediaStorageSOPClassUID)[:64], str(meta.MediaStorageSOPInstanceUID)[:64]
    except Exception:
        return "", ""


@contextmanager
def _opened(data: bytes) -> Iterator[Dataset]:
    """Opens a DICOM file of a supported class, and turns any decoding error into a refusal.

    pydicom decodes values lazily, so errors are caught throughout the `with` block.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            dataset = _dataset(data)
            kind = dataset.SOPClassUID
            is_report = kind in _REPORTS or "ContentSequence" in dataset
            if kind not in (*_MAPS, _FIELDS, uid.EncapsulatedPDFStorage) and not is_report:
                name = kind.name if kind.keyword else "an unknown class"
                raise InvalidInput(
                    "unsupported_sop_class",
                    f"Papilla does not read this kind of DICOM file ({name}). Export the disc's "
                    "topography, an OCT's Height Map Segmentation or report, or static perimetry.",
                )
            yield dataset
    except (PapillaError, MemoryError):
        raise
    except Exception as error:
        raise unreadable(
            "The DICOM file is damaged, cut short or lacks a required part. Export it again."
        ) from error


class _WatchedForTruncation(io.BytesIO):
    """A stream that detects a truncated DICOM file, which pydicom would read without complaint."""

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self._short: list[bytes] = []

    def read(self, size: int | None = -1, /) -> bytes:
        if len(found := super().read(size)) < (size or 0):
            self._short.append(found)
        return found

    def is_cut_short(self) -> bool:
        # A whole file hits its end once, in the search for another element. Zeros may pad it.
        return len(self._short) > 1 or any(map(any, self._short))


def _dataset(data: bytes) -> Dataset:
    """Parses a DICOM file. One with no transfer syntax is taken to be uncompressed."""
    data = _with_preamble(data)
    _limit_inflation(data)
    dataset = dcmread(file := _WatchedForTruncation(data))
    if file.is_cut_short():
        raise EOFError
    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit = dataset.original_encoding[0]
        syntax = uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def _with_preamble(data: bytes) -> bytes:
    return data if has_preamble(data) else bytes(PREAMBLE_BYTES) + MAGIC + data.removeprefix(MAGIC)


def _meta(file: io.BytesIO) -> Dataset:
    file.seek(PREAMBLE_BYTES + len(MAGIC))
    return _read_file_meta_info(file)


def _limit_inflation(data: bytes) -> None:
    """Refuses a deflated DICOM file that would be too large once pydicom decompresses it."""
    if (
        _meta(file := io.BytesIO(data)).get("TransferSyntaxUID")
        == uid.DeflatedExplicitVRLittleEndian
    ):
        inflated = zlib.decompressobj(-zlib.MAX_WBITS).decompress(file.read(), MAX_FILE_BYTES + 1)
        if len(inflated) > MAX_FILE_BYTES:
            raise TooLarge(
                "too_large",
                "The DICOM file is over 64 MB once decompressed. Export one exam per file.",
            )


def _person_name(dataset: Dataset, keyword: str) -> str:
    """Reads a DICOM person's name, and repairs UTF-8 that was declared as another encoding."""
    # It is not trimmed first, since the last byte of "à" is a space in Latin-1.
    return fix_encoding(str(dataset.get(keyword) or "").replace("\0", ""))


def _name(written: str) -> str:
    """Turns Family^Given^Middle into "Given Middle Family". Later transliterations are ignored."""
    script = next((each for each in written.split("=") if each.strip("^ ")), "")
    family, *given = script.split("^")[:3]
    return names.joined(*given, family)


def _other_ids(dataset: Dataset) -> dict[str, str]:
    """The patient's other ids, keyed by issuer. Skips an issuer that has several different ids."""
    numbers = defaultdict[str, set[str]](set)
    for each in part(dataset, "OtherPatientIDsSequence")[:50]:
        if (issuer := _issuer(each)) and (number := text(each, "PatientID")):
            numbers[issuer.casefold()].add(number)
    return {issuer: ids.pop() for issuer, ids in numbers.items() if len(ids) == 1}


def _issuer(dataset: Dataset) -> str | None:
    qualifiers = first(dataset, "IssuerOfPatientIDQualifiersSequence")
    return text(dataset, "IssuerOfPatientID") or text(qualifiers, "UniversalEntityID") or None


def _side(dataset: Dataset) -> str | None:
    return {"R": "OD", "L": "OS"}.get(
        text(dataset, "ImageLaterality") or text(dataset, "Laterality")
    )


def _eye(dataset: Dataset, in_content: str | None) -> str | None:
    sides = {text(dataset, f"{each}Laterality") for each in ("Image", "Measurement", "")}
    sides |= {text(first(dataset, "FrameAnatomySequence", 0), "FrameLaterality")}
    # A report of both eyes may hold the values of only one.
    sides -= {"B"} if in_content else set()
    eyes = {{"R": "OD", "L": "OS"}.get(side, side) for side in sides} | {in_content}
    if len(eyes := eyes - {"", "U", None}) > 1 or eyes - {"OD", "OS"}:
        detail = "The file's laterality does not name one eye. Export each eye's exam on its own."
        raise InvalidInput("contradiction", detail)
    return eyes.pop() if eyes else None


def _acquired_at(dataset: Dataset) -> datetime | None:
    """The time of a DICOM exam, from the file's most specific timestamp.

    If the series and study dates differ, the study's is used: a device may compute a series days
    after the scan.
    """
    step, series, study, content, acquisition = (
        day + text(dataset, f"{each}Time").replace(":", "")
        if (day := text(dataset, f"{each}Date"))
        else ""
        for each in ("PerformedProcedureStepStart", "Series", "Study", "Content", "Acquisition")
    )
    frame = first(dataset, "FrameContentSequence", 0)
    stamps = [text(dataset, "AcquisitionDateTime"), text(frame, "FrameAcquisitionDateTime")]
    stamps += [acquisition, *(s for s in (step, series) if s.startswith(study[:8])), study]
    stamps += [step, series, content]
    return _moment(dataset, next((s for s in stamps if s[:8].isdigit() and s[7:]), None))


def _moment(dataset: Dataset, stamp: str | None) -> datetime | None:
    if not stamp:
        return None
    zone = "" if set("+-") & set(stamp) else text(dataset, "TimezoneOffsetFromUTC")
    return datetime.fromisoformat(DT(stamp + zone).isoformat())


def _age(dataset: Dataset, acquired_at: datetime | None) -> dict[str, Any]:
    born, age = text(dataset, "PatientBirthDate"), text(dataset, "PatientAge")
    with suppress(ValueError):
        if acquired_at and age_on(acquired_at, birth_date := date.fromisoformat(born)):
            return {"birth_date": birth_date}
    years = int(age[:3]) if re.fullmatch(r"\d{3}Y", age) else 0
    return {"age_years": years} if 0 < years <= 120 else {}
