"""Scanning laser polarimetry of the nerve fibre layer."""

from collections.abc import Mapping
from typing import ClassVar

from app.analysis.measurements import rings
from app.analysis.measurements.measurement import Measurement, Ranges
from app.analysis.progression.readings.layouts import GLOBAL, WHOLE
from app.analysis.progression.readings.measures import Measure
from app.analysis.progression.readings.reading import Values, sector_values

RETARDATION = Measure(
    "retardation", "average_um", "um", fast=3, large_drop=8, large_share=0.15,
    ageing=0.1, allowed_ageing=0.3, floor=30, whole_sd=1.8, sd_by_level={40: 2, 80: 3},
)  # fmt: skip


class Polarimetry(Measurement):
    RANGES: ClassVar[Ranges] = {
        **{f"{part}_um": (10, 200) for part in ("average", "superior", "inferior")},
        **dict.fromkeys(("superior_maximum_um", "inferior_maximum_um"), (10, 250)),
        "thickness_sd_um": (1, 80),
        **dict.fromkeys(("normalised_superior_area", "normalised_inferior_area"), (0, 1)),
        **dict.fromkeys(("superior_ratio", "inferior_ratio", "superior_nasal_ratio"), (0.1, 20)),
        **dict.fromkeys(("maximum_modulation", "ellipse_modulation"), (0, 30)),
        "symmetry": (0.1, 10),
        **{f"sector_{number}_um": (1, 250) for number in range(1, 65)},
    }
    MEASURES = (RETARDATION,)

    def followed(self) -> Mapping[Measure, Values | None]:
        names = {WHOLE: "average_um", "s": "superior_um", "i": "inferior_um"}
        found = {part: self.values[name] for part, name in names.items() if name in self.values}
        return {RETARDATION: sector_values(found, rings.WHOLE_AND_POLES, GLOBAL)}
