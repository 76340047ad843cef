"""An exam that arrives as numbers, as an eye's history reads it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from uuid import UUID

import numpy as np

from app.analysis.fields import grids
from app.analysis.fields.assessment import other_methods
from app.analysis.fields.checks import UNRELIABLE
from app.analysis.measurements.checks import quality_of, standard_values
from app.analysis.measurements.scoring import is_usual_circle
from app.analysis.progression.readings import layouts, measures
from app.analysis.progression.readings.layouts import RINGS, WHOLE, Column, Layout
from app.analysis.progression.readings.measures import Measure
from app.domain.arrays import Floats
from app.domain.exam import Kind
from app.domain.history import NoisyReason
from app.domain.inputs.measurements import MeasurementFields
from app.domain.results import Verdict

_HRT_STEMS = {
    measures.RIM_VOLUME: "var",
    measures.CUP_VOLUME: "vbr",
    measures.CUP_SHAPE: "tm",
}
_WIDER_CIRCLES_MM = {"rnfl41": 4.1, "rnfl47": 4.7}


@dataclass(frozen=True, eq=False)
class Values:
    """One measure of an exam. Only values of the same `test` can be compared."""

    layout: Layout
    by_column: Mapping[Column, float]
    test: tuple[object, ...] = ()

    def on(self, layout: Layout) -> Floats:
        return np.array([self.by_column[column] for column in layout.columns])

    def covers(self, layout: Layout) -> bool:
        return layout is self.layout or all(each in self.by_column for each in layout.columns)


@dataclass(frozen=True, eq=False)
class Reading:
    """A `fault` keeps it out of trends. `overruled` is a clinician's word on its noise."""

    exam_id: UUID
    acquired_at: datetime
    day: date
    measurement: MeasurementFields
    values: Mapping[Measure, Values]
    fault: NoisyReason | None
    excluded: bool = False
    overruled: bool | None = None

    @classmethod
    def of(cls, exam_id: UUID, day: date, measurement: MeasurementFields) -> "Reading | None":
        """None for an exam that has nothing to follow."""
        if not (followed := dict(_followed(measurement))):
            return None
        codes = {f.code for f in quality_of(measurement).findings if f.severity is Verdict.UNUSABLE}
        fault = (
            NoisyReason.UNUSABLE if codes - {UNRELIABLE, "weak_signal"} else NoisyReason.UNRELIABLE
        )
        taken = exam_id, measurement.acquired_at, day
        return cls(*taken, measurement, followed, fault if codes else None)

    @property
    def kind(self) -> Kind:
        return Kind(self.measurement.kind)

    @property
    def device(self) -> str | None:
        return self.measurement.device

    @property
    def is_usable(self) -> bool:
        return self.fault is None or (
            self.fault is NoisyReason.UNRELIABLE and self.overruled is False
        )

    @property
    def is_sound(self) -> bool:
        """Whether it is usable, and no clinician has set it aside."""
        return self.is_usable and not (self.excluded or self.overruled)


def _followed(m: MeasurementFields) -> Iterator[tuple[Measure, Values]]:
    if m.points:
        points = grids.sensitivities(m)
        by_place: dict[Column, float] = dict(points.items())
        test = m.stimulus_size or "III", *other_methods(m)
        yield measures.FIELD, Values(layouts.of_field(tuple(points)), by_place, test)
        return
    readers = {Kind.OCT: _of_oct, Kind.HRT_PARAMETERS: _of_hrt, Kind.POLARIMETRY: _of_polarimetry}
    found = readers[Kind(m.kind)](m, standard_values(m))
    yield from ((measure, values) for measure, values in found.items() if values)


def _of_oct(m: MeasurementFields, values: Mapping[str, float]) -> dict[Measure, Values | None]:
    named = {name.removesuffix("_um"): value for name, value in values.items()}

    def ring(stem: str, circle_mm: float | None = None) -> Values | None:
        # Makers' usual circles differ by no more than their devices do.
        test = (round(circle_mm, 1),) if circle_mm and not is_usual_circle(circle_mm) else ()
        sectors = _with_prefix(named, f"{stem}_")
        quadrants = _with_prefix(sectors, "quadrant_")
        return _ring(sectors, "six sectors", "clock hours", test=test) or _ring(
            sectors | quadrants, "quadrants", "global", test=test
        )

    wider = (ring(stem, circle_mm) for stem, circle_mm in _WIDER_CIRCLES_MM.items())
    rnfl = ring("rnfl", m.circle_mm) or next(filter(None, wider), None)
    return {measures.RNFL: rnfl, measures.RIM_WIDTH: ring("mrw")}


def _of_hrt(_: MeasurementFields, values: Mapping[str, float]) -> dict[Measure, Values | None]:
    def regions(stem: str) -> dict[str, float]:
        found = {region: values[stem + region] for region in "gtsni" if stem + region in values}
        adds_up = stem != "tm" and len(found) == 4
        return {WHOLE: sum(found.values())} | found if adds_up else found

    disc, cup = regions("a"), regions("abr")
    rim = {region: disc[region] - cup[region] for region in disc.keys() & cup.keys()}
    found = {measures.RIM_AREA: rim} if WHOLE in rim else {measures.CUP_AREA: cup}
    found |= {measure: regions(stem) for measure, stem in _HRT_STEMS.items()}
    found[measures.HRT_RNFL] = {WHOLE: values["rnf"]} if "rnf" in values else {}
    return {m: _ring(each, "global and quadrants", "global") for m, each in found.items()}


def _of_polarimetry(
    _: MeasurementFields, values: Mapping[str, float]
) -> dict[Measure, Values | None]:
    names = {WHOLE: "average_um", "s": "superior_um", "i": "inferior_um"}
    found = {region: values[name] for region, name in names.items() if name in values}
    return {measures.POLARIMETRY: _ring(found, "global and poles", "global")}


def _ring(values: Mapping[str, float], *names: str, test: tuple[object, ...] = ()) -> Values | None:
    """In the first of the named layouts that the values fill. It always holds the whole too."""
    name = next((name for name in names if set(RINGS[name]) <= values.keys()), None)
    if name is None:
        return None
    layout = layouts.of_ring(name)
    own = [values[column] for column in RINGS[name]]
    by_column: dict[Column, float] = dict(zip(layout.columns, own, strict=True))
    return Values(layout, {WHOLE: float(layout.shares @ own)} | by_column, test)


def _with_prefix(values: Mapping[str, float], prefix: str) -> dict[str, float]:
    return {k.removeprefix(prefix): v for k, v in values.items() if k.startswith(prefix)}
