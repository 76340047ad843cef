"""Learners that return a stored form. Each weighs the two classes equally."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.stats import rankdata
from sklearn.covariance import LedoitWolf
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC, LinearSVC

from app.analysis.predictors.forms import (
    Distance,
    Inputs,
    KernelExpansion,
    Linear,
    Perceptron,
    Predictor,
)
from app.domain.arrays import Floats
from app.domain.models.table import Table
from app.training.dataset import Dataset, even_weights

Learner = Callable[[Dataset], Predictor]
Scaling = Callable[[Table, Sequence[str]], Inputs]


def standardised(table: Table, names: Sequence[str], bound: float = 3.0) -> Inputs:
    """Z-scores, bounded so that one wild feature cannot carry a score."""
    columns = table.columns(names)
    return Inputs(tuple(names), columns.mean(axis=0), _nonzero(columns.std(axis=0)), bound)


def unit_range(table: Table, names: Sequence[str]) -> Inputs:
    """The scaling of Abidi et al., to [-1, 1]."""
    columns = table.columns(names)
    low, high = columns.min(axis=0), columns.max(axis=0)
    return Inputs(tuple(names), (low + high) / 2, _nonzero((high - low) / 2), 1.0)


@dataclass(frozen=True)
class Logistic:
    """Logistic regression, which also serves as the single-layer perceptron."""

    names: Sequence[str]
    c: float
    scaling: Scaling = standardised

    def __call__(self, data: Dataset) -> Linear:
        inputs = self.scaling(data.table, self.names)
        model = LogisticRegression(C=self.c, class_weight="balanced", max_iter=1000)
        model.fit(inputs.read(data.table), data.positive)
        return Linear(inputs, model.coef_[0], float(model.intercept_[0]))


@dataclass(frozen=True)
class Lda:
    names: Sequence[str]

    def __call__(self, data: Dataset) -> Linear:
        inputs = standardised(data.table, self.names)
        model = LinearDiscriminantAnalysis(priors=[0.5, 0.5])
        model.fit(inputs.read(data.table), data.positive)
        return Linear(inputs, model.coef_[0], float(model.intercept_[0]))


@dataclass(frozen=True)
class LinearSvm:
    names: Sequence[str]
    c: float

    def __call__(self, data: Dataset) -> Linear:
        inputs = standardised(data.table, self.names)
        model = LinearSVC(C=self.c, class_weight="balanced", dual=False)
        model.fit(inputs.read(data.table), data.positive)
        return Linear(inputs, model.coef_[0], float(model.intercept_[0]))


@dataclass(frozen=True)
class BestSingle:
    """The one input that separates the classes best: what a clinician has without a model."""

    names: Sequence[str]

    def __call__(self, data: Dataset) -> Linear:
        ranks = rankdata(data.table.columns(self.names), axis=0)
        lead = ranks[data.positive].mean(axis=0) - ranks[~data.positive].mean(axis=0)
        name = self.names[int(np.abs(lead).argmax())]
        return Logistic([name], 1.0, partial(standardised, bound=1e6))(data)


@dataclass(frozen=True)
class Svm:
    """A Gaussian SVM. `sharpness` is gamma times the inputs' total variance."""

    names: Sequence[str]
    c: float
    sharpness: float
    scaling: Scaling = standardised

    def __call__(self, data: Dataset) -> KernelExpansion:
        inputs = self.scaling(data.table, self.names)
        x = inputs.read(data.table)
        gamma = self.sharpness / max(float(x.var(axis=0).sum()), 1e-12)
        model = SVC(C=self.c, gamma=gamma, class_weight="balanced").fit(x, data.positive)
        bias = float(model.intercept_[0])
        return KernelExpansion(inputs, model.support_vectors_, model.dual_coef_[0], gamma, bias)


@dataclass(frozen=True)
class Mlp:
    """A perceptron with weight decay, and one hidden tanh layer that grows with the inputs."""

    names: Sequence[str]
    seed: int
    decay: float = 1.0
    scaling: Scaling = unit_range

    def __call__(self, data: Dataset) -> Perceptron:
        inputs = self.scaling(data.table, self.names)
        hidden = int(np.clip(len(self.names) // 2, 3, 10))
        model = MLPClassifier(
            (hidden,), "tanh", solver="lbfgs", alpha=self.decay, random_state=self.seed
        )
        with warnings.catch_warnings():
            # The cap on iterations is deliberate: later ones barely move a decayed network.
            warnings.simplefilter("ignore", ConvergenceWarning)
            model.fit(inputs.read(data.table), data.positive, even_weights(data.positive))
        (inner, outer), (inner_bias, outer_bias) = model.coefs_, model.intercepts_
        return Perceptron(inputs, inner, inner_bias, outer[:, 0], float(outer_bias[0]))


@dataclass(frozen=True)
class Mahalanobis:
    """Distance from all the rows, whatever their class, under a shrunken covariance."""

    names: Sequence[str]

    def __call__(self, data: Dataset) -> Distance:
        inputs = standardised(data.table, self.names, bound=1e6)
        covariance = LedoitWolf().fit(inputs.read(data.table)).covariance_
        variances, axes = np.linalg.eigh(covariance)
        # The floor keeps near-duplicate features from turning a small misfit into a large distance.
        return Distance(inputs, axes / np.sqrt(np.maximum(variances, 0.05)))


def _nonzero(scale: Floats) -> Floats:
    return np.where(scale > 0, scale, 1.0)
