"""Four of Weka's learners that Yousefi et al. compare. They fill a table, and are never stored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, logsumexp
from sklearn.tree import DecisionTreeRegressor

from app.domain.arrays import Bools, Floats, Ints
from app.domain.models.table import Table
from app.training.dataset import Dataset, even_weights
from app.training.evaluation.validation import platt
from app.training.learners.cart import Cart, Forest
from app.training.learners.classifiers import Learner, Logistic


@dataclass(frozen=True, eq=False)
class Fitted:
    names: Sequence[str]
    log_odds: Callable[[Floats], Floats]

    def score(self, table: Table) -> Floats:
        return self.log_odds(table.columns(self.names))


def k_star(names: Sequence[str], data: Dataset, blend: float = 0.2) -> Fitted:
    """Cleary and Trigg's K*. Each value's scale makes a `blend` of the rows count as neighbours."""
    x, log_weights = data.table.columns(names), np.log(even_weights(data.positive))

    def log_odds(new: Floats) -> Floats:
        total = np.tile(log_weights.astype(np.float32), (len(new), 1))
        for known, asked in zip(x.T, new.T, strict=True):
            values, of_known, counts = np.unique(known, return_inverse=True, return_counts=True)
            queries, of_asked = np.unique(asked, return_inverse=True)
            apart = np.abs(queries[:, None] - values)
            apart -= apart.min(axis=1, keepdims=True)
            scaled = apart / _scales(apart, counts, blend)
            total -= scaled.astype(np.float32)[:, of_known][of_asked]
        cases, others = (logsumexp(total[:, k], axis=1) for k in (data.positive, ~data.positive))
        return np.asarray(cases - others, dtype=float)

    return Fitted(names, log_odds)


def _scales(apart: Floats, counts: Ints, blend: float) -> Floats:
    """K*'s scales, by bisection on the effective number of neighbours, which grows with them."""
    nearest = (apart == 0) @ counts
    wanted = nearest + blend * (counts.sum() - nearest)
    low, high = np.full((2, len(apart)), [[-10.0], [10.0]])
    for _ in range(20):
        p = np.exp(-apart / np.exp(middle := (low + high) / 2)[:, None])
        too_many = (p @ counts) ** 2 / (p**2 @ counts) > wanted
        low, high = np.where(too_many, low, middle), np.where(too_many, middle, high)
    return np.asarray(np.exp(middle)[:, None])


def model_tree(names: Sequence[str], data: Dataset) -> Fitted:
    """Classification via regression on the class, by a pruned and smoothed M5 model tree."""
    x, y = data.table.columns(names), data.positive.astype(float)
    tree = (
        DecisionTreeRegressor(min_samples_leaf=max(len(y) // 200, 4), random_state=0)
        .fit(x, y)
        .tree_
    )
    design, lines, leaves = np.column_stack([x, np.ones(len(y))]), {}, set()

    def prune(node: int, rows: Ints) -> tuple[float, set[int]]:
        """The subtree's error, raised for its parameters, and the inputs that it tests."""
        below, tested = np.inf, set[int]()
        if tree.children_left[node] >= 0:
            low = x[rows, tree.feature[node]] <= tree.threshold[node]
            sides = (
                prune(tree.children_left[node], rows[low]),
                prune(tree.children_right[node], rows[~low]),
            )
            below, tested = (
                sides[0][0] + sides[1][0],
                {tree.feature[node], *sides[0][1], *sides[1][1]},
            )
        columns, lines[node] = [*sorted(tested), -1], np.zeros(design.shape[1])
        lines[node][columns] = np.linalg.lstsq(design[rows][:, columns], y[rows])[0]
        n, v = len(rows), len(columns)
        error = (
            np.linalg.norm(design[rows] @ lines[node] - y[rows])
            * n**0.5
            * (n + 2 * v)
            / max(n - v, 0.1)
        )
        if error <= below:
            leaves.add(node)
        return min(float(error), below), tested

    def predict(node: int, new: Floats) -> Floats:
        own: Floats = new @ lines[node][:-1] + lines[node][-1]
        if node not in leaves:
            low = new[:, tree.feature[node]] <= tree.threshold[node]
            for child, side in ((tree.children_left[node], low), (tree.children_right[node], ~low)):
                n = tree.n_node_samples[child]
                own[side] = (n * predict(child, new[side]) + 15 * own[side]) / (n + 15)
        return own

    prune(0, np.arange(len(y)))
    prior = logit(y.mean())
    return Fitted(names, lambda new: logit(predict(0, new).clip(0.001, 0.999)) - prior)


def alternating_tree(names: Sequence[str], data: Dataset, rounds: int = 10) -> Fitted:
    """Freund and Mason's ADTree. Each round adds the best new test under any earlier outcome."""
    x, positive, weights = data.table.columns(names), data.positive, even_weights(data.positive)
    order = np.argsort(x, axis=0)
    ordered = np.take_along_axis(x, order, axis=0)
    reached, rules = [np.ones(len(x), dtype=bool)], []

    def best_test(rows: Bools) -> tuple[float, int, float]:
        up, down = (np.cumsum((weights * rows * k)[order], axis=0) for k in (positive, ~positive))
        z = 2 * (
            np.sqrt((up + 1) * (down + 1)) + np.sqrt((up[-1] - up + 1) * (down[-1] - down + 1))
        )
        z[:-1][ordered[1:] == ordered[:-1]] = np.inf
        at, column = np.unravel_index(z.argmin(), z.shape)
        return float(z[at, column] + weights[~rows].sum()), int(column), float(ordered[at, column])

    for _ in range(rounds):
        (_, column, threshold), parent = min((best_test(rows), k) for k, rows in enumerate(reached))
        for is_low in (True, False):
            reached.append(rows := reached[parent] & ((x[:, column] <= threshold) == is_low))
            value = np.log(
                (weights[rows & positive].sum() + 1) / (weights[rows & ~positive].sum() + 1)
            )
            weights = weights * np.exp(np.where(positive, -value, value) * rows / 2)
            rules.append((parent, column, threshold, is_low, value))

    def log_odds(new: Floats) -> Floats:
        met, total = [np.ones(len(new), dtype=bool)], np.zeros(len(new))
        for parent, column, threshold, is_low, value in rules:
            met.append(met[parent] & ((new[:, column] <= threshold) == is_low))
            total += value * met[-1]
        return total

    return Fitted(names, log_odds)


def ensemble_selection(names: Sequence[str], data: Dataset, seed: int) -> Fitted:
    """Caruana et al.: ten bags of half the library take 100 greedy steps on a held-out quarter."""
    fitting, judging = (data.rows(rows) for rows in data.folds(seed, 4)[0])
    library: list[Learner] = [Cart(names, price) for price in (0.0005, 0.001, 0.002, 0.005, 0.02)]
    library += [Logistic(names, c) for c in (0.001, 0.01, 1)]
    library += [Forest(names, seed, 10, leaf) for leaf in (2, 10, 30, 80)]
    models = [learner(fitting) for learner in library]
    lines = [platt(judging.positive, model.score(judging.table)) for model in models]

    def probabilities(new: Floats) -> Floats:
        table = Table(tuple(names), new)
        return np.array(
            [expit(a * m.score(table) + b) for m, (a, b) in zip(models, lines, strict=True)]
        )

    held, weights = probabilities(judging.table.columns(names)), even_weights(judging.positive)
    rng, votes = np.random.default_rng(seed), np.zeros(len(models))
    for _ in range(10):
        bag, total = rng.permutation(len(models))[: len(models) // 2], np.zeros(len(judging))
        for step in range(1, 101):
            best = bag[(((total + held[bag]) / step - judging.positive) ** 2 @ weights).argmin()]
            total += held[best]
            votes[best] += 1
    return Fitted(
        names, lambda new: logit((votes @ probabilities(new) / votes.sum()).clip(1e-4, 1 - 1e-4))
    )
