"""The XML export of Zeiss's Humphrey Field Analyzer."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from app.domain import names
from app.domain.errors import InvalidInput
from app.domain.inputs.filing import age_on
from app.domain.inputs.imports import ImportInputs
from app.domain.visual_field import NOT_SEEN_DB, STANDARD_LUMINANCE_ASB
from app.formats.devices import thresholds
from app.formats.found import BadRow, Contents, Found
from app.formats.tables import cells, dates

_EYES = {"0": "OS", "1": "OD"}
_STRATEGIES = {1: "Full Threshold", 2: "FastPac", 4: "SITA Standard", 6: "SITA Fast"}
_INDICES = {"MD": "md_db", "PSD": "psd_db", "VFI": "vfi_percent"}
_DATES = {"acquired_at": "VISIT_DATE", "birth_date": "BIRTH_DATE"}
_UNDER_0_DB = 2

_Days = Mapping[str, Mapping[str, datetime]]


def is_xml(text: str) -> bool:
    return re.match(r"\s*<[?!A-Za-z]", text) is not None


def declared_encoding(data: bytes) -> str | None:
    """The 8-bit encoding that an XML file says it has."""
    declared = re.match(
        rb"<\?xml[^>]{0,99}encoding=.((?:iso-8859-|windows-125)\d{1,2})\W", data[:200].lower()
    )
    return declared[1].decode() if declared else None


def read_fields(text: str, options: ImportInputs) -> Contents:
    """Reads each test of each patient. A test's `row` is its place in the file."""
    root = _parsed(text)
    spelled = {name: [_text(e, ".") for e in root.iter(tag)] for name, tag in _DATES.items()}
    days, defaults = dates.read_dates(spelled, options.day_first), options.defaults()
    patients = root.findall("PATIENT")
    if patients[1:]:
        # The sender's id is of one person.
        defaults.pop("patient_id", None)
    tests = [
        (patient, study, series, exam, test)
        for patient in patients
        for study in patient.iterfind("STUDY")
        for series in study.iterfind("SERIES")
        for exam in series.iterfind("FIELD_EXAM")
        for test in exam.findall("STATIC_TEST") or [Element("KINETIC")]
    ]
    if not tests:
        raise _unread("The Humphrey export holds no test. Select the tests, and export again.")

    def exams() -> Iterator[Found]:
        for number, (patient, study, series, exam, test) in enumerate(tests, 1):
            try:
                stated = _filing(patient, study, series, exam, days) | _field(series, test)
                yield Found(number, defaults | stated)
            except BadRow as bad:
                yield Found(number, faults=bad.faults)

    return Contents(exams())


def _parsed(text: str) -> Element:
    if "<!ENTITY" in text:
        raise _unread("The XML declares entities, which no perimeter does. Export it again.")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, ValueError):
        raise _unread("The XML file is damaged or cut short. Export it again.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].upper()
    if root.tag != "HFA_EXPORT":
        what = "Zeiss's CZM-XML" if root.tag == "CZM-XML" else "XML, but no Humphrey's HFA_EXPORT"
        raise _unread(f"The file is {what}, and is not read. Export the exam as DICOM.")
    return root


def _filing(
    patient: Element, study: Element, series: Element, exam: Element, days: _Days
) -> dict[str, Any]:
    if (eye := _EYES.get(_text(series, "SITE"))) is None:
        raise BadRow("The test is of both eyes, or names none. Papilla follows each on its own.")
    if (day := days["acquired_at"].get(_text(study, "VISIT_DATE"))) is None:
        raise BadRow(f"VISIT_DATE {dates.UNREAD}")
    try:
        time = cells.time_of_day(_text(exam, "EXAM_TIME"))
    except ValueError as error:
        raise BadRow(f"EXAM_TIME {error}") from None
    born = days["birth_date"].get(_text(patient, "BIRTH_DATE"))
    filing = {
        "patient_id": _text(patient, "PATIENT_ID"),
        "patient_name": names.joined(_text(patient, "GIVEN_NAME"), _text(patient, "LAST_NAME")),
        "eye": eye,
        "acquired_at": datetime.combine(day, time) if time else day,
        "birth_date": born.date() if born and age_on(day, born.date()) else None,
    }
    return {name: value for name, value in filing.items() if value}


def _field(series: Element, test: Element) -> dict[str, Any]:
    sites = test.findall("THRESHOLD_TEST/THRESHOLD_SITE_LIST/THRESHOLD_XY_LOCATION")
    if not sites:
        raise BadRow("It is a screening or kinetic test, with no thresholds. Send threshold tests.")
    indices = {
        name: _number(test, f"THRESHOLD_TEST/STATPAC/GLOBAL_INDICES/{tag}")
        for tag, name in _INDICES.items()
    }
    # The device writes -1 or -100 for an index that it did not compute.
    known = {
        k: v for k, v in indices.items() if v is not None and v >= (-50 if k == "md_db" else 0)
    }
    strategy = _strategy(series, test)
    return {
        "kind": "visual_field",
        "manufacturer": "Carl Zeiss Meditec",
        "orientation": "as_tested",
        "max_luminance_asb": STANDARD_LUMINANCE_ASB,
        "points": [point for site in sites[:1001] if (point := _point(site))],
        "values": known,
        "strategy": strategy,
        "stimulus_size": _stimulus_size(test, strategy),
        "false_positive_rate": _rate(test, "FALSE_POSITIVE"),
        "false_negative_rate": _rate(test, "FALSE_NEGATIVE"),
        "fixation_loss_rate": _share(test, "FIXATION_CHECK"),
    }


def _point(site: Element) -> dict[str, float] | None:
    x, y = _number(site, "X"), _number(site, "Y")
    if x is None or y is None:
        raise BadRow("A point lacks its X or Y. Export the test again.")
    tested = []
    for n in (1, 2):
        db = _number(site, f"THRESHOLD_{n}")
        if _number(site, f"RESULT_{n}") == _UNDER_0_DB:
            tested.append(NOT_SEEN_DB)
        # A negative second threshold with no such result stands for no retest.
        elif db is not None and (n == 1 or db >= 0):
            tested.append(db)
    return thresholds.point(x, y, tested) if tested else None


def _strategy(series: Element, test: Element) -> str:
    """The strategy. Only white's code is known, so any other colour is kept from the norms."""
    code, colour = _number(test, "TEST_STRATEGY"), _text(test, "STIMULUS_COLOR").casefold()
    name = _STRATEGIES.get(int(code or 0), f"Strategy {code or 0:g}")
    if re.match("SSW|.*SWAP|.*B-?Y", _text(series, "DISPLAY_NAME").upper()):
        return f"{name} SWAP"
    if not colour and code is not None and code not in _STRATEGIES:
        return f"{name} of unknown colour"
    return name if colour in ("", "0", "white") else f"{name} coloured"


def _stimulus_size(test: Element, strategy: str) -> str | None:
    """The Goldmann size. SITA has no size II, so a 2 there is III, counted from 0."""
    size = _text(test, "STIMULUS_SIZE")
    return "III" if size == "2" and "SITA" in strategy else "I" if size == "0" else size or None


def _rate(test: Element, kind: str) -> float | None:
    percent = _number(test, f"{kind}_PERCENT")
    if _number(test, f"{kind}_METHOD") != 0 and percent is not None and percent >= 0:
        return round(percent / 100, 3)
    return _share(test, f"{kind}S")


def _share(test: Element, tag: str) -> float | None:
    return cells.share(_number(test, f"{tag}/ERRORS"), _number(test, f"{tag}/TRIALS"))


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _number(element: Element, path: str) -> float | None:
    cell = cells.number_text(_text(element, path).removesuffix("%"))
    if cell is not None and not re.fullmatch(r"[-+]?\d{1,6}(\.\d{0,20})?|<0", cell):
        raise BadRow(f"{path.rpartition('/')[2]} is not a number. Export the test again.")
    return None if cell is None else NOT_SEEN_DB if cell == "<0" else float(cell)


def _unread(detail: str) -> InvalidInput:
    return InvalidInput("unreadable_file", detail)
