"""Forecasts a visual field's MD, by a model fitted to the follow-up of real eyes under care."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from app.analysis.predictors.trees import Trees
from app.domain.arrays import Floats, shares_between
from app.domain.models.table import Table

NAMES = (
    "level", "level less last", "one before less last", "median less last", "line less last",
    "best less last", "worst less last", "rate", "sure rate", "scatter", "visits", "years",
    "age", "psd", "years ahead",
)  # fmt: skip
STAGES_DB = np.array([-25, -16, -9, -4, 0.0])
SHARES = np.linspace(0.0025, 0.9975, 200)
_RECENT_YEARS, _SURE_T, _USUAL_LOSS_DB, _GOES_ON = 1.5, 10, 0.3, 0.5


@dataclass(frozen=True, eq=False)
class Course:
    """An eye's MD at each visit, and its age and PSD at the last, if they are known."""

    years: Floats
    md_db: Floats
    age_years: float | None = None
    psd_db: float | None = None

    @property
    def level(self) -> float:
        """The eye's present MD, estimated as a mean in which the latest visits count most."""
        weights = np.exp((self.years - self.years[-1]) / _RECENT_YEARS)
        return float(weights @ self.md_db / weights.sum())

    def inputs(self, ahead_years: Floats, usual_age: float, usual_psd_db: Floats) -> Table:
        """The MD forecast's inputs, a row for each year ahead. Unknown age and PSD get defaults."""
        db, times, level = self.md_db, self.years - self.years.mean(), self.level
        slope, spread = times @ db / (times @ times), times @ times
        scatter = np.sqrt((((db - db.mean() - slope * times) ** 2).sum() + 0.5) / (len(db) - 1))
        sure = min(slope, 0) * slope**2 / (slope**2 + _SURE_T**2 * scatter**2 / spread)
        ends = level, db[-2], np.median(db[-3:]), db.mean() + slope * times[-1], db.max(), db.min()
        row = (
            level, *(np.array(ends) - db[-1]), slope * spread / (spread + 3), sure, scatter,
            len(db), np.ptp(times), self.age_years or usual_age,
            self.psd_db or np.interp(level, STAGES_DB, usual_psd_db),
        )  # fmt: skip
        return Table(NAMES, np.c_[np.tile(row, (len(ahead_years), 1)), ahead_years])


@dataclass(frozen=True, eq=False)
class Forecaster:
    """A trained model that forecasts how far an eye's MD will change after the last visit.

    Decision trees predict the median change. A log-linear regression predicts how widely real
    changes scatter around that median, and `errors` holds the quantiles of that scatter at each
    stage of disease. A logistic regression predicts the risk of losing 5 dB.
    """

    median: Trees
    spread_weights: Floats
    errors: Floats
    risk_weights: Floats
    usual_age: float
    usual_psd_db: Floats

    def changes(self, inputs: Table) -> Floats:
        """Forecasts the change in MD that a test would measure, as quantiles for each input row."""
        terms, errors = spread_terms(inputs), stage_shares(inputs) @ self.errors
        median = median_change(self.median, inputs)[:, None]
        spread, usual = (np.exp(terms[:, :n] @ self.spread_weights[:n, None]) for n in (None, -1))
        # A loss that is carried on may stop, but is no likelier to turn into a gain.
        best = median.clip(0) + usual * errors.clip(0)
        return np.asarray(np.minimum(median + spread * errors, best))

    def risks_of_5_db(self, inputs: Table, changes: Floats) -> Floats:
        """The risk that an eye's MD will have fallen by 5 dB, for each time that is forecast."""
        by_spread = (changes <= -5).mean(axis=1) * (continued_loss(inputs) < -1)
        return np.asarray(np.maximum(expit(risk_terms(inputs) @ self.risk_weights), by_spread))


def chance_below(quantiles: Floats, limit: float) -> float:
    return float(np.interp(limit, quantiles, SHARES))


def continued_loss(inputs: Table) -> Floats:
    """The further change in MD expected if an eye keeps worsening at about half its past rate.

    The factor of one half is assumed. Too few training eyes worsened steadily to estimate it.
    """
    sure, ahead = inputs.columns(["sure rate", "years ahead"]).T
    return np.asarray(_GOES_ON * np.minimum(sure + _USUAL_LOSS_DB, 0) * ahead)


def median_change(trees: Trees, inputs: Table) -> Floats:
    """The median forecast change in MD, capped so that the eye is never forecast to improve."""
    level, carried = inputs.columns(["level less last"])[:, 0], continued_loss(inputs)
    return np.minimum(trees.score(inputs), np.where(carried < 0, carried, level.clip(0)))


def risk_terms(inputs: Table) -> Floats:
    logs = np.log(inputs.columns(["years ahead", "scatter"]).clip(0.3, 20))
    age, odd = inputs.columns(["age", "level less last"]).T
    old = np.clip(age - 60, 0, 30) / 10
    return np.column_stack([stage_shares(inputs), logs, old, odd.clip(-3, 3) / 3])


def spread_terms(inputs: Table) -> Floats:
    """The inputs of the regression that predicts the width of an MD forecast's interval."""
    psd, odd = inputs.columns(["psd", "level less last"]).T
    more = psd / 10, np.log1p(abs(odd)), np.log1p(-continued_loss(inputs))
    return np.column_stack([risk_terms(inputs), *more])


def stage_shares(inputs: Table) -> Floats:
    """Splits each eye between the two stages of disease nearest its MD, for interpolation."""
    return shares_between(inputs.columns(["level"])[:, 0], STAGES_DB).T
