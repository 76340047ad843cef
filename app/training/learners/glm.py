"""Logistic regression and additive models, fitted by Newton's method to get their likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit

from app.analysis.predictors.forms import Additive, Linear
from app.domain.arrays import Bools, Floats
from app.training.dataset import Dataset
from app.training.learners.classifiers import standardised

_KNOTS = np.linspace(-3, 3, 9)

_RIDGE = 0.01
"""A small ridge penalty, which keeps the weights finite when the classes separate perfectly."""


@dataclass(frozen=True, eq=False)
class Mode:
    """A fitted logistic regression: the weights' posterior mode and Laplace covariance.

    `curvature` is p(1 - p) for each row, where p is its fitted probability.
    """

    weights: Floats
    covariance: Floats
    curvature: Floats
    aic: float


def posterior_mode(x: Floats, positive: Bools, penalty: Floats, start: Floats) -> Mode:
    """Fits a logistic regression by Newton's method, with a quadratic penalty on its weights."""
    sign = np.where(positive, 1, -1)

    def log_posterior(w: Floats) -> float:
        return float(log_expit(sign * (x @ w)).sum() - w @ penalty @ w / 2)

    weights = start
    for _ in range(50):
        p = expit(x @ weights)
        information = (x.T * (p * (1 - p))) @ x
        covariance = np.linalg.inv(information + penalty)
        step = covariance @ (slope := x.T @ (positive - p) - penalty @ weights)
        if slope @ step < 1e-8:
            break
        before = log_posterior(weights)
        while log_posterior(weights + step) < before and slope @ step > 1e-8:
            step /= 2
        weights = weights + step
    deviance = -2 * float(log_expit(sign * (x @ weights)).sum())
    return Mode(weights, covariance, p * (1 - p), deviance + 2 * np.sum(covariance * information))


def prior_log_odds(positive: Bools) -> float:
    """The prior log odds of the positive class. Subtracting them gives a model a 50:50 prior."""
    return float(np.log(positive.sum() / (~positive).sum()))


@dataclass(frozen=True)
class Glm:
    names: Sequence[str]

    def __call__(self, data: Dataset) -> Linear:
        return self.with_aic(data)[0]

    def with_aic(self, data: Dataset) -> tuple[Linear, float]:
        inputs = standardised(data.table, self.names)
        x = np.column_stack([inputs.read(data.table), np.ones(len(data))])
        mode = posterior_mode(x, data.positive, _RIDGE * np.eye(x.shape[1]), np.zeros(x.shape[1]))
        bias = float(mode.weights[-1]) - prior_log_odds(data.positive)
        return Linear(inputs, mode.weights[:-1], bias), mode.aic


@dataclass(frozen=True)
class Gam:
    """Learns a generalised additive model (Hastie and Tibshirani 1986) of piecewise-linear curves.

    `stiffness` penalises the bends of each input's curve, and `ridge` its height.
    """

    names: Sequence[str]
    stiffness: float = 10.0
    ridge: float = _RIDGE

    def __call__(self, data: Dataset) -> Additive:
        return self.with_aic(data)[0]

    def with_aic(self, data: Dataset) -> tuple[Additive, float]:
        inputs, each = standardised(data.table, self.names), np.eye(len(_KNOTS))
        hats = np.stack([np.interp(inputs.read(data.table), _KNOTS, hat) for hat in each], axis=-1)
        x = np.column_stack([hats.reshape(len(data), -1), np.ones(len(data))])
        bends = np.diff(each, 2, axis=0)
        curve = self.stiffness * bends.T @ bends + self.ridge * each
        penalty = np.pad(np.kron(np.eye(len(self.names)), curve), (0, 1))
        mode = posterior_mode(x, data.positive, penalty, np.zeros(x.shape[1]))
        heights = mode.weights[:-1].reshape(len(self.names), -1)
        bias = float(mode.weights[-1]) - prior_log_odds(data.positive)
        return Additive(inputs, _KNOTS, heights, bias), mode.aic
