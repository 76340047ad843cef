"""Reading Zeiss's CZM-XML, a Humphrey export with a field's indices but no thresholds."""

import re
from typing import Any
from xml.etree.ElementTree import Element

from app.domain import names
from app.domain.inputs.filing import sex_of
from app.domain.inputs.imports import ImportInputs
from app.domain.inputs.measurements import MD, PSD, VFI
from app.formats.devices import humphrey, xml_files
from app.formats.devices.xml_files import number_at, text_at
from app.formats.errors import unreadable
from app.formats.found import BadRow, Contents, Found, filing_fields
from app.formats.tables import cells, dates

_EYES = {"R": "OD", "L": "OS", "OD": "OD", "OS": "OS"}
_INDICES = {MD: "MEAN_DEVIATION", PSD: "PATTERN_STANDARD_DEVIATION", VFI: "VISUAL_FIELD_INDEX"}
_HEMIFIELD = "GLAUCOMA_HEMIFIELD_TEST"
_UNUSED = {
    "PUPIL_DIAMETER": "pupil diameter", "VISUAL_ACUITY": "acuity", "TRIAL_RX": "trial lens",
    "SHORT_TERM_FLUCTUATION": "short-term fluctuation", "FILE_REFERENCE": "picture of the printout",
    "CORRECTED_PATTERN_STANDARD_DEVIATION": "corrected PSD", "FOVEAL_THRESHOLD": "foveal threshold",
}  # fmt: skip


def read_fields(root: Element, options: ImportInputs) -> Contents:
    if not (tests := root.findall("DATASET/CZM_HFA_EMR_IOD")):
        raise unreadable("The CZM-XML file holds no visual field. Export the exam as DICOM.")

    def found(number: int, test: Element) -> Found:
        try:
            return Found(number, options.defaults() | _filing(test) | _field(test))
        except BadRow as bad:
            return Found(number, faults=bad.faults)

    unused = xml_files.filled_elements(root, _UNUSED) + humphrey.unread_hemifield(root, _HEMIFIELD)
    return Contents(map(found, range(1, len(tests) + 1), tests), unused)


def _filing(test: Element) -> dict[str, Any]:
    if (side := text_at(test, ".//LATERALITY").upper()) not in ("", *_EYES):
        raise BadRow(humphrey.BOTH_EYES)
    # SERIES_DATE is the day of the export, so it is not used.
    when = xml_files.moment(
        dates.parsed(text_at(test, ".//TEST_DATE")), text_at(test, ".//TEST_TIME")
    )
    born = dates.parsed(text_at(test, ".//PATIENTS_BIRTH_DATE"))
    name = (text_at(test, f".//PATIENTS_NAME/{part}_NAME") for part in ("GIVEN", "FAMILY"))
    return filing_fields(
        when,
        born,
        patient_id=text_at(test, "PATIENT_M/PATIENT_ID"),
        patient_name=names.joined(*name),
        sex=sex_of(text_at(test, ".//PATIENTS_SEX")),
        eye=_EYES.get(side),
    )


def _field(test: Element) -> dict[str, Any]:
    values = humphrey.indices({k: number_at(test, f".//{tag}") for k, tag in _INDICES.items()})
    if MD not in values:
        raise BadRow("This CZM-XML test has no MD and no thresholds. Export it as DICOM.")
    if not (named := re.search("(?:24-2C?|30-2)(.*)", text_at(test, ".//TEST_NAME"))):
        raise BadRow(
            "CZM-XML has no thresholds, so only a 24-2 or 30-2 field can be read from it. Export "
            "this test as DICOM."
        )
    fixation = (number_at(test, f".//FIXATION_{each}") for each in ("ERRORS", "TRIALS"))
    return {
        "kind": "visual_field",
        "manufacturer": humphrey.ZEISS,
        "values": values,
        "strategy": humphrey.strategy_named(
            text_at(test, ".//TEST_STRATEGY") or named[1], text_at(test, ".//STIMULUS_COLOR")
        ),
        "stimulus_size": text_at(test, ".//STIMULUS_SIZE") or None,
        "device_hemifield": humphrey.hemifield_named(text_at(test, f".//{_HEMIFIELD}")),
        "false_positive_rate": _rate(test, "FALSE_POSITIVE"),
        "false_negative_rate": _rate(test, "FALSE_NEGATIVE"),
        "fixation_loss_rate": cells.share(*fixation),
    }


def _rate(test: Element, kind: str) -> float | None:
    """A field's false-positive or false-negative rate, from a percentage or else from counts."""
    if (rate := cells.share(number_at(test, f".//{kind}_PERCENT"), 100)) is not None:
        return rate
    return cells.share(*(number_at(test, f".//{kind}_{each}") for each in ("ERRORS", "TRIALS")))
