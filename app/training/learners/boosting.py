"""Gradient-boosted trees, fitted by scikit-learn and converted to our own array format."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from app.analysis.predictors.trees import LEAF, Trees, joined
from app.domain.arrays import Bools, Floats
from app.domain.models.table import Table


def log_odds(
    table: Table, positive: Bools, weights: Floats, rising: Sequence[bool], seed: int
) -> Trees:
    """Fits boosted trees. A higher value in a `rising` column never lowers the log odds."""
    model = HistGradientBoostingClassifier(
        max_iter=250, learning_rate=0.06, max_depth=4, min_samples_leaf=40, max_features=0.25,
        max_bins=63, l2_regularization=10, monotonic_cst=list(map(int, rising)),
        early_stopping=False, random_state=seed,
    )  # fmt: skip
    return exported(model.fit(table.values, positive, weights / weights.mean()), table.names)


def median(table: Table, values: Floats, weights: Floats, seed: int) -> Trees:
    model = HistGradientBoostingRegressor(
        loss="absolute_error", max_iter=200, learning_rate=0.06, max_depth=3, min_samples_leaf=100,
        max_features=0.4, early_stopping=False, random_state=seed,
    )  # fmt: skip
    return exported(model.fit(table.values, values, weights), table.names)


def exported(model: Any, names: tuple[str, ...]) -> Trees:
    """Converts scikit-learn's boosted trees to our array format, from its private attributes."""
    trees = [Trees(names, (0,), np.array([[LEAF, 0, 0, 0, model._baseline_prediction.item()]]))]
    for (tree,) in model._predictors:
        nodes = tree.nodes
        tested = np.where(nodes["is_leaf"], LEAF, nodes["feature_idx"].astype(int))
        rest = (nodes[name] for name in ("num_threshold", "left", "right", "value"))
        trees.append(Trees(names, (0,), np.column_stack([tested, *rest])))
    return joined(trees, np.ones(len(trees)))
