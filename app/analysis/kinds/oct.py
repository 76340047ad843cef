"""Optical coherence tomography: the nerve fibre layer, the rim, the disc and the macula."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from math import inf
from statistics import mean
from typing import Any, ClassVar, Self

from app.analysis.assessing import Assessed, Models
from app.analysis.measurements import (
    circles,
    ganglion_cells,
    layer_changes,
    rings,
    rnfl_sectors,
    thin_layers,
)
from app.analysis.measurements.circles import WIDER_CIRCLES_MM
from app.analysis.measurements.ganglion_cells import GCIPL
from app.analysis.measurements.measurement import (
    Measurement,
    Ranges,
    larger_than_whole,
    unlike_its_sectors,
)
from app.analysis.measurements.profiles import profile_findings
from app.analysis.measurements.scoring import MeasurementModel
from app.analysis.progression.readings.layouts import GLOBAL, WHOLE
from app.analysis.progression.readings.measures import RNFL, Measure
from app.analysis.progression.readings.reading import Values, sector_values
from app.domain.eye import SECTOR_DEGREES, SectorLayout
from app.domain.inputs.filing import device_key
from app.domain.inputs.measurements import MD
from app.domain.results import (
    SWOLLEN,
    THICKENED,
    Action,
    Assessment,
    Category,
    Doubt,
    Finding,
    Quality,
    Verdict,
)

RIM_WIDTH = Measure(
    "mrw", "mrw_g_um", "um", fast=15, large_drop=20, large_share=0.12,
    ageing=1.34, allowed_ageing=2, floor=100, whole_sd=4, sd_by_level={100: 7, 400: 9},
)  # fmt: skip

_NEAR_4_1_MM = 3.9, 4.3
_SWOLLEN_UM, _ABOVE_THE_FLOOR_UM = 150.0, 8
_THICK_UM, _RECENT_DAYS = 135, 550
_LAYERS = {
    RNFL: ("nerve fibre layer", 125),
    RIM_WIDTH: ("rim", 520),
    GCIPL: ("ganglion cell layer", inf),
}
"""Each OCT layer's name, and the mean thickness in um that about 98% of healthy eyes stay under.

Thickening past this limit suggests a swollen disc. The ganglion cell layer has no such limit.
"""
_THIN_RING_UM = {"rnfl": 70, "rnfl41": 62, "rnfl47": 55, "mrw": 200}
_NOT_SCORED = {
    "gcipl_": "The ganglion cell layer is followed over time and checked for gross thinning. It is "
    "not compared with healthy eyes.",
    "macula_": "Total macular thickness is stored, but is not scored or followed over time.",
}
_OCTANTS = (
    "The percentiles are approximate. This scan's sectors are 45 and 90 degrees wide, but the "
    "norms are for sectors 40 and 110 degrees wide."
)


def _ring(stem: str, whole: tuple[float, float], sector: tuple[float, float]) -> Ranges:
    return {f"{stem}_g_um": whole} | {f"{stem}_{name}_um": sector for name in SECTOR_DEGREES}


class Oct(Measurement):
    RANGES: ClassVar[Ranges] = {
        **_ring("rnfl", (20, 250), (5, 350)),
        **_ring("rnfl41", (10, 300), (0, 700)),
        **_ring("rnfl47", (10, 300), (0, 700)),
        **_ring("mrw", (25, 800), (5, 1000)),
        "bmo_area_mm2": (0.4, 8),
        **{f"rnfl_quadrant_{quadrant}_um": (5, 350) for quadrant in "tsni"},
        **{f"rnfl_clock_{hour}_um": (2, 400) for hour in range(1, 13)},
        "disc_area_mm2": (0.4, 8),
        **dict.fromkeys(("cup_area_mm2", "rim_area_mm2", "topographic_cup_area_mm2"), (0, 8)),
        **{f"{way}_cup_disc_ratio": (0, 1) for way in ("area", "horizontal", "vertical")},
        "cup_volume_mm3": (0, 5),
        "vertical_integrated_rim_area_mm3": (0, 5),
        "horizontal_integrated_rim_width_mm2": (0, 5),
        **{f"macula_{ring}_{side}_um": (80, 700) for ring in ("inner", "outer") for side in "tsni"},
        **dict.fromkeys(("macula_centre_um", "macula_mean_um"), (80, 700)),
        "macula_volume_mm3": (2, 20),
        **{f"gcipl_{sector}_um": (15, 180) for sector in (WHOLE, *ganglion_cells.SPANS)},
    }
    MEASURES = RNFL, RIM_WIDTH, GCIPL

    @classmethod
    def parts_seen(cls, stored: Mapping[str, Any]) -> frozenset[str]:
        return _layers(stored.get("values", ())) or super().parts_seen(stored)

    def ignored_by(self, model: MeasurementModel) -> str | None:
        if "rnfl" not in _layers(self.values) - _layers(model.inputs):
            return None
        return "The rim is normal, but the RNFL is not scored. Send all six RNFL sector values."

    def assess(self, models: Models) -> Assessed:
        assessed = super().assess(models)
        if not self.quality.usable:
            return assessed
        found = assessed.assessment
        notes = [why for stem, why in _NOT_SCORED.items() if _with_prefix(self.values, stem)]
        notes += [_OCTANTS] * bool(self.has_octants and found.percentiles)
        # With only the macula's values, it does not help to name a model's missing inputs.
        is_macular = all(name.startswith((*_NOT_SCORED, MD)) for name in self.values)
        own = () if is_macular and found.category is Category.CANNOT_ASSESS else found.reasons
        return replace(assessed, assessment=replace(found, reasons=(*own, *notes)))

    def with_fixed_limits(self, found: Assessment) -> Assessment:
        """Makes the model's result worse if a layer is grossly thin, or the OCT itself says so."""
        theirs = self.device_category and Category(self.device_category)
        if found.category is Category.OUTSIDE_NORMAL_LIMITS:
            return found
        if thin := self._gross_thinning():
            return Assessment.by_rule(Category.OUTSIDE_NORMAL_LIMITS, thin)
        is_unjudged = found.category is Category.CANNOT_ASSESS
        if theirs and (is_unjudged or theirs is Category.OUTSIDE_NORMAL_LIMITS):
            return Assessment.by_rule(theirs, "This is the OCT device's own classification.")
        return found

    def _gross_thinning(self) -> str | None:
        floor_um = RNFL.floor_by_maker.get(self.instrument, 0)
        limit_um = max(thin_layers.THIN_AVERAGE_UM, floor_um + _ABOVE_THE_FLOOR_UM)
        for stem, circle_mm in {"rnfl": self.circle_mm or 0, **WIDER_CIRCLES_MM}.items():
            is_usual = circle_mm <= 3.8 or (stem == "rnfl" and circles.is_standard(self))
            scale = 1 if is_usual else 3.5 / circle_mm
            ring = _with_prefix(self.standard_values, f"{stem}_")
            if thin := thin_layers.thin_rnfl(ring, scale, limit_um):
                return thin
        values, limits = self.standard_values, ganglion_cells.thin_limits(self.instrument)
        thin = thin_layers.thin_rim(values.get("mrw_g_um"))
        return thin or thin_layers.thin_ganglion_cells(values, limits)

    def needs_orientation(self) -> bool:
        return any(name.startswith("rnfl_clock") for name in self.values)

    @cached_property
    def standard_values(self) -> dict[str, float]:
        """The OCT's values, with missing means filled in and clock hours in right-eye layout."""
        values = mirrored(self.values) if self.is_mirrored else self.values
        return self._means(values) | values

    def checked(self) -> Quality:
        traced = Quality.of(profile_findings(self.rnfl_profile_um) if self.rnfl_profile_um else [])
        # A failed tracing explains any implausible value.
        rest = super().checked().findings if traced.usable else self.test_faults()
        return Quality.of([*traced.findings, *rest])

    def plausible(self) -> Ranges:
        """The plausible range of each OCT value.

        A sector of 0 um usually means no data, so it is accepted only if the whole layer is thin.
        """
        ranges = dict(self.ranges())
        for stem, um in _THIN_RING_UM.items():
            ring = [name for name in self.standard_values if name.startswith(f"{stem}_")]
            if ring and 5 <= mean(self.standard_values[name] for name in ring) < um:
                ranges |= {name: (0, ranges[name][1]) for name in ring}
        return ranges

    def contradictions(self) -> Iterator[Finding]:
        values = self.standard_values
        yield from unlike_its_sectors(values, self._means(values), slack=3)
        parts = dict.fromkeys(("cup_area_mm2", "rim_area_mm2"), "disc_area_mm2")
        yield from larger_than_whole(values, parts)
        # A model would call a swollen disc the healthiest of eyes.
        if (um := values.get("rnfl_g_um", 0)) > _SWOLLEN_UM:
            text = (
                f"The nerve fibre layer averages {um:g} um, over {_SWOLLEN_UM:g} um. The disc may "
                "be swollen, or the device may have traced the layer wrongly."
            )
            action = Action.CLINICIAN_REVIEW
            yield Finding("thick_rnfl", action, Verdict.UNUSABLE, text, um, _SWOLLEN_UM)

    @classmethod
    def made_comparable(cls, exams: Sequence[Self], models: Models) -> Sequence[Self]:
        low, high = _NEAR_4_1_MM
        if any(circles.is_standard(e) and low <= (e.circle_mm or 0) <= high for e in exams):
            exams = [each._with_4_1_mm_as_standard() for each in exams]
        return rnfl_sectors.in_one_layout(exams)

    def _with_4_1_mm_as_standard(self) -> Self:
        """Treats a scan's only RNFL circle as the standard one, even if it is 4.1 mm wide.

        The standard circle spans 12 degrees, which can be that wide in a myopic eye.
        """
        stems = {name.split("_")[0] for name in self.values if name.startswith("rnfl")}
        if stems != {"rnfl41"} and self.circle_mm != WIDER_CIRCLES_MM["rnfl41"]:
            return self
        values = circles.renamed(self.values, "rnfl", "rnfl41")
        return self.but(values=values, circle_deg=circles.STANDARD_DEGREES)

    @cached_property
    def has_octants(self) -> bool:
        return rnfl_sectors.layout_of(self) == "octants"

    def followed(self) -> Mapping[Measure, Values | None]:
        wider = (self._round_the_disc(*each) for each in WIDER_CIRCLES_MM.items())
        # Makers' standard circles differ by no more than their devices do.
        size = None if circles.is_standard(self) else self.circle_mm or self.circle_deg
        rnfl = self._round_the_disc("rnfl", size) or next(filter(None, wider), None)
        macula = _with_prefix(self.standard_values, "gcipl_")
        return {
            RNFL: rnfl,
            RIM_WIDTH: self._round_the_disc("mrw", None),
            GCIPL: sector_values(macula, ganglion_cells.LAYOUT, GLOBAL),
        }

    def doubt(self, earlier: Sequence[Self], models: Models) -> Doubt | None:
        """Looks for swelling, or else failed segmentation, by comparing with earlier OCTs."""
        measures = (each for each, values in self.followed().items() if values)
        found = [doubt for each in measures for doubt in self._doubts(each, earlier) if doubt]
        return min(found, key=lambda d: (d.code != SWOLLEN, d.code != THICKENED), default=None)

    def _doubts(self, measure: Measure, earlier: Sequence[Self]) -> Iterator[Doubt | None]:
        *before, (_, now) = [(e, v) for e in (*earlier, self) if (v := e.followed()[measure])]
        before = [(exam, values) for exam, values in before if values.test == now.test]
        own = [(exam, values) for exam, values in before if exam._setup == self._setup]
        layer, normal_um = _LAYERS[measure]
        for scans, is_own in ((own, True), (before, False))[: 1 + (before != own)]:
            series = [*(values for _, values in scans), now]
            yield layer_changes.swelling(
                layer, series, above_normal_um=normal_um, on_one_device=is_own
            )
        if measure is RNFL:
            if (um := now.by_column[WHOLE]) >= _THICK_UM:
                yield Doubt(THICKENED, f"The {layer} averages {um:.0f} um, which is above normal.")
            last, values = before[-1] if before else (self, None)
            days = (self.acquired_at.date() - last.acquired_at.date()).days
            yield layer_changes.failed_tracing(now, values, is_recent=days <= _RECENT_DAYS)

    @property
    def _setup(self) -> tuple[str, str]:
        return self.instrument, device_key(self.device)

    def _round_the_disc(self, stem: str, size: float | None) -> Values | None:
        test = (round(size, 1),) if size else ()
        sectors = _with_prefix(self.standard_values, f"{stem}_")
        quadrants = _with_prefix(sectors, "quadrant_")
        six = rings.OCTANTS if stem == "rnfl" and self.has_octants else rings.SIX_SECTORS
        return sector_values(sectors, six, rings.CLOCK_HOURS, test=test) or sector_values(
            sectors | quadrants, rings.QUADRANTS, GLOBAL, test=test
        )

    def _means(self, values: Mapping[str, float]) -> dict[str, float]:
        """The mean thickness of each OCT layer for which all six sectors were sent."""
        found = {}
        for ring in ("rnfl", *WIDER_CIRCLES_MM, "mrw"):
            if values.keys() >= set(names := [f"{ring}_{each}_um" for each in SECTOR_DEGREES]):
                is_octants = ring == "rnfl" and self.has_octants
                layout: SectorLayout = "octants" if is_octants else "garway_heath"
                um = rnfl_sectors.mean_of([values[name] for name in names], layout)
                found[f"{ring}_g_um"] = round(um, 2)
        if macula := sector_values(_with_prefix(values, "gcipl_"), ganglion_cells.LAYOUT):
            found["gcipl_g_um"] = round(macula.by_column[WHOLE], 2)
        return found


def mirrored(values: dict[str, float]) -> dict[str, float]:
    """Mirrors an OCT's clock-hour values between right-eye and left-eye layout."""
    hours = {f"rnfl_clock_{h}_um": f"rnfl_clock_{(12 - h) or 12}_um" for h in range(1, 13)}
    return {hours.get(name, name): value for name, value in values.items()}


def _layers(names: Iterable[str]) -> frozenset[str]:
    return frozenset(each.name for name in names for each in _LAYERS if name.startswith(each.name))


def _with_prefix(values: Mapping[str, float], prefix: str) -> dict[str, float]:
    own = (name for name in values if name.startswith(prefix))
    return {name.removeprefix(prefix).removesuffix("_um"): values[name] for name in own}
