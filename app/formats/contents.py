"""Telling a file's format from its content, and reading the files that hold numbers."""

import json
import re
import zipfile
from enum import Enum, auto
from pathlib import Path

from app.domain.errors import InvalidInput
from app.domain.inputs.imports import ImportInputs
from app.domain.inputs.parsing import parse_stated
from app.domain.inputs.scans import UploadInputs
from app.formats import dicom
from app.formats.devices import heyex, humphrey, octopus, vol
from app.formats.fhir.observations import ObservationOrBundle, measurements_of
from app.formats.found import Contents, Found
from app.formats.tables import sheets
from app.formats.tables.measurement_tables import VALUES, read_measurements
from app.formats.text import decoded, is_binary

_ROW_OF_NUMBERS = re.compile(r"(?m)(?:^|\r)[^\d\r\n]*+(?:\d[\d.]*+[^\d\r\n]{1,999}+){31}\d[^\r\n]*")
_EYE_OR_DATE = re.compile(r"(?i)\b(od|os|[rl]e?|right|left|\d\d?[-/]\d\d?[-/]\d+|\d{4}-\d\d)\b")
_JSON = re.compile(r'\s*(\[\s*)?{\s*"')
_OTHER_SIGNATURES = b"%PDF", b"MATLAB ", b"CMDb"


class Family(Enum):
    ZIP = auto()
    VOL = auto()
    BINARY = auto()
    """DICOM, a height map, or something that is not read."""
    TEXT = auto()
    """A table, a workbook, XML, JSON or a grid of heights."""


def family_of(head: bytes, encoding: str | None = None) -> Family:
    """The family that a file's first `dicom.HEAD_BYTES` show. A workbook looks like a zip."""
    if dicom.is_dicom(head) or head.startswith(_OTHER_SIGNATURES):
        return Family.BINARY
    if vol.is_vol(head):
        return Family.VOL
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return Family.ZIP
    is_text = sheets.is_workbook(head) or not is_binary(head, encoding)
    return Family.TEXT if is_text else Family.BINARY


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(dicom.HEAD_BYTES)


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return "[Content_Types].xml" in archive.NameToInfo or "mimetype" in archive.NameToInfo


def read_contents(data: bytes, options: ImportInputs, identifier_system: str) -> Contents | None:
    """The exams in a file of text, or in a workbook. None if it is a grid of heights."""
    if sheets.is_workbook(data):
        return read_measurements(data, options)
    text = _text_of(data, options)
    if humphrey.is_xml(text):
        sheets.require_table_size(len(data))
        return humphrey.read_fields(text, options)
    if _JSON.match(text):
        sheets.require_table_size(len(data))
        return _from_json(text, options, identifier_system)
    if separator := octopus.separator_of(text):
        sheets.require_table_size(len(data))
        return octopus.read_fields(text, separator, options)
    return None if _is_grid(text[: 2**20], options) else read_measurements(data, options)


def is_plain_table(data: bytes, options: ImportInputs) -> bool:
    """Whether a file of numbers has headers that a sender can map."""
    if sheets.is_workbook(data):
        return True
    text = _text_of(data, options)
    return not (humphrey.is_xml(text) or _JSON.match(text) or octopus.separator_of(text))


def _text_of(data: bytes, options: ImportInputs) -> str:
    return decoded(data, options.encoding or humphrey.declared_encoding(data))


def _is_grid(top: str, options: ImportInputs) -> bool:
    """Whether it has long rows of numbers and no header, though its title may name a column."""
    rows = _ROW_OF_NUMBERS.findall(top)
    if options.columns or not rows or _EYE_OR_DATE.search(rows[len(rows) // 2]):
        return False
    columns = sheets.Columns({*VALUES, *UploadInputs.model_fields}, heyex.VALUE_HEADERS)
    try:
        named = set(columns.names(sheets.read_header(top.encode(), columns))) - {None}
    except sheets.NoHeader:
        return True
    states_a_scale = options.model_fields_set & {"positive", "pixel_um", "pixel_x_um", "unit"}
    return len(named & VALUES) < 3 and bool(states_a_scale or "patient_id" not in named)


def _from_json(text: str, options: ImportInputs, identifier_system: str) -> Contents:
    """Reads FHIR Observations; or measurements, as `POST /v1/measurements` takes them."""
    try:
        sent = json.loads(text)
    except (ValueError, RecursionError):
        detail = "The JSON file is damaged or cut short. Export it again."
        raise InvalidInput("unreadable_file", detail) from None
    if isinstance(sent, list) or "resourceType" not in sent:
        listed = sent if isinstance(sent, list) else [sent]
        stated = (options.defaults() | each if isinstance(each, dict) else {} for each in listed)
        return Contents(Found(number, each) for number, each in enumerate(stated, 1))
    found = measurements_of(
        parse_stated(ObservationOrBundle, sent), identifier_system, options.defaults()
    )
    return Contents(
        Found(number, exam.model_dump(exclude_unset=True), amends=amends)
        for number, (exam, amends) in enumerate(found, 1)
    )
