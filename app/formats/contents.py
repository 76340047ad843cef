"""Detecting a file's format from its content, and reading exams from tables, XML and JSON."""

import json
import re
import zipfile
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from app.domain import names
from app.domain.errors import InvalidInput
from app.domain.inputs.imports import ImportInputs
from app.domain.inputs.parsing import parse_stated
from app.domain.inputs.scans import UploadInputs
from app.formats import dicom
from app.formats.devices import czm, heyex, humphrey, joia, octopus, vol, xml_files
from app.formats.errors import unreadable
from app.formats.fhir import observations
from app.formats.fhir.sent import ObservationOrBundle
from app.formats.found import Contents, Found
from app.formats.tables import sheets
from app.formats.tables.headers import Columns
from app.formats.tables.measurement_columns import VALUES
from app.formats.tables.measurement_tables import read_measurements
from app.formats.text import decoded, encoding_of, is_binary, lines_of

_ROW_OF_NUMBERS = re.compile(r"(?m)(?:^|\r)[^\d\r\n]*+(?:\d[\d.]*+[^\d\r\n]{1,999}+){31}\d[^\r\n]*")
_EYE_OR_DATE = re.compile(r"(?i)\b(od|os|[rl]e?|right|left|\d\d?[-/]\d\d?[-/]\d+|\d{4}-\d\d)\b")
_JSON = re.compile(r'\s*(\[\s*)?{\s*"')
_OTHER_SIGNATURES = b"%PDF", b"MATLAB ", b"CMDb"
_XML_READERS = {
    "HFA_EXPORT": humphrey.read_fields,
    "CZM-XML": czm.read_fields,
    "OPHTHALMOLOGY": joia.read_pressures,
}


class Family(Enum):
    ZIP = auto()
    VOL = auto()
    BINARY = auto()
    """The family of DICOM files, PDFs, binary height maps and unknown binary formats."""
    TEXT = auto()
    """The family of tables, XML, JSON and height maps in text.

    Old .xls workbooks are put here too.
    """


def family_of(head: bytes, encoding: str | None = None) -> Family:
    """Detects a file's broad type from its first bytes. An xlsx workbook counts as a zip."""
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
    """Reads the exams in a text file or workbook. Returns None if the file is a height map."""
    if sheets.is_workbook(data):
        return read_measurements(data, options)
    options = _with_encoding(data, options)
    found = _from_text(data, options, identifier_system)
    return found and replace(found, encoding=options.encoding)


def _with_encoding(data: bytes, options: ImportInputs) -> ImportInputs:
    encoding = options.encoding or xml_files.declared_encoding(data) or encoding_of(data)
    return options.model_copy(update={"encoding": encoding})


def is_plain_table(data: bytes, options: ImportInputs) -> bool:
    """True if the file is a table with headers, rather than XML, JSON or an Octopus export."""
    if sheets.is_workbook(data):
        return True
    text = decoded(data, _with_encoding(data, options).encoding)
    return not (xml_files.is_xml(text) or _JSON.match(text) or octopus.separator_of(text))


def _from_text(data: bytes, options: ImportInputs, identifier_system: str) -> Contents | None:
    text = decoded(data, options.encoding)
    if xml_files.is_xml(text):
        sheets.require_table_size(len(data))
        return _from_xml(xml_files.parsed(text), options)
    if _JSON.match(text):
        sheets.require_table_size(len(data))
        return _from_json(text, options, identifier_system)
    if separator := octopus.separator_of(text):
        sheets.require_table_size(len(data))
        return octopus.read_fields(text, separator, options)
    return None if _is_grid(text[: 2**20], options) else read_measurements(data, options)


def _from_xml(root: Element, options: ImportInputs) -> Contents:
    if reader := _XML_READERS.get(root.tag):
        return reader(root, options)
    raise unreadable(
        "The file is HEYEX's XML export, which Papilla does not read. Export a circle, raster or "
        "radial scan of the disc as raw data (.vol), or send its RNFL report as a PDF."
        if root.tag == "HEDX"
        else (
            "Papilla reads XML only from a Humphrey perimeter (HFA_EXPORT or CZM-XML) or a "
            "tonometer (JOIA). Export the exam as DICOM or as a table."
        )
    )


def _is_grid(top: str, options: ImportInputs) -> bool:
    """True if the text is a height map: long rows of numbers, with no table header.

    A height map's title line may contain one or two words that are also column names.
    """
    rows = _ROW_OF_NUMBERS.findall(top)
    if options.columns or not rows or _EYE_OR_DATE.search(rows[len(rows) // 2]):
        return False
    columns = Columns({*VALUES, *UploadInputs.model_fields}, heyex.VALUE_HEADERS)
    try:
        named = set(columns.names(sheets.read_header(top.encode(), columns))) - {None}
    except sheets.NoHeader:
        return True
    states_a_scale = options.model_fields_set & {"positive", "pixel_um", "pixel_x_um", "unit"}
    return len(named & VALUES) < 3 and bool(states_a_scale or "patient_id" not in named)


def _resource(sent: Any, number: int) -> ObservationOrBundle:
    try:
        return parse_stated(ObservationOrBundle, sent)
    except InvalidInput as error:
        raise InvalidInput(error.code, f"Resource {number}: {error.detail}") from None


def _from_json(text: str, options: ImportInputs, identifier_system: str) -> Contents:
    """Reads exams from JSON: FHIR resources, or measurements as `POST /v1/measurements` takes them.

    The text may hold one object, a list of them, or one on each line (NDJSON).
    """
    is_ndjson = re.search(r"}\s*\n\s*{", text) is not None
    try:
        sent = [
            json.loads(each) for each in (lines_of(text) if is_ndjson else [text]) if each.strip()
        ]
    except (ValueError, RecursionError):
        raise unreadable("The JSON file is damaged or cut short. Export it again.") from None
    listed = sent[0] if isinstance(sent[0], list) else sent
    if isinstance(listed[0], dict) and "resourceType" in listed[0]:
        resources = [_resource(each, number) for number, each in enumerate(listed, 1)]
        return observations.contents_of(resources, identifier_system, options.defaults())
    defaults, exams = options.defaults(), [each for each in listed if isinstance(each, dict)]
    named = [str(each["patient_name"]) for each in exams if each.get("patient_name")]
    if any(each.get("patient_id") not in (None, options.patient_id) for each in exams) or any(
        not names.agree(named[0], other) for other in set(named)
    ):
        # The import's patient_id cannot apply to a file of several people.
        defaults.pop("patient_id", None)
    stated = (defaults | each if isinstance(each, dict) else {} for each in listed)
    return Contents(Found(number, each) for number, each in enumerate(stated, 1))
