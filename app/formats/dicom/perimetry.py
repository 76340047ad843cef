"""Static perimetry (PS3.3 C.8.26) as a visual field."""

from math import log, pi, sqrt
from typing import Any

from pydicom import Dataset

from app.domain.errors import InvalidInput
from app.domain.visual_field import NOT_SEEN_DB
from app.formats.dicom.maps import code_of, part

_STRATEGIES = {
    "111815": "SITA Standard", "111816": "SITA SWAP", "111817": "SITA Fast",
    "111818": "Full Threshold",
}  # fmt: skip
_NOT_STRATEGIES = {*map(str, range(111800, 111815)), "261004008", "360156006", "R-408C3", "R-42453"}
"""Protocol codes that name no strategy: test patterns, "diagnostic" and "screening"."""
_BLUE = {"405738005", "G-A12F"}
_GOLDMANN_DEGREES = {"I": 0.108, "II": 0.216, "III": 0.431, "IV": 0.862, "V": 1.724}


def fields_of(dataset: Dataset) -> dict[str, Any]:
    """A visual field's inputs. Coordinates are as tested: a left eye's are not mirrored."""
    indices = _first(dataset, "ResultsNormalsSequence")
    values = {
        "md_db": indices.get("GlobalDeviationFromNormal"),
        "psd_db": indices.get("LocalizedDeviationFromNormal"),
    }
    return {
        "kind": "visual_field",
        "orientation": "as_tested",
        "manufacturer": str(dataset.get("Manufacturer") or "").strip(),
        "points": [_point(each) for each in dataset.VisualFieldTestPointSequence[:1001]],
        "values": {name: round(value, 2) for name, value in values.items() if value is not None},
        "strategy": _strategy(dataset),
        "stimulus_size": _stimulus_size(dataset.get("StimulusArea")),
        **_reliability(dataset),
    }


def _strategy(dataset: Dataset) -> str:
    """The test strategy, by code, since makers spell the meanings differently and add their own."""
    protocol = part(dataset, "PerformedProtocolCodeSequence")
    stated = sorted({str(each.get("CodeValue") or "") for each in protocol} - _NOT_STRATEGIES)
    names = [_STRATEGIES.get(code, code) for code in stated]
    is_blue = code_of(dataset, "StimulusColorCodeSequence") in _BLUE
    return " ".join(names + ["SWAP"] * (is_blue and "111816" not in stated))[:128]


def _point(point: Dataset) -> dict[str, float]:
    result, db = point.get("StimulusResults"), point.get("SensitivityValue")
    if db is None and result not in ("NOT SEEN", "SEEN AT MAX"):
        raise InvalidInput("no_thresholds", "The field is a screening test, with no sensitivities.")
    return {
        "x_deg": round(point.VisualFieldTestPointXCoordinate, 2),
        "y_deg": round(point.VisualFieldTestPointYCoordinate, 2),
        "db": NOT_SEEN_DB if result == "NOT SEEN" else round(db or 0.0, 2),
    }


def _reliability(dataset: Dataset) -> dict[str, float | None]:
    trials, fixation = (
        _first(dataset, "VisualFieldCatchTrialSequence"),
        _first(dataset, "FixationSequence"),
    )

    def share(item: Dataset, errors: str, tries: str) -> float | None:
        wrong, asked = item.get(errors), item.get(tries)
        return round(min(wrong / asked, 1), 3) if (asked or 0) > 0 and wrong is not None else None

    def rate(kind: str) -> float | None:
        # A negative estimate stands for one that could not be made.
        percent = trials.get(f"False{kind}sEstimate")
        if percent is not None and percent >= 0 and trials.get(f"False{kind}sEstimateFlag") != "NO":
            return float(round(percent / 100, 3))
        return share(trials, f"False{kind}sQuantity", f"{kind}CatchTrialsQuantity")

    lost = share(fixation, "PatientNotProperlyFixatedQuantity", "FixationCheckedQuantity")
    return {
        "false_positive_rate": rate("Positive"),
        "false_negative_rate": rate("Negative"),
        "fixation_loss_rate": lost,
    }


def _stimulus_size(square_degrees: float | None) -> str | None:
    """The Goldmann size nearest to a stimulus's area."""
    if not square_degrees:
        return None
    diameter = 2 * sqrt(square_degrees / pi)
    return min(_GOLDMANN_DEGREES, key=lambda size: abs(log(_GOLDMANN_DEGREES[size] / diameter)))


def _first(dataset: Dataset, keyword: str) -> Dataset:
    return next(iter(part(dataset, keyword)), Dataset())
