"""The statistics of progression, against independent answers."""

from itertools import permutations

import numpy as np
import pytest
from scipy import integrate, stats

from app.analysis.progression.conclusion import status_of
from app.analysis.progression.evidence import LossTest, bayes_factors, scattered_loss
from app.analysis.progression.rates import line
from app.analysis.progression.timeline import SIMILAR, UNRELATED, Timeline

YEARS = np.array([0, 0.4, 1.1, 1.5, 2.6, 3.0])
SETUPS = np.array([0, 0, 0, 1, 1, 1])
VALUES = np.array([30.2, 29.1, 29.4, 31.0, 29.9, 28.6])


@pytest.mark.parametrize("t", [-1.5, 0.0, 2.0, 4.0])
def test_the_bayes_factor_is_the_integral_over_sizes_of_loss(t):
    """A half-normal size with an SD of three noises, and Student's noncentral density."""
    freedom = 40

    def weighted(size):
        return stats.nct.pdf(t, freedom, size) * stats.halfnorm.pdf(size, scale=3)

    exact = integrate.quad(weighted, 0, 12)[0] / stats.t.pdf(t, freedom)
    cosine = t / np.sqrt(freedom + t * t)
    assert bayes_factors(np.array(cosine), freedom + 1) == pytest.approx(exact, rel=0.06)


def test_a_rate_across_unrelated_devices_is_that_of_a_regression_with_an_offset():
    design = np.column_stack([YEARS, SETUPS, np.ones(6)])
    (slope, *_), (squares,), *_ = np.linalg.lstsq(design, VALUES)
    error = np.sqrt(squares / 3 * np.linalg.inv(design.T @ design)[0, 0])
    found = line(Timeline(YEARS, SETUPS, UNRELATED), VALUES)
    assert (found.per_year, found.error, found.freedom) == pytest.approx(
        (slope, error, 3), rel=1e-4
    )


def test_a_rate_across_similar_devices_is_that_of_generalised_least_squares():
    inverse = np.linalg.inv(np.eye(6) + SIMILAR**2 * (SETUPS[:, None] == SETUPS))
    design = np.column_stack([YEARS, np.ones(6)])
    slope = np.linalg.solve(design.T @ inverse @ design, design.T @ inverse @ VALUES)[0]
    assert line(Timeline(YEARS, SETUPS, SIMILAR), VALUES).per_year == pytest.approx(slope)


@pytest.mark.parametrize(("setups", "switches"), [("0011", [2]), ("0101", [1]), ("01122", [1, 3])])
def test_a_switch_is_a_devices_first_use(setups, switches):
    timeline = Timeline(np.arange(len(setups), dtype=float), np.array(list(map(int, setups))))
    assert timeline.switches == switches


def test_scattered_loss_is_a_standard_score_among_all_orders():
    changes, trend = np.random.default_rng(0).normal(size=(4, 9)), YEARS[:4] - YEARS[:4].mean()
    scores = [
        scattered_loss(changes[list(order)], trend, 0.3, np.ones((9, 1)))[0]
        for order in permutations(range(4))
    ]
    assert (np.mean(scores), np.std(scores)) == pytest.approx((0, 1), abs=1e-9)


@pytest.mark.parametrize(
    ("latest_first", "status"),
    [
        ([0.2, 0.001, 0.001], None),
        ([1e-9], "possible"),
        ([1e-9, 0.3], "possible"),
        ([0.03, 0.03, 0.03], "possible"),
        ([0.001, 0.04], "likely"),
        ([0.02, 0.001, 0.04], "likely"),
    ],
)
def test_a_loss_is_likely_once_the_next_visit_confirms_it(latest_first, status):
    assert status_of(LossTest(p, 0, np.zeros(6)) for p in latest_first) == status
