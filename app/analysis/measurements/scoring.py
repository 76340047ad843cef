"""Choosing a model for a measurement, and scoring it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from app.analysis.predictors.scorer import Scorer, probability
from app.domain.exam import Kind
from app.domain.inputs.measurements import MeasurementFields
from app.domain.models.table import Table
from app.domain.results import ModelInfo, Severity

ADVANCED_BELOW_DB = -6.0
_CIRCLE_MM = 3.3, 3.8
"""The usual circles. One set as 12 degrees is wider in a short-sighted eye."""


@dataclass(frozen=True, eq=False)
class MeasurementModel:
    """A model of measurements. `instruments` are the makers or devices that it was trained on.

    With none, any will do. A `severity` model separates advanced glaucoma (positive) from early.
    """

    reads: Kind
    inputs: tuple[str, ...]
    instruments: tuple[str, ...]
    scorer: Scorer
    kind: Literal["diagnosis", "severity"]

    def lacks(self, values: Mapping[str, float]) -> list[str]:
        return [name for name in self.inputs if name not in values]

    def objection(
        self, measurement: MeasurementFields, values: Mapping[str, float], validated: bool
    ) -> str | None:
        """Why it cannot score the measurement, as words that follow the model's name."""
        if missing := self.lacks(values):
            more = f" and {len(missing) - 7} more" if missing[7:] else ""
            return f"needs {', '.join(missing[:7])}{more}."
        if not is_usual_circle(measurement.circle_mm):
            return f"reads a circle of about 3.5 mm, not {measurement.circle_mm:g} mm."
        if self.instruments and measurement.instrument not in self.instruments and not validated:
            trained_on = " or ".join(name or "an unstated maker" for name in self.instruments)
            return (
                f"was trained on values from {trained_on}, and makers' values differ. State the "
                "manufacturer, or validate or train a model on this device."
            )
        return None

    def severity(self, values: Mapping[str, float], info: ModelInfo) -> Severity:
        index = float(self.scorer.headline.predictor.score(Table.of(values))[0])
        grade = "advanced" if index > 0 else "early"
        return Severity(grade, round(index, 2), probability(index), info)


def is_usual_circle(circle_mm: float | None) -> bool:
    low, high = _CIRCLE_MM
    return circle_mm is None or low <= circle_mm <= high
