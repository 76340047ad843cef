"""Pressure in the eye, and the thickness of its cornea."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from app.analysis.assessing import Assessed, Models
from app.analysis.measurements.measurement import Measurement, Ranges
from app.domain.inputs.measurements import CCT, IOP
from app.domain.results import Assessment, Quality, Verdict

_NOT_A_DIAGNOSIS = (
    "Pressure is read against the eye's target. It does not show or exclude glaucoma."
)


class Tonometry(Measurement):
    RANGES: ClassVar[Ranges] = {IOP: (1, 90), CCT: (300, 900)}
    MEASURES = ()
    HAS_METHOD = True

    @classmethod
    def parts_seen(cls, stored: Mapping[str, Any]) -> frozenset[str]:
        return frozenset()

    @property
    def sound_values(self) -> dict[str, float]:
        ranges = self.ranges()
        return {k: v for k, v in self.values.items() if ranges[k][0] <= v <= ranges[k][1]}

    def quality(self) -> Quality:
        """A mistyped thickness must not hide the pressure that came with it."""
        found, (low, high) = super().quality(), self.RANGES[IOP]
        if found.usable or not low <= self.values.get(IOP, 0) <= high:
            return found
        return Quality.of([replace(each, severity=Verdict.SUSPECT) for each in found.findings])

    def model_versions(self, models: Models) -> list[str]:
        return ["none"]

    def assess(self, models: Models) -> Assessed:
        quality = self.quality()
        assessment = Assessment.refused(quality.refusals or (_NOT_A_DIAGNOSIS,), None)
        features = {"values": self.sound_values} if quality.usable else None
        return Assessed(quality, assessment, features=features)
