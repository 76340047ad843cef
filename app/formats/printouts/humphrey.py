"""Reading a visual field from a Humphrey's Single Field Analysis report."""

import re
from collections.abc import Mapping
from typing import Any

from app.domain.inputs.filing import age_on
from app.domain.inputs.measurements import MD, PSD, VFI
from app.domain.visual_field import STANDARD_LUMINANCE_ASB
from app.formats.devices import humphrey, thresholds
from app.formats.printouts import field_chart, filing, unknown_layout
from app.formats.printouts.pages import Page
from app.formats.tables import cells

_GRID = "24-2C?|30-2|10-2"
_RATES = {
    "false_positive_rate": "False POS Errors",
    "false_negative_rate": "False NEG Errors",
    "fixation_loss_rate": "Fixation Losses",
}
_LABELS = {
    MD: f"MD ?(?:{_GRID})?", PSD: f"PSD ?(?:{_GRID})?", VFI: f"VFI ?(?:{_GRID})?", **_RATES,
    "strategy": "Strategy", "stimulus": "Stimulus", "foveal threshold": "Fovea",
    "pupil diameter": "Pupil Diameter", "acuity": "Visual Acuity", "trial lens": "Rx",
}  # fmt: skip
_NEEDED = "strategy", "stimulus", "false_positive_rate", "fixation_loss_rate"
"""The details that a visual field report must show for the test's reliability to be judged."""
_UNUSED = "foveal threshold", "pupil diameter", "acuity", "trial lens"
_EYES = {"right": "OD", "left": "OS"}


def is_field_report(page: Page) -> bool:
    return "Single Field Analysis" in page.text


def filing_of(page: Page) -> dict[str, Any]:
    return filing.filing_of(page, "(?<!Birth )Date", "Time")


def exam_of(
    page: Page, dicom_values: Mapping[str, str], patient_and_time: Mapping[str, Any]
) -> dict[str, Any]:
    """Reads the visual field on a Humphrey PDF report.

    If the PDF came inside a DICOM file, the header's results take precedence over the printed ones.
    """
    printed = _printed(page) if is_field_report(page) else {}
    known = {name: text for each in (printed, dicom_values) for name, text in each.items() if text}
    if (grid := re.search(rf"\b({_GRID})\b", known.get("pattern", ""))) is None:
        raise unknown_layout("The report is not of a 24-2, 24-2C, 30-2 or 10-2 threshold test.")
    values = humphrey.indices({name: _number(known.get(name, "")) for name in (MD, PSD, VFI)})
    if MD not in values or not (dicom_values.get(MD) or all(name in known for name in _NEEDED)):
        raise unknown_layout(
            "The field's MD, strategy, stimulus or reliability was not found on the report."
        )
    if (md_db := _number(printed.get(MD, ""))) is not None and abs(md_db - values[MD]) > 0.06:
        raise unknown_layout("The MD on the report is not the MD in its DICOM header.")
    eye = _eye(page, patient_and_time.get("eye"))
    db = field_chart.thresholds(page, grid[1], is_left=eye == "OS")
    size, _, colour = (each.strip() for each in known.get("stimulus", "").partition(","))
    if size in ("", "III", "3") and colour.casefold() in ("", "white"):
        means = {place: sum(each) / len(each) for place, each in db.items()}
        field_chart.require_matching_md(means, grid[1], values[MD], _age_years(patient_and_time))
    hemifield = humphrey.hemifield_named(known.get("hemifield", ""))
    unused = [name for name in _UNUSED if re.search(r"\d", known.get(name, ""))]
    unused += ["hemifield test"] * ("hemifield" in known and not hemifield)
    exam = {
        "kind": "visual_field",
        "eye": eye,
        "orientation": "as_tested",
        "manufacturer": humphrey.ZEISS,
        "max_luminance_asb": STANDARD_LUMINANCE_ASB,
        "points": [thresholds.point(*place, each) for place, each in db.items()],
        "values": values,
        "strategy": humphrey.strategy_named(known.get("strategy", ""), colour),
        "stimulus_size": size or None,
        "device_hemifield": hemifield,
        **{name: _rate(dicom_values.get(name, ""), printed.get(name, "")) for name in _RATES},
        "unused": [*unused, "the device's deviation plots"],
        "has_printout": True,
    }
    return {name: value for name, value in exam.items() if value is not None}


def _printed(page: Page) -> dict[str, str]:
    pattern = re.search(rf"\b({_GRID}) Threshold", page.text)
    labelled = {name: page.after(label) for name, label in _LABELS.items()}
    return labelled | {"pattern": pattern[1] if pattern else "", "hemifield": _hemifield(page)}


def _hemifield(page: Page) -> str:
    """The hemifield test's result, which is printed right of "GHT:" on one or two lines."""
    if (label := next((word for word in page.words if word.text == "GHT:"), None)) is None:
        return ""
    beside = [
        word
        for word in page.words
        if word.left > label.right and -1.6 < (word.bottom - label.bottom) / label.height < 0.8
    ]
    return Page(beside, page.width, page.height, page.pages).text


def _eye(page: Page, in_the_header: str | None) -> str:
    """The eye printed on the report. If none is printed, returns the DICOM header's eye."""
    printed = {word.text for word in page.words} | {_EYES.get(page.after("Eye").casefold(), "")}
    printed &= {"OD", "OS"}
    if len(printed) > 1 or page.pages > 1 or not (eye := next(iter(printed), in_the_header)):
        raise unknown_layout("The report must be a single page that shows one test of one eye.")
    return eye


def _age_years(patient_and_time: Mapping[str, Any]) -> float | None:
    when, born = patient_and_time.get("acquired_at"), patient_and_time.get("birth_date")
    return age_on(when, born) if when and born else patient_and_time.get("age_years")


def _rate(*texts: str) -> float | None:
    """Reads printed reliability rates, such as 5% or 2/14, and returns the worst."""
    rates = (
        cells.share(int(counts[1]), int(counts[2]))
        if (counts := re.match(r"(\d{1,4}) ?/ ?(\d{1,4})", text))
        else cells.share(_number(text), 100)
        for text in texts
    )
    return max((rate for rate in rates if rate is not None), default=None)


def _number(text: str) -> float | None:
    found = re.match(r"[-+]?\d{1,6}(\.\d+)?", cells.number_text(text) or "")
    return float(found[0]) if found else None
