"""Forecasts an eye's MD, its risk of severe field loss, and its structural measurements."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from app.analysis.fields.checks import HIGHEST_MD_DB
from app.analysis.forecasts import md
from app.analysis.forecasts.md import Course, Forecaster
from app.analysis.progression.rates import line
from app.analysis.progression.timeline import Timeline
from app.domain.arrays import Floats
from app.domain.history import (
    BLIND_MD_DB,
    FORECAST_YEARS,
    RISK_YEARS,
    SEVERE_MD_DB,
    Outlook,
    YearsOn,
)

_YEARS = 1, 2, 3, FORECAST_YEARS, 7, RISK_YEARS
_RATES_SD, _DRIFT_SD = 1 / 2, 1 / 8
"""The prior SDs of the rate of loss: between eyes, and within one eye over time.

Both are fractions of the rate that counts as fast loss.
"""


@dataclass(frozen=True)
class Prospects:
    """An eye's forecast of MD. `risks` holds the risk of severe loss after each of `years`."""

    as_of: date
    age_years: float | None
    visits: int
    years_used: float
    md_db: tuple[YearsOn, ...]
    years: tuple[int, ...]
    risks: tuple[float, ...]
    risk_of_5_db: float | None = None

    def until(self, horizon_age: int) -> Outlook:
        risk, years = None, min(horizon_age - (self.age_years or 0), RISK_YEARS)
        if years >= self.years[0]:
            risk = _stated(float(np.interp(years, self.years, self.risks)))
        shown = self.as_of, self.visits, self.years_used, self.md_db, horizon_age
        return Outlook(*shown, risk, round(years, 1) if risk else None, self.risk_of_5_db)


def prospects(model: Forecaster, course: Course, as_of: date) -> Prospects:
    inputs = course.inputs(np.array(_YEARS), model.usual_age, model.usual_psd_db)
    changes = model.changes(inputs)
    later = dict(zip(_YEARS, course.md_db[-1] + changes, strict=True))

    def years_on(years: int) -> YearsOn:
        ends = np.interp((0.5, 0.025, 0.975), md.SHARES, later[years])
        possible = min(BLIND_MD_DB, *course.md_db), max(HIGHEST_MD_DB, *course.md_db)
        return YearsOn(years, *ends.clip(*possible).round(1).tolist())

    risks = np.maximum.accumulate([md.chance_below(q, SEVERE_MD_DB) for q in later.values()])
    risk_of_5_db = _stated(model.risks_of_5_db(inputs, changes)[_YEARS.index(FORECAST_YEARS)])
    has_5_db_left = course.md_db[-1] - 5 > BLIND_MD_DB
    return Prospects(
        as_of, course.age_years, len(course.years), round(float(np.ptp(course.years)), 1),
        (years_on(FORECAST_YEARS), years_on(RISK_YEARS)),
        _YEARS, tuple(risks.round(4).tolist()), risk_of_5_db if has_5_db_left else None,
    )  # fmt: skip


def by_line(years: Floats, values: Floats, sd: float, fast: float) -> tuple[float, YearsOn]:
    """Forecasts a measurement, such as RNFL thickness, five years ahead by a straight line.

    Returns the present level too. The line is fitted to the last five years, and an uncertain slope
    is shrunk towards zero. Lower values must be worse.
    """
    recent = Timeline.of_one_setup(years).recent
    years, values = years[recent], values[recent]
    fitted = line(Timeline.of_one_setup(years), values, sd)
    trust = 1 / (1 + (fitted.error / (_RATES_SD * fast)) ** 2)
    rate, since = trust * fitted.per_year, years[-1] - years.mean()
    present = float(values.mean() + rate * since)
    value = min(present + rate * FORECAST_YEARS, values[-1])
    variance = fitted.scatter**2 * (1 + 1 / len(years)) + (_DRIFT_SD * fast * FORECAST_YEARS) ** 2
    margin = 1.96 * np.sqrt(variance + trust * (fitted.error * (since + FORECAST_YEARS)) ** 2)
    return present, YearsOn(FORECAST_YEARS, value, value - margin, value + margin)


def _stated(risk: float) -> float:
    """Rounds a risk and clips it to 1-99%. The training set is too small for more certainty."""
    return round(float(np.clip(risk, 0.01, 0.99)), 2)
