"""All that is fitted to real series of fields: two tests of loss, and the forecast of MD."""

from dataclasses import dataclass
from typing import Literal

from app.analysis.forecasts.md import Forecaster
from app.analysis.progression.readings.statistic import Statistic


@dataclass(frozen=True, eq=False)
class SeriesModel:
    """A clinic's own may lack a part for which it had too few series. The shipped one has all."""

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
