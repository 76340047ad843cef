"""Pressure in the eye, and the thickness of its cornea."""

from collections.abc import Mapping
from typing import Any, ClassVar

from app.analysis.assessing import Assessed, Models
from app.analysis.measurements.measurement import Measurement, Ranges
from app.domain.inputs.measurements import CCT, IOP
from app.domain.results import Assessment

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

    def model_versions(self, models: Models) -> list[str]:
        return ["none"]

    def assess(self, models: Models) -> Assessed:
        quality = self.quality()
        assessment = Assessment.refused(quality.refusals or (_NOT_A_DIAGNOSIS,), None)
        features = {"values": self.values} if quality.usable else None
        return Assessed(quality, assessment, features=features)
