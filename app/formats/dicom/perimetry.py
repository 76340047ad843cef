"""Static perimetry (PS3.3 C.8.26) as a visual field."""

from math import log, pi, sqrt
from typing import Any

from pydicom import Dataset

from app.domain.errors import InvalidInput
from app.domain.visual_field import NOT_SEEN_DB
from app.formats.dicom.maps import part

_STRATEGIES = {str(code) for code in range(111815, 111838)}
_GOLDMANN_DEGREES = {"I": 0.108, "II": 0.216, "III": 0.431, "IV": 0.862, "V": 1.724}


def fields_of(dataset: Dataset) -> dict[str, Any]:
    """Coordinates are as tested: a left eye's are not mirrored."""
    protocol = part(dataset, "PerformedProtocolCodeSequence")
    strategy = next((c.CodeMeaning for c in protocol if c.get("CodeValue") in _STRATEGIES), None)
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
        "strategy": strategy and str(strategy),
        "stimulus_size": _stimulus_size(dataset.get("StimulusArea")),
        **_reliability(dataset),
    }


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
        return round(min(wrong / asked, 1), 3) if asked and wrong is not None else None

    def rate(kind: str) -> float | None:
        if (percent := trials.get(f"False{kind}sEstimate")) is not None:
            return float(round(percent / 100, 3))
        return share(trials, f"False{kind}sQuantity", f"{kind}CatchTrialsQuantity")

    lost = share(fixation, "PatientNotProperlyFixatedQuantity", "FixationCheckedQuantity")
    return {
        "false_positive_rate": rate("Positive"),
        "false_negative_rate": rate("Negative"),
        "fixation_loss_rate": lost,
    }


def _stimulus_size(square_degrees: float | None) -> str | None:
    """The nearest of Goldmann's."""
    if not square_degrees:
        return None
    diameter = 2 * sqrt(square_degrees / pi)
    return min(_GOLDMANN_DEGREES, key=lambda size: abs(log(_GOLDMANN_DEGREES[size] / diameter)))


def _first(dataset: Dataset, keyword: str) -> Dataset:
    return next(iter(part(dataset, keyword)), Dataset())
