"""A field's MD in five and ten years, and the risk of severe loss within a lifetime."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from app.analysis.progression.forecast import Filters
from app.domain.history import SEVERE_MD_DB, Outlook, YearsOn

_YEARS_ON = 5, 10
_RISK_YEARS = 0, 1, 2, 3, 5, 7, 10, 13, 16, 20, 25, 30, 35, 40, 50, 60, 80, 100


@dataclass(frozen=True)
class Prospects:
    """An outlook for any horizon. `risks` are of severe loss within each of `years`."""

    as_of: date
    age_years: float
    visits: int
    years_used: float
    md_db: tuple[YearsOn, ...]
    years: tuple[int, ...]
    risks: tuple[float, ...]

    def until(self, horizon_age: int) -> Outlook:
        risk = None
        if (years_left := horizon_age - self.age_years) > 0:
            # A model of a few dozen fields cannot be surer than this.
            risk = round(float(np.interp(years_left, self.years, self.risks).clip(0.01, 0.99)), 2)
        return Outlook(self.as_of, self.visits, self.years_used, self.md_db, horizon_age, risk)


def prospects(filters: Filters, as_of: date, age_years: float, blind_db: float) -> Prospects:
    def years_on(years: int) -> YearsOn:
        ahead = filters.forecast(years)
        ends = (round(max(db, blind_db), 1) for db in (ahead.value, ahead.low, ahead.high))
        return YearsOn(years, *ends)

    risks = np.maximum.accumulate([filters.chance_below(SEVERE_MD_DB, y) for y in _RISK_YEARS])
    return Prospects(
        as_of=as_of,
        age_years=round(age_years, 1),
        visits=len(filters.years),
        years_used=round(float(np.ptp(filters.years)), 1),
        md_db=tuple(map(years_on, _YEARS_ON)),
        years=_RISK_YEARS,
        risks=tuple(risks.round(4).tolist()),
    )
