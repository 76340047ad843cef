"""Reading the XML export of Zeiss's Humphrey Field Analyzer."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, get_args
from xml.etree.ElementTree import Element

from app.domain import names
from app.domain.inputs.imports import ImportInputs
from app.domain.inputs.measurements import MD, hemifield_of
from app.domain.visual_field import NOT_SEEN_DB, STANDARD_LUMINANCE_ASB, Hemifield
from app.formats.devices import thresholds, xml_files
from app.formats.devices.xml_files import number_at, text_at
from app.formats.errors import unreadable
from app.formats.found import BadRow, Contents, Found, filing_fields
from app.formats.tables import cells, dates

ZEISS = "Carl Zeiss Meditec"
BOTH_EYES = "The field was tested with both eyes open. Send a separate test for each eye."

_EYES = {"0": "OS", "1": "OD"}
_STRATEGIES = {1: "Full Threshold", 2: "FastPac", 4: "SITA Standard", 6: "SITA Fast"}
_INDICES = {"MD": "md_db", "PSD": "psd_db", "VFI": "vfi_percent"}
_DATES = {"acquired_at": "VISIT_DATE", "birth_date": "BIRTH_DATE"}
_UNDER_0_DB = 2
_UNUSED = {
    "FOVEAL_THRESHOLD": "foveal threshold", "PUPIL_DIAMETER": "pupil diameter",
    "TRIAL_RX": "trial lens", "VA_STRING": "acuity",
    "TOTAL_DEVIATION_VALUE_LIST": "the device's deviation plots",
}  # fmt: skip

_Days = Mapping[str, Mapping[str, datetime]]


def strategy_named(words: str, colour: str) -> str | None:
    """The name of a field's test strategy, with a suffix if the stimulus was not white.

    The suffix keeps the field from being compared with white-on-white norms.
    """
    name, colour = words.replace("-", " ").strip(), colour.casefold()
    needs_no_suffix = colour in ("", "white") or "SWAP" in name.upper()
    return (
        name if needs_no_suffix else f"{name} {'SWAP' if colour == 'blue' else 'coloured'}"
    ) or None


def hemifield_named(words: str) -> str | None:
    """The code for a glaucoma hemifield test's printed result. Any remark after it is ignored."""
    parts = re.findall("[A-Za-z]+", words)[:8]
    codes = (hemifield_of(" ".join(parts[:count])) for count in range(len(parts), 0, -1))
    return next((str(code) for code in codes if code in get_args(Hemifield)), None)


def indices(stated: Mapping[str, float | None]) -> dict[str, float]:
    """Keeps the visual field indices that were computed. Uncomputed ones are -1 or -100."""
    return {k: v for k, v in stated.items() if v is not None and v >= (-50 if k == MD else 0)}


def read_fields(root: Element, options: ImportInputs) -> Contents:
    """Reads every visual field in a Humphrey XML export, numbered in the file's order."""
    spelled = {name: [text_at(e, ".") for e in root.iter(tag)] for name, tag in _DATES.items()}
    days, defaults = dates.read_dates(spelled, options.day_first), options.defaults()
    patients = root.findall("PATIENT")
    if patients[1:]:
        # The import's patient_id cannot apply to a file of several people.
        defaults.pop("patient_id", None)
    tests = [
        (patient, study, series, exam, test)
        for patient in patients
        for study in patient.iterfind("STUDY")
        for series in study.iterfind("SERIES")
        for exam in series.iterfind("FIELD_EXAM")
        for test in exam.findall("STATIC_TEST") or [Element("KINETIC")]
    ]
    if len(root.findall("PATIENT/STUDY/SERIES")) > 1:
        # The import's eye cannot apply to a file of several tests.
        defaults.pop("eye", None)
    if not tests:
        raise unreadable("The Humphrey export holds no test. Select the tests, and export again.")

    def exams() -> Iterator[Found]:
        for number, (patient, study, series, exam, test) in enumerate(tests, 1):
            try:
                stated = _filing(patient, study, series, exam, days) | _field(series, test)
                yield Found(number, defaults | stated)
            except BadRow as bad:
                yield Found(number, faults=bad.faults)

    return Contents(
        exams(), xml_files.filled_elements(root, _UNUSED) + unread_hemifield(root, "GHT")
    )


def unread_hemifield(root: Element, tag: str) -> list[str]:
    """Lists the hemifield test as not imported, if its result has an unknown wording."""
    results = filter(None, (text_at(each, ".") for each in root.iter(tag)))
    return [] if all(map(hemifield_named, results)) else ["hemifield test"]


def _filing(
    patient: Element, study: Element, series: Element, exam: Element, days: _Days
) -> dict[str, Any]:
    if (site := text_at(series, "SITE")) not in ("", *_EYES):
        raise BadRow(BOTH_EYES)
    day = days["acquired_at"].get(text_at(study, "VISIT_DATE"))
    when = xml_files.moment(day, text_at(exam, "EXAM_TIME"))
    born = days["birth_date"].get(text_at(patient, "BIRTH_DATE"))
    return filing_fields(
        when,
        born,
        patient_id=text_at(patient, "PATIENT_ID"),
        patient_name=names.joined(text_at(patient, "GIVEN_NAME"), text_at(patient, "LAST_NAME")),
        eye=_EYES.get(site),
    )


def _field(series: Element, test: Element) -> dict[str, Any]:
    sites = test.findall("THRESHOLD_TEST/THRESHOLD_SITE_LIST/THRESHOLD_XY_LOCATION")
    if not sites:
        raise BadRow("The field is a screening or kinetic test. Send threshold tests only.")
    stated = {
        name: number_at(test, f"THRESHOLD_TEST/STATPAC/GLOBAL_INDICES/{tag}")
        for tag, name in _INDICES.items()
    }
    strategy = _strategy(series, test)
    return {
        "kind": "visual_field",
        "manufacturer": ZEISS,
        "orientation": "as_tested",
        "max_luminance_asb": STANDARD_LUMINANCE_ASB,
        "points": [point for site in sites[:1001] if (point := _point(site))],
        "values": indices(stated),
        "strategy": strategy,
        "stimulus_size": _stimulus_size(test, strategy),
        "device_hemifield": hemifield_named(text_at(test, "THRESHOLD_TEST/STATPAC/GHT")),
        "false_positive_rate": _rate(test, "FALSE_POSITIVE"),
        "false_negative_rate": _rate(test, "FALSE_NEGATIVE"),
        "fixation_loss_rate": _errors_per_trial(test, "FIXATION_CHECK"),
    }


def _point(site: Element) -> dict[str, float] | None:
    x, y = number_at(site, "X"), number_at(site, "Y")
    if x is None or y is None:
        raise BadRow("A point of the field has no X or Y position. Export the test again.")
    tested = []
    for n in (1, 2):
        db = number_at(site, f"THRESHOLD_{n}")
        if number_at(site, f"RESULT_{n}") == _UNDER_0_DB:
            tested.append(NOT_SEEN_DB)
        # Otherwise a negative second threshold means that the point was not retested.
        elif db is not None and (n == 1 or db >= 0):
            tested.append(db)
    return thresholds.point(x, y, tested) if tested else None


def _strategy(series: Element, test: Element) -> str:
    """The name of a Humphrey test's strategy, marked if the stimulus might have been coloured."""
    code, colour = number_at(test, "TEST_STRATEGY"), text_at(test, "STIMULUS_COLOR").casefold()
    name = _STRATEGIES.get(int(code or 0), f"Strategy {code or 0:g}")
    if re.match("SSW|.*SWAP|.*B-?Y", text_at(series, "DISPLAY_NAME").upper()):
        return f"{name} SWAP"
    if not colour and code is not None and code not in _STRATEGIES:
        return f"{name} of unknown colour"
    return name if colour in ("", "0", "white") else f"{name} coloured"


def _stimulus_size(test: Element, strategy: str) -> str | None:
    """The Goldmann size of the stimulus. In a SITA test, the file's code 2 means size III."""
    size = text_at(test, "STIMULUS_SIZE")
    return "III" if size == "2" and "SITA" in strategy else "I" if size == "0" else size or None


def _rate(test: Element, kind: str) -> float | None:
    percent = number_at(test, f"{kind}_PERCENT")
    if number_at(test, f"{kind}_METHOD") != 0 and percent is not None and percent >= 0:
        return round(percent / 100, 3)
    return _errors_per_trial(test, f"{kind}S")


def _errors_per_trial(test: Element, tag: str) -> float | None:
    return cells.share(number_at(test, f"{tag}/ERRORS"), number_at(test, f"{tag}/TRIALS"))
