"""Eye-care measurement reports (PS3.16 TID 2120 to 2124), of the RNFL and the disc."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydicom import Dataset

from app.domain.errors import InvalidInput
from app.formats.devices import circles
from app.formats.dicom.elements import code_of, first, part, text
from app.formats.fhir.codes import SIDES

_FIELD_REPORT, _CIRCLE, _METHOD = "131240", "131274", "370129005"
_GARWAY_HEATH, _QUADRANTS, _OCTANTS = "131305", "131302", "131306"
_EYES = SIDES | {"G-A100": "OD", "G-A101": "OS"}
_SECTORS = {
    "131265": "i", "131266": "s", "131267": "t", "131268": "n",
    "131269": "ns", "131270": "ni", "131271": "ti", "131272": "ts",
}  # fmt: skip
_NAMES = {
    "131256": "area_cup_disc_ratio", "131257": "vertical_cup_disc_ratio",
    "131258": "horizontal_cup_disc_ratio", "131259": "rim_area_mm2", "131260": "mrw_g_um",
    "131261": "cup_area_mm2", "131262": "disc_area_mm2", "131263": "cup_volume_mm3",
    "131264": "rnfl_g_um", _CIRCLE: "circle_mm",
    **{str(131275 + hour): f"rnfl_clock_{hour}_um" for hour in range(1, 13)},
    **{code: f"rnfl_{sector}_um" for code, sector in _SECTORS.items()},
}  # fmt: skip
_UNITS: dict[str, dict[str, float]] = {
    "um": {"um": 1, "mm": 1000},
    "mm": {"mm": 1, "um": 0.001},
    "mm2": {"mm2": 1, "um2": 1e-6},
    "mm3": {"mm3": 1, "uL": 1, "ul": 1},
    "ratio": {"1": 1, "{ratio}": 1, "ratio": 1, "%": 0.01},
}


@dataclass(frozen=True)
class _Context:
    """What a container says of the measurements in it."""

    eye: str | None = None
    method: str | None = None
    circle_mm: float | None = None


def exams_of(dataset: Dataset) -> list[dict[str, Any]]:
    """An OCT exam for each eye in the report."""
    groups = defaultdict[_Context, dict[str, float]](dict)
    for context, name, value in _measurements(dataset, _Context()):
        _add(groups[context], {name: value})
    if not groups:
        is_field = code_of(dataset, "ConceptNameCodeSequence") == _FIELD_REPORT
        raise InvalidInput(
            "unsupported_sop_class",
            "The report has a field's indices, but not its points. Send the perimetry file itself."
            if is_field
            else "The report has no coded measurements of the RNFL or the disc. Export the scan "
            "or its table instead.",
        )
    eyes = dict.fromkeys(context.eye for context in groups)
    if None in eyes and len(eyes) > 1:
        raise InvalidInput(
            "contradiction", "Some of the report's values name no eye. Export again."
        )
    return [_exam(dataset, eye, {c: v for c, v in groups.items() if c.eye == eye}) for eye in eyes]


def _exam(
    dataset: Dataset, eye: str | None, groups: dict[_Context, dict[str, float]]
) -> dict[str, Any]:
    inner_mm = min(filter(None, (context.circle_mm for context in groups)), default=None)
    values: dict[str, float] = {}
    for context, measured in groups.items():
        own = _in_our_sectors(measured, context.method)
        if context.circle_mm and inner_mm and context.circle_mm > inner_mm + 0.15:
            stem = circles.stem_of(context.circle_mm)
            ring = {k: v for k, v in own.items() if k.count("_") == 2 and k.startswith("rnfl")}
            own = circles.renamed(ring, stem) if stem else {}
        _add(values, own)
    return {
        "kind": "oct",
        "eye": eye,
        "manufacturer": text(dataset, "Manufacturer"),
        "values": values,
        "circle_mm": inner_mm,
        # A left eye's hours run anticlockwise, so 9 is temporal in both.
        "orientation": "right_eye",
    }


def _in_our_sectors(measured: dict[str, float], method: str | None) -> dict[str, float]:
    """Sectors of one name differ in width by the method. Octants are joined into quadrants."""
    sectors = {s: measured[name] for s in _SECTORS.values() if (name := f"rnfl_{s}_um") in measured}
    others = {k: v for k, v in measured.items() if k.split("_")[1] not in sectors}
    if method == _GARWAY_HEATH:
        return others | {f"rnfl_{s}_um": um for s, um in sectors.items() if s not in "si"}
    has_octants = any(len(sector) == 2 for sector in sectors)
    if method is None and has_octants:
        raise InvalidInput(
            "invalid_fields", "The report does not say how wide its sectors are. Send their table."
        )
    for pole in "si" if method == _OCTANTS else "":
        if {f"t{pole}", f"n{pole}"} <= sectors.keys():
            sectors.setdefault(pole, round((sectors[f"t{pole}"] + sectors[f"n{pole}"]) / 2, 2))
    quadrants = "tsni" if method in (None, _QUADRANTS, _OCTANTS) else ""
    return others | {f"rnfl_quadrant_{q}_um": sectors[q] for q in quadrants if q in sectors}


def _measurements(item: Dataset, context: _Context) -> Iterator[tuple[_Context, str, float]]:
    children = part(item, "ContentSequence")
    context = _within(context, children)
    name = _NAMES.get(code_of(item, "ConceptNameCodeSequence"))
    if name and name != "circle_mm" and (value := _value(item, name)) is not None:
        yield context, name, value
    for child in children:
        yield from _measurements(child, context)


def _within(context: _Context, items: Sequence[Dataset]) -> _Context:
    """The context, with what these items add. A side may stand under the finding site."""
    for item in items:
        name, value = (code_of(item, f"Concept{k}CodeSequence") for k in ("Name", ""))
        if name == _CIRCLE:
            context = replace(context, circle_mm=_value(item, "circle_mm"))
        elif name in (_METHOD, "G-C036") or "131300" < value < "131310":
            context = replace(context, method=value)
        elif value:
            context = replace(context, eye=_EYES.get(value, context.eye))
            context = _within(context, part(item, "ContentSequence"))
    return context


def _value(item: Dataset, name: str) -> float | None:
    measured = first(item, "MeasuredValueSequence")
    if measured.get("NumericValue") in (None, ""):
        return None
    units = _UNITS[name.rpartition("_")[2]]
    if (factor := units.get(code_of(measured, "MeasurementUnitsCodeSequence"))) is None:
        detail = f"The report's {name} must be in {' or '.join(units)}. Export it so."
        raise InvalidInput("invalid_fields", detail)
    return round(float(measured.NumericValue) * factor, 4)


def _add(values: dict[str, float], more: dict[str, float]) -> None:
    for name, value in more.items():
        if abs(values.setdefault(name, value) - value) > 0.011 * abs(value):
            detail = f"The report has two values of {name} for one eye. Export one scan a report."
            raise InvalidInput("contradiction", detail)
