"""Reading DICOM structured reports of a field, disc, RNFL or macula (PS3.16 TID 2120-2124)."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydicom import Dataset

from app.analysis.measurements import circles
from app.domain import names
from app.domain.errors import InvalidInput
from app.domain.inputs.measurements import MD, PSD, VFI
from app.formats.dicom import perimetry
from app.formats.dicom.elements import code, code_of, first, part, text
from app.formats.fhir.codes import SIDES
from app.formats.tables.cells import share

_CIRCLE, _METHOD = "131274", "370129005"
_LAYOUTS, _QUADRANTS = {"131305": "garway_heath", "131306": "octants"}, "131302"
_CENTRAL_PATTERNS = {"111801", "111804"}
"""The DICOM codes of the central test patterns: the 10-2, and the macular pattern."""
_EYES = SIDES | {"G-A100": "OD", "G-A101": "OS"}
_SECTORS = {
    "131265": "i", "131266": "s", "131267": "t", "131268": "n",
    "131269": "ns", "131270": "ni", "131271": "ti", "131272": "ts",
}  # fmt: skip
_MACULA = "centre", *(f"{ring}_{side}" for ring in ("inner", "outer") for side in "snit")
_MACULA_CODES = (
    "57109-1", "57110-9", "57111-7", "57112-5", "57113-3", "57114-1", "57115-8", "57116-6",
    "57117-4",
)  # fmt: skip
_FIELD_VALUES = {
    "131248": MD, "131249": PSD, "111852": VFI, "131251": "false_positive_rate",
    "131253": "false_negative_rate",
}  # fmt: skip
_COUNTS = {
    "131250": "false_positive_rate", "131252": "false_negative_rate", "131254": "fixation_loss_rate"
}  # fmt: skip
_NAMES = {
    **_FIELD_VALUES,
    **{code: f"macula_{part}_um" for code, part in zip(_MACULA_CODES, _MACULA, strict=True)},
    "57118-2": "macula_volume_mm3",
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
    "rate": {"%": 0.01, "1": 1},
    "percent": {"%": 1},
    "db": {"dB": 1},
}


@dataclass(frozen=True)
class _Context:
    """The eye, method, circle and time that apply to a group of values in a DICOM report."""

    eye: str | None = None
    method: str | None = None
    circle_mm: float | None = None
    observed: str = ""
    is_a_field: bool = False


def exams_of(dataset: Dataset) -> list[dict[str, Any]]:
    """Reads a DICOM structured report into one exam for each eye, kind of test and date."""
    items = list(_items(dataset, _Context()))
    groups = defaultdict[_Context, dict[str, float]](dict)
    for context, item in items:
        name = _NAMES.get(code_of(item, "ConceptNameCodeSequence"))
        if name and name != "circle_mm" and (value := _value(item, name)) is not None:
            _add(groups[replace(context, is_a_field=name in _FIELD_VALUES.values())], {name: value})
    if not groups:
        raise InvalidInput(
            "unsupported_sop_class",
            "The report has no coded measurements of the RNFL, the disc, the macula or a field. "
            "Export the scan or its table instead.",
        )
    eyes = dict.fromkeys(context.eye for context in groups)
    if None in eyes and len(eyes) > 1:
        raise InvalidInput(
            "contradiction",
            "Some of the report's values name no eye. Export a report for each eye.",
        )
    is_a_trend = len({context.observed[:8] for context in groups} - {""}) > 1
    visits = defaultdict[tuple[str | None, str, bool], dict[_Context, dict[str, float]]](dict)
    for context, measured in groups.items():
        if is_a_trend and not context.observed:
            raise InvalidInput(
                "contradiction",
                "The report covers several visits, but some of its values have no date. Export a "
                "report for each visit.",
            )
        day = context.observed[: 8 * is_a_trend]
        visits[context.eye, day, context.is_a_field][context] = measured
    exams, unused, days = [], _unused(item for _, item in items), {day for _, day, _ in visits}
    for (eye, day, is_a_field), own in visits.items():
        others = days - {day}
        about = [i for c, i in items if c.eye in (eye, None) and c.observed[:8] not in others]
        exam, dropped = (_field(dataset, own, about), []) if is_a_field else _scan(own)
        filing = {"eye": eye, "acquired_at": day and min(context.observed for context in own)}
        named = {"manufacturer": text(dataset, "Manufacturer"), "unused": [*dropped, *unused][:50]}
        exams.append(exam | filing | {name: value for name, value in named.items() if value})
    return exams


def _unused(items: Iterable[Dataset]) -> list[str]:
    """The names of the measurements in a DICOM report that Papilla does not read."""
    numbers = (each for each in items if part(each, "MeasuredValueSequence"))
    concepts = (first(each, "ConceptNameCodeSequence") for each in numbers)
    known = _NAMES | _COUNTS
    unread = (text(c, "CodeMeaning") or code(c) for c in concepts if code(c) not in known)
    return list(dict.fromkeys(filter(None, map(names.joined, unread))))


def _field(
    dataset: Dataset, groups: dict[_Context, dict[str, float]], items: Sequence[Dataset]
) -> dict[str, Any]:
    """Builds a visual field with indices but no thresholds from a DICOM report.

    `items` holds all of the report's items for that eye and day.
    """
    measured: dict[str, float] = {}
    for own in groups.values():
        _add(measured, own)
    codes = {code_of(item, "ConceptCodeSequence") for item in items}
    if MD not in measured or codes & _CENTRAL_PATTERNS:
        raise InvalidInput(
            "no_thresholds",
            "The visual field report has no MD, or covers only a central test such as the 10-2. "
            "Send the DICOM perimetry file instead, which has the thresholds.",
        )
    values = {name: measured.pop(name) for name in (MD, PSD, VFI) if name in measured}
    values[MD] = perimetry.as_deviation(dataset, values[MD])
    counted = {
        name: rate
        for item in items
        if (name := _COUNTS.get(code_of(item, "ConceptNameCodeSequence")))
        and (rate := _catch_trial_rate(item)) is not None
    }
    return {
        "kind": "visual_field",
        "values": values,
        **counted,
        **measured,
        **perimetry.strategy_and_hemifield(codes),
    }


def _catch_trial_rate(item: Dataset) -> float | None:
    """Reads a rate of errors in catch trials, given as counts such as 3/14 or as a ratio."""
    if counts := re.match(r"(\d{1,4}) ?/ ?(\d{1,4})", text(item, "TextValue")):
        return share(int(counts[1]), int(counts[2]))
    return _value(item, "ratio")


def _scan(groups: dict[_Context, dict[str, float]]) -> tuple[dict[str, Any], list[str]]:
    """Builds an OCT exam from a DICOM report, and lists the measurements that it leaves out."""
    methods = [context.method for context, own in groups.items() if "rnfl_ts_um" in own]
    inner_mm = min(filter(None, (context.circle_mm for context in groups)), default=None)
    values: dict[str, float] = {}
    dropped = []
    for context, measured in groups.items():
        own = _in_our_sectors(measured, context.method)
        dropped += ["RNFL sectors of an unknown layout"] * (len(own) < len(measured))
        if context.circle_mm and inner_mm and context.circle_mm > inner_mm + 0.15:
            stem = circles.stem_of(context.circle_mm)
            ring = {k: v for k, v in own.items() if k.count("_") == 2 and k.startswith("rnfl")}
            if not stem or len(ring) < len(own):
                dropped.append(f"values on the circle of {context.circle_mm:g} mm")
            own = circles.renamed(ring, stem) if stem else {}
        _add(values, own)
    exam = {
        "kind": "oct",
        "values": values,
        "sector_layout": next((_LAYOUTS[each] for each in methods if each in _LAYOUTS), None),
        "circle_mm": inner_mm,
        # A left eye's hours run anticlockwise, so 9 is temporal in both.
        "orientation": "right_eye",
    }
    return exam, list(dict.fromkeys(dropped))


def _in_our_sectors(measured: dict[str, float], method: str | None) -> dict[str, float]:
    """Names each RNFL value as a sector or a quadrant, according to the report's `method`."""
    sectors = {s: measured[name] for s in _SECTORS.values() if (name := f"rnfl_{s}_um") in measured}
    others = {k: v for k, v in measured.items() if k.removeprefix("rnfl_")[:-3] not in sectors}
    has_six = any(len(sector) == 2 for sector in sectors)
    if has_six and method not in _LAYOUTS:
        raise InvalidInput(
            "invalid_fields",
            "The report does not say how wide its RNFL sectors are. Export the sector "
            "thicknesses from the device as a table instead.",
        )
    if sectors and method not in (None, _QUADRANTS, *_LAYOUTS):
        return others
    quadrants = "si" if has_six or _LAYOUTS.get(method or "") == "garway_heath" else "tsni"
    return others | {
        f"rnfl_{'quadrant_' * (name in quadrants and len(name) == 1)}{name}_um": um
        for name, um in sectors.items()
    }


def _items(item: Dataset, context: _Context) -> Iterator[tuple[_Context, Dataset]]:
    """Walks a DICOM report's tree, and yields each item with its eye, method and time."""
    children = part(item, "ContentSequence")
    observed = text(item, "ObservationDateTime") or context.observed
    context = _updated_context(replace(context, observed=observed), children)
    yield context, item
    for child in children:
        yield from _items(child, context)


def _updated_context(context: _Context, items: Sequence[Dataset]) -> _Context:
    """Finds the eye, method, scan circle and time that apply to a part of a DICOM report.

    What the part does not state is inherited from `context`. Nested items are searched too.
    """
    for item in items:
        name, value = (code_of(item, f"Concept{k}CodeSequence") for k in ("Name", ""))
        if name == _CIRCLE:
            context = replace(context, circle_mm=_value(item, "circle_mm"))
        elif stamp := text(item, "DateTime") or text(item, "Date"):
            context = replace(context, observed=stamp)
        elif name in (_METHOD, "G-C036") or "131300" < value < "131310":
            context = replace(context, method=value)
        elif value:
            context = replace(context, eye=_EYES.get(value, context.eye))
            context = _updated_context(context, part(item, "ContentSequence"))
    return context


def _value(item: Dataset, name: str) -> float | None:
    measured = first(item, "MeasuredValueSequence")
    if measured.get("NumericValue") in (None, ""):
        return None
    units = _UNITS[name.rpartition("_")[2]]
    if (factor := units.get(code_of(measured, "MeasurementUnitsCodeSequence"))) is None:
        detail = f"The report's {name} must be in {' or '.join(units)}. Export it in that unit."
        raise InvalidInput("invalid_fields", detail)
    return round(float(measured.NumericValue) * factor, 4)


def _add(values: dict[str, float], more: dict[str, float]) -> None:
    for name, value in more.items():
        if abs(values.setdefault(name, value) - value) > 0.011 * abs(value):
            detail = f"The report has two values of {name} for one eye. Export one scan per report."
            raise InvalidInput("contradiction", detail)
