"""CART (Breiman et al. 1984) and random forests (Breiman 2001), fitted by scikit-learn.

A leaf's score is the fraction of its eyes that have glaucoma, minus 0.5.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from app.analysis.predictors.trees import LEAF, MAX_DEPTH, Trees, joined
from app.training.dataset import Dataset


@dataclass(frozen=True)
class Cart:
    """Learns a CART decision tree, with `complexity` as the alpha of cost-complexity pruning."""

    names: Sequence[str]
    complexity: float

    def __call__(self, data: Dataset) -> Trees:
        model = DecisionTreeClassifier(
            max_depth=MAX_DEPTH, min_samples_leaf=7, ccp_alpha=self.complexity,
            class_weight="balanced", random_state=0,
        )  # fmt: skip
        return exported(model.fit(data.table.columns(self.names), data.positive), self.names)


@dataclass(frozen=True)
class Forest:
    names: Sequence[str]
    seed: int
    count: int
    least_leaf: int = 5

    def __call__(self, data: Dataset) -> Trees:
        model = RandomForestClassifier(
            self.count, max_depth=MAX_DEPTH, min_samples_leaf=self.least_leaf,
            class_weight="balanced", random_state=self.seed, n_jobs=1,
        ).fit(data.table.columns(self.names), data.positive)  # fmt: skip
        trees = [exported(tree, self.names) for tree in model.estimators_]
        return joined(trees, np.full(self.count, 1 / self.count))


def exported(model: DecisionTreeClassifier, names: Sequence[str]) -> Trees:
    tree = model.tree_
    feature = np.where(tree.children_left < 0, LEAF, tree.feature)
    columns = feature, tree.threshold, tree.children_left, tree.children_right
    return Trees(tuple(names), (0,), np.column_stack([*columns, tree.value[:, 0, -1] - 0.5]))
