"""Training the MD forecast, which predicts an eye's later MDs from three or more visits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import GammaRegressor, LogisticRegression

from app.analysis.forecasts import md
from app.analysis.forecasts.md import SHARES, STAGES_DB, Course, Forecaster
from app.analysis.progression.readings.runs import Run
from app.analysis.progression.readings.summaries import Summaries
from app.domain.arrays import Bools, Floats
from app.domain.models.table import Table
from app.training.learners import boosting
from app.training.series.statistics import FOLDS, folds_of

COVERAGE = "in the 95% interval"
_SOONEST_YEARS, _LATEST_YEARS, _LATE_YEARS = 0.4, 12, 2.5
_HORIZONS = {"5 years": (4, 6), "10 years": (8.5, 11.5)}
_MOST_STARTS = 12


@dataclass(frozen=True, eq=False)
class FollowUp:
    """A training example for the forecast: an eye's MDs up to one visit, and what happened next.

    For each later visit, `ahead` holds the years elapsed and `changes` holds the change in MD.
    """

    patient_id: str
    course: Course
    ahead: Floats
    changes: Floats
    weight: float


def follow_ups(runs: Sequence[Run]) -> list[FollowUp]:
    """Makes the MD forecast's training examples, by cutting each eye's series at several visits.

    Examples from eyes with long follow-up weigh less, so that no eye dominates.
    """
    found = []
    for run in runs:
        years, md_db, own = run.timeline.years, Summaries(run).on_latest_setup(), []
        for last in range(2, len(years) - 1)[:: len(years) // _MOST_STARTS + 1]:
            ahead = years - years[last]
            later = (ahead >= _SOONEST_YEARS) & (ahead <= _LATEST_YEARS)
            so_far = run.keeping([i <= run.visits[last][-1] for i in range(len(run.readings))])
            if later.any() and -ahead[0] >= 0.99:
                own.append((Summaries(so_far).course(), ahead[later], md_db[later] - md_db[last]))
        pairs = sum(len(ahead) for _, ahead, _ in own)
        found += [
            FollowUp(run.readings[0].measurement.patient_id, *each, pairs**-0.5) for each in own
        ]
    return found


def patients_followed(every: Sequence[FollowUp]) -> int:
    return len({each.patient_id for each in every if each.ahead.max() >= _HORIZONS["5 years"][0]})


def fit(every: Sequence[FollowUp], seed: int) -> tuple[Forecaster, dict[str, dict[str, float]]]:
    """Trains the forecast of MD, and returns it with its cross-validated accuracy."""
    usual_age = float(np.median([e.course.age_years for e in every if e.course.age_years] or 65))
    usual_psd = _usual_psd([each.course for each in every])
    inputs = Table.stacked([each.course.inputs(each.ahead, usual_age, usual_psd) for each in every])
    changes, sizes = np.concatenate([e.changes for e in every]), [len(e.ahead) for e in every]
    weights = np.repeat([each.weight for each in every], sizes)
    folds = np.repeat(folds_of(each.patient_id for each in every), sizes)
    medians = np.zeros(len(changes))
    # No row is in fold number FOLDS, so the last model is trained on all of them.
    trained = [folds != fold for fold in range(FOLDS + 1)]
    forests = [
        boosting.median(inputs.rows(own), changes[own], weights[own], seed) for own in trained
    ]
    for trees, own in zip(forests, trained[:FOLDS], strict=False):
        medians[~own] = md.median_change(trees, inputs.rows(~own))
    forecasters = []
    for trees, own in zip(forests, trained, strict=True):
        spreads = _spreads(inputs.rows(own), medians[own], changes[own], weights[own])
        forecasters.append(Forecaster(trees, *spreads, usual_age, usual_psd))
    *by_fold, final = forecasters
    return final, evaluate(every, by_fold)


def evaluate(
    every: Sequence[FollowUp], by_fold: Sequence[Forecaster]
) -> dict[str, dict[str, float]]:
    """Measures the MD forecast's error, interval coverage and calibration at 5 and 10 years."""
    rows = []
    for each in every:
        model = by_fold[folds_of([each.patient_id])[0]]
        inputs = each.course.inputs(each.ahead, model.usual_age, model.usual_psd_db)
        risks = model.risks_of_5_db(inputs, quantiles := model.changes(inputs))
        for ahead, change, own, risk in zip(
            each.ahead, each.changes, quantiles, risks, strict=True
        ):
            low, middle, high = np.interp((0.025, 0.5, 0.975), SHARES, own)
            misses = abs(change - middle), abs(change), low <= change <= high
            rows.append((ahead, *misses, risk, change <= -5))
    table, figures = np.array(rows), {}
    names = "error in dB", "last value's error", COVERAGE, "stated risk of 5 dB", "lost 5 dB"
    for horizon, (first, last) in _HORIZONS.items():
        if len(own := table[(table[:, 0] >= first) & (table[:, 0] <= last), 1:]):
            means = dict(zip(names, own.mean(axis=0).tolist(), strict=True))
            figures[horizon] = {"later fields": float(len(own)), **means}
    return figures


def _spreads(
    inputs: Table, medians: Floats, changes: Floats, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """Fits the uncertainty of the MD forecast, and the risk of a 5 dB fall in MD."""
    misses = changes - medians
    terms = md.spread_terms(inputs)
    spread = GammaRegressor(alpha=1e-3, fit_intercept=False, solver="newton-cholesky")
    spread.fit(terms, abs(misses) + 0.05, weights)
    ahead = inputs.columns(["years ahead"])[:, 0]
    errors, stages = misses / spread.predict(terms), md.stage_shares(inputs)
    late = ahead >= _LATE_YEARS
    by_stage = (stages.T + 0.001) * weights * late
    quantiles = [np.quantile(errors, SHARES, weights=w, method="inverted_cdf") for w in by_stage]
    risks = _risk_weights(inputs.rows(late), changes[late] <= -5, weights[late])
    return spread.coef_, np.array(quantiles), risks


def _risk_weights(inputs: Table, lost: Bools, weights: Floats) -> Floats:
    """Fits the risk that MD falls by 5 dB. Such falls are rare, so regularisation is strong."""
    terms = md.risk_terms(inputs)
    # One added row of each class lets the fit work even if no eye lost 5 dB.
    terms = np.vstack([terms, *[terms.mean(axis=0)] * 2])
    fitted = LogisticRegression(C=0.05).fit(terms, np.r_[lost, True, False], np.r_[weights, 1, 1])
    # The shares of the stages add up to 1, so they can hold the intercept.
    is_a_stage = np.arange(terms.shape[1]) < len(STAGES_DB)
    return np.asarray(fitted.coef_[0] + fitted.intercept_ * is_a_stage)


def _usual_psd(courses: Sequence[Course]) -> Floats:
    known = np.array([(c.level, c.psd_db) for c in courses if c.psd_db] or [(0, 2)])
    nearest = np.argsort(abs(known[:, :1] - STAGES_DB), axis=0)[:50]
    return np.asarray(np.median(known[nearest, 1], axis=0))
