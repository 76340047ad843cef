"""Reading a visual field from a DICOM static perimetry file (PS3.3 C.8.26)."""

from math import log, pi, sqrt
from typing import Any

from pydicom import Dataset

from app.domain.errors import InvalidInput
from app.domain.visual_field import NOT_SEEN_DB, STANDARD_BACKGROUND_ASB, STANDARD_LUMINANCE_ASB
from app.formats.devices import thresholds
from app.formats.dicom.elements import code, code_of, codes_within, first, part, text
from app.formats.tables.cells import share

_STRATEGIES = {
    "111815": "SITA Standard", "111816": "SITA SWAP", "111817": "SITA Fast",
    "111818": "Full Threshold", "111819": "FastPac", "111820": "Full From Prior",
    "111821": "Optima", "111825": "TOP", "111826": "Dynamic", "111827": "Normal",
    "111830": "Low vision", "111831": "GATE", "111832": "GATEi", "111835": "Fast Threshold",
    "111836": "CLIP", "111837": "CLASS", "OPVTS101": "SITA Faster",
}  # fmt: skip
_NOT_STRATEGIES = {*map(str, range(111800, 111815)), "261004008", "R-408C3"}
"""DICOM protocol codes to skip when looking for a field's strategy, such as test patterns."""
_THRESHOLD = {*_STRATEGIES, "261004008", "R-408C3"}
_SCREENING = {
    "111822", "111823", "111824", "111828", "111829", "111833", "111834", "360156006", "R-42453",
    "OPVTP117", "OPVTP118",
}  # fmt: skip
"""The DICOM codes that mark a field as a screening or Esterman test, with no thresholds."""
_WHITE, _BLUE, _YELLOW = {"371251000", "G-A12B"}, {"405738005", "G-A12F"}, {"371244009", "G-A11D"}
_VFI, _HEMIFIELD_TEST = "111852", "111855"
_HEMIFIELD = {
    "111847": "outside_normal_limits", "111848": "borderline", "111849": "abnormally_high",
    "111850": "general_reduction", "111851": "borderline_and_general_reduction",
    "125112009": "within_normal_limits", "M-00101": "within_normal_limits",
}  # fmt: skip
_UNUSED = {
    "FovealSensitivity": "foveal threshold", "ShortTermFluctuation": "short-term fluctuation",
    "CorrectedLocalizedDeviationFromNormal": "corrected PSD",
}  # fmt: skip
_GOLDMANN_DEGREES = {"I": 0.108, "II": 0.216, "III": 0.431, "IV": 0.862, "V": 1.724}


def fields_of(dataset: Dataset) -> dict[str, Any]:
    """Reads a visual field from DICOM perimetry. A left eye's coordinates are not mirrored."""
    protocol = codes_within(dataset, "PerformedProtocolCodeSequence")
    # A threshold test may have a screening mode too. Only thresholds give an MD.
    has_md = first(dataset, "ResultsNormalsSequence").get("GlobalDeviationFromNormal") is not None
    has_mode = part(dataset, "ScreeningTestModeCodeSequence")
    if protocol & _SCREENING or (has_mode and not (has_md or protocol & _THRESHOLD)):
        raise _no_thresholds()
    results = {
        code_of(each, "ConceptNameCodeSequence"): each
        for index in part(dataset, "VisualFieldGlobalResultsIndexSequence")
        for each in part(index, "DataObservationSequence") or [index]
    }
    hemifield = code_of(results.get(_HEMIFIELD_TEST, Dataset()), "ConceptCodeSequence")
    maximum_asb = _luminance(dataset.get("MaximumStimulusLuminance"))
    return {
        "kind": "visual_field",
        "orientation": "as_tested",
        "manufacturer": text(dataset, "Manufacturer"),
        "points": [_point(each) for each in dataset.VisualFieldTestPointSequence[:1001]],
        "values": _indices(dataset, results.get(_VFI, Dataset()).get("NumericValue")),
        "device_hemifield": _HEMIFIELD.get(hemifield),
        "strategy": _strategy(dataset),
        "stimulus_size": _stimulus_size(dataset.get("StimulusArea")),
        "max_luminance_asb": maximum_asb,
        "background_asb": _background(dataset, maximum_asb),
        "unused": [name for tag, name in _UNUSED.items() if dataset.get(tag) is not None] or None,
        **_reliability(dataset),
    }


def as_deviation(dataset: Dataset, md: float) -> float:
    """Returns a visual field's MD, signed so that loss is negative.

    An Octopus usually reports loss as positive, so its MD is negated. An Octopus MD of -2 dB or
    less is assumed to be negated already, because few eyes are 2 dB better than normal.
    """
    maker = f"{text(dataset, 'Manufacturer')} {text(dataset, 'ManufacturerModelName')}".casefold()
    return -md if md > -2 and ("haag" in maker or "octopus" in maker) else md


def strategy_and_hemifield(codes: set[str]) -> dict[str, str | None]:
    """Returns the test strategy and hemifield test result that a field's DICOM codes name."""
    tables = {"strategy": _STRATEGIES, "device_hemifield": _HEMIFIELD}
    return {k: next((own[c] for c in own if c in codes), None) for k, own in tables.items()}


def _indices(dataset: Dataset, vfi: float | None) -> dict[str, float]:
    own = first(dataset, "ResultsNormalsSequence")
    md, psd = own.get("GlobalDeviationFromNormal"), own.get("LocalizedDeviationFromNormal")
    md = md and as_deviation(dataset, md)
    values = {"md_db": md, "psd_db": psd, "vfi_percent": vfi}
    return {name: round(float(value), 2) for name, value in values.items() if value is not None}


def _strategy(dataset: Dataset) -> str:
    """Names a field's test strategy from DICOM codes, because the text varies between makers."""
    stated = set(map(code, part(dataset, "PerformedProtocolCodeSequence"))) - _NOT_STRATEGIES
    # Zeiss's own patterns, such as the 24-2C, start with OPVTP.
    names = [_STRATEGIES.get(c, c) for c in sorted(stated) if c and not c.startswith("OPVTP")]
    colour = code_of(dataset, "StimulusColorCodeSequence")
    if colour in _BLUE or code_of(dataset, "BackgroundIlluminationColorCodeSequence") in _YELLOW:
        names += ["SWAP"] * ("111816" not in stated)
    elif colour and colour not in _WHITE:
        meaning = text(first(dataset, "StimulusColorCodeSequence"), "CodeMeaning")
        names += ["coloured"] * (meaning.casefold() != "white")
    return " ".join(names)[-128:]


def _luminance(cd_per_m2: float | None) -> float | None:
    # No perimeter reaches 10,000 cd/m2, so that figure is in asb already.
    if not cd_per_m2 or cd_per_m2 == STANDARD_LUMINANCE_ASB:
        return cd_per_m2 or None
    return thresholds.apostilbs(cd_per_m2)


def _background(dataset: Dataset, maximum_asb: float | None) -> float | None:
    """The perimeter's background luminance in asb, or None if it is the same as a Humphrey's."""
    cd_per_m2 = dataset.get("BackgroundLuminance") or 0
    # Some devices write the usual 31.5 asb in this element, which should be in cd/m2.
    asb = cd_per_m2 if 31 <= cd_per_m2 <= 32 else pi * cd_per_m2
    is_standard = maximum_asb == STANDARD_LUMINANCE_ASB and abs(asb - STANDARD_BACKGROUND_ASB) < 2
    return round(asb, 1) if 1 <= asb <= 1000 and not is_standard else None


def _point(point: Dataset) -> dict[str, float]:
    result, db = point.get("StimulusResults"), point.get("SensitivityValue")
    if db is None and result not in ("NOT SEEN", "SEEN AT MAX"):
        raise _no_thresholds()
    tested = [NOT_SEEN_DB if result == "NOT SEEN" else db or 0.0]
    if (again := point.get("RetestSensitivityValue")) is not None:
        tested.append(NOT_SEEN_DB if point.get("RetestStimulusSeen") == "NO" else again)
    place = point.VisualFieldTestPointXCoordinate, point.VisualFieldTestPointYCoordinate
    return thresholds.point(*place, tested)


def _no_thresholds() -> InvalidInput:
    detail = "The field is a screening test, with no sensitivities. Send threshold tests."
    return InvalidInput("no_thresholds", detail)


def _reliability(dataset: Dataset) -> dict[str, float | None]:
    trials = first(dataset, "VisualFieldCatchTrialSequence")
    fixation = first(dataset, "FixationSequence")

    def rate(kind: str) -> float | None:
        # A negative estimate stands for one that could not be made.
        percent = trials.get(f"False{kind}sEstimate")
        if percent is not None and percent >= 0 and trials.get(f"False{kind}sEstimateFlag") != "NO":
            return float(round(percent / 100, 3))
        return share(trials.get(f"False{kind}sQuantity"), trials.get(f"{kind}CatchTrialsQuantity"))

    lost = share(
        *map(fixation.get, ("PatientNotProperlyFixatedQuantity", "FixationCheckedQuantity"))
    )
    return {
        "false_positive_rate": rate("Positive"),
        "false_negative_rate": rate("Negative"),
        "fixation_loss_rate": lost,
    }


def _stimulus_size(square_degrees: float | None) -> str | None:
    """The Goldmann size, I to V, that is nearest to a stimulus's area."""
    if not square_degrees:
        return None
    diameter = 2 * sqrt(square_degrees / pi)
    return min(_GOLDMANN_DEGREES, key=lambda size: abs(log(_GOLDMANN_DEGREES[size] / diameter)))
