import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics

from app.training.metrics import Judge

RNG = np.random.default_rng(0)
POSITIVE = RNG.random(1500) < 0.7
TRUE_LOG_ODDS = 2 * (RNG.normal(2.0 * POSITIVE) - 1)
JUDGE = Judge(POSITIVE, np.arange(1500))


def test_the_figures_are_scikit_learns_ties_included():
    log_odds = TRUE_LOG_ODDS.round()
    found, called = JUDGE.performance(log_odds), log_odds > 0
    assert found.auroc.value == pytest.approx(metrics.roc_auc_score(POSITIVE, log_odds))
    assert found.sensitivity.value == pytest.approx(metrics.recall_score(POSITIVE, called))
    assert found.specificity.value == pytest.approx(metrics.recall_score(~POSITIVE, ~called))
    assert found.accuracy.value == pytest.approx(metrics.accuracy_score(POSITIVE, called))
    squared = (expit(log_odds) - POSITIVE) ** 2
    assert found.brier == pytest.approx((squared[POSITIVE].mean() + squared[~POSITIVE].mean()) / 2)


def test_overconfidence_shows_in_the_calibration():
    honest, boastful = JUDGE.performance(TRUE_LOG_ODDS), JUDGE.performance(3 * TRUE_LOG_ODDS)
    assert honest.calibration_slope == pytest.approx(1, abs=0.1)
    assert boastful.calibration_slope == pytest.approx(1 / 3, abs=0.04)
    assert honest.calibration_error < 0.05 < boastful.calibration_error


def test_an_interval_is_the_binomial_one_and_a_second_eye_does_not_narrow_it():
    called = TRUE_LOG_ODDS > 0
    p = called[POSITIVE].mean()
    expected = 2 * 1.96 * np.sqrt(p * (1 - p) / POSITIVE.sum())
    twice = Judge(np.tile(POSITIVE, 2), np.tile(np.arange(1500), 2))
    for rates in (JUDGE.cut_off(called), twice.cut_off(np.tile(called, 2))):
        assert rates.sensitivity.high - rates.sensitivity.low == pytest.approx(expected, rel=0.1)
