"""Reading the exams in a device's PDF report, from a Spectralis or a Humphrey."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from app.domain.inputs.devices import Instance
from app.domain.inputs.measurements import MD
from app.formats.printouts import humphrey, spectralis, unknown_layout
from app.formats.printouts.pages import read_page


def read_report(
    pdf: bytes, dicom_values: Mapping[str, str], dicom_filing: Mapping[str, Any]
) -> tuple[str, dict[str, Any], list[dict[str, Any]]]:
    """Reads a PDF report, and returns (device model, printed patient and date, exams).

    If the PDF came inside a DICOM file, the caller also passes what that file says about the exam.
    """
    page = read_page(pdf)
    if spectralis.is_rnfl_report(page):
        return "Spectralis", spectralis.filing_of(page), spectralis.exams_of(page)
    if humphrey.is_field_report(page) or dicom_values.get(MD):
        filing = humphrey.filing_of(page)
        return "HFA", filing, [humphrey.exam_of(page, dicom_values, filing | dict(dicom_filing))]
    raise unknown_layout(
        "The PDF is not a Spectralis RNFL Single Exam Report or a Humphrey's Single Field "
        "Analysis, in English."
    )


def read_instances(data: bytes) -> list[Instance]:
    model, filing, exams = read_report(data, {}, {})
    if "acquired_at" not in filing:
        raise unknown_layout("The report's exam date is missing, or could be read in two ways.")
    return [
        Instance("", "", filing | each, None, (each["manufacturer"], model, ""), _digest(each))
        for each in exams
    ]


def _digest(exam: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(exam["values"]).encode()).hexdigest()
