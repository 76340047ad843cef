"""The trained model for series of visual fields: two progression tests and an MD forecast."""

from dataclasses import dataclass
from typing import Literal

from app.analysis.forecasts.md import Forecaster
from app.analysis.progression.readings.statistic import Statistic


@dataclass(frozen=True, eq=False)
class SeriesModel:
    """The trained models for a series of fields: two tests for progression and an MD forecast.

    One test reads whole fields, and the other only MDs. Any of the three may be missing.
    """

    of_fields: Statistic | None
    of_md: Statistic | None
    forecaster: Forecaster | None
    kind: Literal["series"] = "series"

    def completed_by(self, other: "SeriesModel") -> "SeriesModel":
        return SeriesModel(
            self.of_fields or other.of_fields,
            self.of_md or other.of_md,
            self.forecaster or other.forecaster,
        )
