"""A measurement's values as models read them, and whether they can be believed."""

from collections.abc import Iterator, Mapping

from app.analysis.fields.checks import field_findings
from app.domain.exam import Kind
from app.domain.inputs.measurements import MeasurementFields
from app.domain.parameters import PARAMETERS, RINGS, SECTOR_DEGREES, mirrored
from app.domain.results import Action, Finding, Quality, Verdict

_SWOLLEN_UM = 150.0
_LEAST_SIGNAL = {"heidelberg": 15.0, "zeiss": 6.0}
_PARTS_OF = {"cup_area_mm2": "disc_area_mm2", "rim_area_mm2": "disc_area_mm2"} | {
    f"abr{region}": f"a{region}" for region in "gtsni"
}


def standard_values(measurement: MeasurementFields) -> dict[str, float]:
    """Clock hours are in right-eye layout, and an absent global value is the sectors' mean."""
    values = mirrored(measurement.values) if measurement.is_mirrored else measurement.values
    return _means(values) | values


def quality_of(measurement: MeasurementFields) -> Quality:
    values, findings = standard_values(measurement), []
    for name, (low, high) in PARAMETERS[Kind(measurement.kind)].items():
        if not low <= (value := values.get(name, low)) <= high:
            text = f"{name} is {value:g}, outside {low:g} to {high:g}. Check it and its unit."
            limit = low if value < low else high
            findings.append(_unusable("implausible_value", Action.FIX_METADATA, text, value, limit))
    if not findings:
        findings += [*_contradictions(values), *_swelling(values)]
    if measurement.points:
        return Quality.of([*findings, *field_findings(measurement)])
    least, signal = _LEAST_SIGNAL.get(measurement.instrument, 0.0), measurement.signal_quality
    if signal is not None and signal < least:
        text = f"The signal quality is {signal:g}, under {least:g}. A weak signal reads as thin."
        findings.append(_unusable("weak_signal", Action.RETAKE, text, signal, least))
    if (variability := values.get("mv", 0)) > 0.05:
        text = f"The scans varied by {variability:g} mm, over 0.05 mm."
        findings.append(Finding("noisy", Action.RETAKE, Verdict.SUSPECT, text, variability, 0.05))
    return Quality.of(findings)


def _means(values: Mapping[str, float]) -> dict[str, float]:
    widths = {r: {f"{r}_{s}_um": width for s, width in SECTOR_DEGREES.items()} for r in RINGS}
    return {
        f"{ring}_g_um": round(sum(values[name] * w for name, w in sectors.items()) / 360, 2)
        for ring, sectors in widths.items()
        if sectors.keys() <= values.keys()
    }


def _contradictions(values: Mapping[str, float]) -> Iterator[Finding]:
    expected = _means(values)
    if {f"a{region}" for region in "gtsni"} <= values.keys():
        expected["ag"] = sum(values[f"a{region}"] for region in "tsni")
    for name, value in expected.items():
        if abs(values[name] - value) > 0.1 * value:
            text = f"{name} is {values[name]:g}, but its sectors give {value:.4g}."
            yield _unusable("inconsistent_values", Action.FIX_METADATA, text, values[name], value)
    for part, whole in _PARTS_OF.items():
        if whole in values and values.get(part, 0) > 1.02 * (limit := values[whole]):
            text = f"{part} is {values[part]:g}, more than {whole}, which is {limit:g}."
            yield _unusable("inconsistent_values", Action.FIX_METADATA, text, values[part], limit)


def _swelling(values: Mapping[str, float]) -> Iterator[Finding]:
    """A model would call it the healthiest of eyes."""
    if (thickness := values.get("rnfl_g_um", 0)) > _SWOLLEN_UM:
        text = (
            f"The nerve fibre layer averages {thickness:g} um, over {_SWOLLEN_UM:g} um. It may be "
            "swollen, or wrongly traced."
        )
        yield _unusable("thick_rnfl", Action.CLINICIAN_REVIEW, text, thickness, _SWOLLEN_UM)


def _unusable(code: str, action: Action, detail: str, measured: float, limit: float) -> Finding:
    return Finding(code, action, Verdict.UNUSABLE, detail, measured, limit)
