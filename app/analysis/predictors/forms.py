"""Trained classifiers as plain arrays. Each scores rows of features: higher is more abnormal."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from scipy.special import ndtr

from app.analysis.predictors.trees import Trees
from app.domain.arrays import Floats
from app.domain.models.table import Table


@dataclass(frozen=True, eq=False)
class Inputs:
    """The features that a classifier reads, with the means and scales that standardise them.

    Standardised values are clipped to plus or minus `bound`.
    """

    names: tuple[str, ...]
    centre: Floats
    scale: Floats
    bound: float

    def read(self, table: Table) -> Floats:
        return ((table.columns(self.names) - self.centre) / self.scale).clip(
            -self.bound, self.bound
        )


@dataclass(frozen=True, eq=False)
class Linear:
    inputs: Inputs
    weights: Floats
    bias: float
    form: Literal["linear"] = "linear"

    def score(self, table: Table) -> Floats:
        return self.inputs.read(table) @ self.weights + self.bias


@dataclass(frozen=True, eq=False)
class KernelExpansion:
    """A kernel classifier, such as an SVM: a weighted sum of exp(-gamma |x - vector|^2)."""

    inputs: Inputs
    vectors: Floats
    weights: Floats
    gamma: float
    bias: float
    form: Literal["kernel_expansion"] = "kernel_expansion"

    def score(self, table: Table) -> Floats:
        x = self.inputs.read(table)
        distance2 = (x**2).sum(axis=1)[:, None] - 2 * x @ self.vectors.T
        distance2 += (self.vectors**2).sum(axis=1)
        return np.asarray(np.exp(-self.gamma * distance2) @ self.weights + self.bias)


@dataclass(frozen=True, eq=False)
class Perceptron:
    """A neural network with one hidden layer of tanh units."""

    inputs: Inputs
    hidden_weights: Floats
    hidden_bias: Floats
    weights: Floats
    bias: float
    form: Literal["perceptron"] = "perceptron"

    def score(self, table: Table) -> Floats:
        hidden = np.tanh(self.inputs.read(table) @ self.hidden_weights + self.hidden_bias)
        return np.asarray(hidden @ self.weights + self.bias)


@dataclass(frozen=True, eq=False)
class Additive:
    """An additive model: the sum of one piecewise-linear curve for each feature.

    Each row of `heights` gives a curve's values at `knots`. A curve is level beyond the knots.
    """

    inputs: Inputs
    knots: Floats
    heights: Floats
    bias: float
    form: Literal["additive"] = "additive"

    def score(self, table: Table) -> Floats:
        curves = zip(self.inputs.read(table).T, self.heights, strict=True)
        return np.asarray(sum(np.interp(x, self.knots, y) for x, y in curves) + self.bias)


@dataclass(frozen=True, eq=False)
class Factor:
    """One node of a Bayesian network: its log likelihood ratios, with an axis for each feature."""

    names: tuple[str, ...]
    log_ratio: Floats


@dataclass(frozen=True, eq=False)
class DiscreteNetwork:
    """A Bayesian network classifier, whose features are divided into bins at the values `cuts`.

    Only the variables that affect the diagnosis (its Markov blanket) are stored. A value near a cut
    counts partly in both bins, so that the score changes smoothly.
    """

    cuts: dict[str, Floats]
    factors: tuple[Factor, ...]
    softness: float = 0.0
    form: Literal["discrete_network"] = "discrete_network"

    def score(self, table: Table) -> Floats:
        columns = zip(self.cuts.items(), table.columns(list(self.cuts)).T, strict=True)
        shares = {name: self._shares(cuts, column) for (name, cuts), column in columns}
        total = np.zeros(len(table))
        for factor in self.factors:
            ratios = np.broadcast_to(factor.log_ratio, (len(table), *factor.log_ratio.shape))
            for name in factor.names:
                ratios = np.einsum("rb,rb...->r...", shares[name], ratios)
            total += ratios
        return total

    def _shares(self, cuts: Floats, column: Floats) -> Floats:
        """Sorts a feature's values into bins. A value near a boundary is shared by two bins."""
        beyond = column[:, None] - cuts
        above = ndtr(beyond / self.softness) if self.softness else (beyond > 0).astype(float)
        shares = np.ones((len(column), len(cuts) + 1))
        shares[:, 1:] = above
        shares[:, :-1] -= above
        return shares


@dataclass(frozen=True, eq=False)
class Distance:
    """Scores how unusual an exam is, by its Mahalanobis distance from the training data.

    The distance is divided by the square root of the number of features.
    """

    inputs: Inputs
    whitening: Floats
    form: Literal["distance"] = "distance"

    def score(self, table: Table) -> Floats:
        return np.asarray(np.sqrt(((self.inputs.read(table) @ self.whitening) ** 2).mean(axis=1)))


@dataclass(frozen=True, eq=False)
class Mix:
    """A weighted sum of other classifiers' scores. With a single part, it calibrates that part."""

    parts: tuple["Predictor", ...]
    weights: tuple[float, ...]
    bias: float = 0.0
    form: Literal["mix"] = "mix"

    def score(self, table: Table) -> Floats:
        scores = np.column_stack([part.score(table) for part in self.parts])
        return np.asarray(scores @ self.weights + self.bias)


@cache
def component_names(count: int) -> tuple[str, ...]:
    return tuple(f"component_{number}" for number in range(count))


@dataclass(frozen=True, eq=False)
class Projection:
    """A linear projection of features onto components, one for each column of `axes`."""

    inputs: Inputs
    axes: Floats

    def of(self, table: Table) -> Table:
        return Table(component_names(self.axes.shape[1]), self.inputs.read(table) @ self.axes)


@dataclass(frozen=True, eq=False)
class Projected:
    """A classifier that reads projected components, such as PCA's, instead of raw features."""

    projection: Projection
    predictor: "Predictor"
    form: Literal["projected"] = "projected"

    def score(self, table: Table) -> Floats:
        return self.predictor.score(self.projection.of(table))


Predictor = (
    Linear | KernelExpansion | Perceptron | Additive | Trees | DiscreteNetwork | Distance | Mix
    | Projected
)  # fmt: skip
