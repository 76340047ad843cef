"""The stereometric parameters that a Heidelberg Retina Tomograph prints."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import ClassVar

from app.analysis.assessing import Assessed, Models
from app.analysis.measurements import rings
from app.analysis.measurements.measurement import (
    Measurement,
    Ranges,
    larger_than_whole,
    unlike_its_sectors,
)
from app.analysis.progression.readings.layouts import GLOBAL, WHOLE
from app.analysis.progression.readings.measures import Measure
from app.analysis.progression.readings.reading import Values, sector_values
from app.analysis.topography.rim import DISC_AREA, REGIONS, with_age
from app.domain.results import Action, Finding, Verdict

# The HRT gives several views of one rim, so each needs more evidence than a measure alone would.
RIM_AREA = Measure(
    "rim_area", "rim_area_mm2", "mm2", fast=0.12, large_drop=0.08, large_share=0.18,
    allowed_ageing=0.005, floor=0.3, whole_sd=0.06,
    sd_by_level={0.1: 0.02, 0.4: 0.03, 1.2: 0.06, 2: 0.08},
)  # fmt: skip
CUP_AREA = Measure(
    "cup_area", "cup_area_mm2", "mm2", fast=0.12, large_drop=0.3, allowed_ageing=0.005,
    sign=-1, whole_sd=0.06, sd_by_level=RIM_AREA.sd_by_level,
)  # fmt: skip
RIM_VOLUME = Measure(
    "rim_volume", "rim_volume_mm3", "mm3", fast=0.04, large_drop=0.045, large_share=0.28,
    allowed_ageing=0.002, floor=0.05, needed=12, whole_sd=0.03,
    sd_by_level={0.01: 0.005, 0.1: 0.014, 0.3: 0.03, 0.8: 0.06},
)  # fmt: skip
CUP_VOLUME = Measure(
    "cup_volume", "cup_volume_mm3", "mm3", fast=0.04, large_drop=0.12, large_share=0.3,
    allowed_ageing=0.002, needed=12, sign=-1, whole_sd=0.03,
    sd_by_level={0.01: 0.005, 0.1: 0.015, 0.5: 0.04, 1.5: 0.09},
)  # fmt: skip
CUP_SHAPE = Measure(
    "cup_shape", "cup_shape", "", fast=0.03, large_drop=0.13, allowed_ageing=0.002,
    needed=12, sign=-1, whole_sd=0.025, sd_by_level={-0.3: 0.04, 0.1: 0.04},
)  # fmt: skip
CONTOUR_RNFL = Measure(
    "contour_rnfl", "contour_rnfl_mm", "mm", fast=0.025, large_drop=0.12, allowed_ageing=0.001,
    floor=0.05, needed=12, whole_sd=0.025, sd_by_level={0.1: 0.025, 0.3: 0.025},
)  # fmt: skip


def _regions(stem: str, whole: tuple[float, float], part: tuple[float, float]) -> Ranges:
    return {f"{stem}g": whole} | {stem + region: part for region in "tsni"}


class HrtParameters(Measurement):
    RANGES: ClassVar[Ranges] = {
        **_regions("a", (0.5, 8), (0.05, 3)),
        **_regions("ea", (0, 8), (0, 3)),
        **_regions("abr", (0, 8), (0, 3)),
        **_regions("mhc", (-1, 1), (-1, 1)),
        **_regions("phc", (-1, 1), (-1, 1)),
        **_regions("vbs", (0, 6), (0, 3)),
        **_regions("vas", (0, 3), (0, 2)),
        **_regions("vbr", (0, 6), (0, 3)),
        **_regions("var", (0, 3), (0, 2)),
        **_regions("md", (0, 2.5), (-0.5, 2.5)),
        **_regions("tm", (-1, 1), (-1, 1)),
        **{"hic": (-1, 2), "hvc": (0.02, 2), "mr": (0.4, 1.6), "rnf": (-0.5, 1)},
        **{"mdic": (-0.5, 1.5), "emd": (0, 1.5), "mv": (0, 0.3)},
    }
    MEASURES = RIM_AREA, CUP_AREA, RIM_VOLUME, CUP_VOLUME, CUP_SHAPE, CONTOUR_RNFL
    MAKERS_DIFFER = False

    def training_values(self) -> dict[str, float]:
        """The HRT's values. Disc area and rim area are repeated under Papilla's own names."""
        if not {"ag", "abrg"} <= (values := self.values).keys():
            return values
        return {**values, DISC_AREA: values["ag"], REGIONS["g"]: values["ag"] - values["abrg"]}

    def contradictions(self) -> Iterator[Finding]:
        if len(areas := self._by_region("a")) == 5:
            yield from unlike_its_sectors(self.values, {"ag": sum(areas[r] for r in "tsni")})
        yield from larger_than_whole(self.values, {f"abr{r}": f"a{r}" for r in "gtsni"})

    def test_faults(self) -> Iterator[Finding]:
        yield from super().test_faults()
        if (variability := self.values.get("mv", 0)) > 0.05:
            text = f"The HRT's images differ by {variability:g} mm, over the limit of 0.05 mm."
            yield Finding("noisy", Action.RETAKE, Verdict.SUSPECT, text, variability, 0.05)

    def followed(self) -> Mapping[Measure, Values | None]:
        disc, cup = self._by_region("a"), self._by_region("abr")
        rim = {region: disc[region] - cup[region] for region in disc.keys() & cup.keys()}
        found = {RIM_AREA: rim} if WHOLE in rim else {CUP_AREA: cup}
        for measure, stem in {RIM_VOLUME: "var", CUP_VOLUME: "vbr", CUP_SHAPE: "tm"}.items():
            found[measure] = self._by_region(stem)
        found[CONTOUR_RNFL] = {WHOLE: self.values["rnf"]} if "rnf" in self.values else {}
        return {
            m: sector_values(each, rings.WHOLE_AND_QUADRANTS, GLOBAL) for m, each in found.items()
        }

    def model_versions(self, models: Models) -> list[str]:
        return [*super().model_versions(models), *(rim.version for rim in models.of_kind("rim"))]

    def assess(self, models: Models) -> Assessed:
        if not (found := super().assess(models)).quality.usable:
            return found
        rim = models.compare_rim(with_age(self.training_values(), self.age_years))
        return replace(found, details={"rim": rim})

    def _by_region(self, stem: str) -> dict[str, float]:
        """One HRT parameter's values, for each quadrant and for the whole disc.

        A missing whole-disc value is the quadrants' sum, except for cup shape, which does not add
        up.
        """
        found = {r: self.values[stem + r] for r in "gtsni" if stem + r in self.values}
        adds_up = stem != "tm" and len(found) == 4
        return {WHOLE: sum(found.values())} | found if adds_up else found
