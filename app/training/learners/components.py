"""Reducing many features to a few components, by PCA or partial least squares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.cross_decomposition import PLSRegression

from app.analysis.predictors.forms import Inputs, Projected, Projection
from app.domain.models.table import Table
from app.training.dataset import Dataset
from app.training.learners.classifiers import Learner, standardised

_PENALTY, _DRIFT_PENALTY = 100.0, 1000.0


def steady_components(
    table: Table, copies: Sequence[Table], names: Sequence[str], count: int
) -> Projection:
    """Finds principal components of disc shape that are little affected by the choice of scanner.

    `copies` holds the same discs with simulated scanner effects. Before the PCA, features are
    shrunk in the directions that those effects change most. The direction of the mean effect is
    shrunk hardest.
    """
    inputs = standardised(table, names, bound=2.5)
    x = inputs.read(table)
    moves = np.vstack([inputs.read(copy) - x for copy in copies])
    drift = moves.mean(axis=0)
    penalty = _PENALTY * moves.T @ moves / len(moves) + _DRIFT_PENALTY * np.outer(drift, drift)
    sizes, directions = np.linalg.eigh(penalty)
    shrinking = directions / np.sqrt(1 + sizes.clip(0))
    principal = np.linalg.svd((x - x.mean(axis=0)) @ shrinking, full_matrices=False).Vh[:count]
    return Projection(inputs, shrinking @ principal.T)


def unscaled(table: Table, names: Sequence[str]) -> Inputs:
    """Centres features without rescaling them. Rescaling would inflate minor PCA components."""
    return Inputs(tuple(names), table.columns(names).mean(axis=0), np.ones(len(names)), 1e6)


@dataclass(frozen=True)
class OnPls:
    """Reduces the features by partial least squares, and then trains a classifier."""

    names: Sequence[str]
    count: int
    learner: Learner

    def __call__(self, data: Dataset) -> Projected:
        inputs = unscaled(data.table, self.names)
        pls = PLSRegression(self.count, scale=False).fit(inputs.read(data.table), data.positive)
        projection = Projection(inputs, pls.x_rotations_ / pls.x_scores_.std(axis=0))
        return Projected(projection, self.learner(replace(data, table=projection.of(data.table))))
