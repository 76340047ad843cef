"""Four of the Weka classifiers that Yousefi et al. (2014) compare for detecting progression.

They appear only in the table of results, and are never stored in a model.
"""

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

_BLEND = 0.2  # The share of the training rows that K* counts as a value's neighbours.
_BOOSTING_ROUNDS = 10


@dataclass(frozen=True, eq=False)
class Fitted:
    names: Sequence[str]
    log_odds: Callable[[Floats], Floats]

    def score(self, table: Table) -> Floats:
        return self.log_odds(table.columns(self.names))


def k_star(names: Sequence[str], data: Dataset) -> Fitted:
    """Learns Cleary and Trigg's K*, a nearest-neighbour classifier with an entropic distance."""
    x, log_weights = data.table.columns(names), np.log(even_weights(data.positive))

    def log_odds(new: Floats) -> Floats:
        total = np.tile(log_weights.astype(np.float32), (len(new), 1))
        for known, asked in zip(x.T, new.T, strict=True):
            values, of_known, counts = np.unique(known, return_inverse=True, return_counts=True)
            queries, of_asked = np.unique(asked, return_inverse=True)
            apart = np.abs(queries[:, None] - values)
            apart -= apart.min(axis=1, keepdims=True)
            scaled = apart / _scales(apart, counts)
            total -= scaled.astype(np.float32)[:, of_known][of_asked]
        cases, others = (logsumexp(total[:, k], axis=1) for k in (data.positive, ~data.positive))
        return np.asarray(cases - others, dtype=float)

    return Fitted(names, log_odds)


def _scales(apart: Floats, counts: Ints) -> Floats:
    """Finds the kernel width of the K* nearest-neighbour classifier, by bisection."""
    nearest = (apart == 0) @ counts
    wanted = nearest + _BLEND * (counts.sum() - nearest)
    low, high = np.full((2, len(apart)), [[-10.0], [10.0]])
    for _ in range(20):
        p = np.exp(-apart / np.exp(middle := (low + high) / 2)[:, None])
        too_many = (p @ counts) ** 2 / (p**2 @ counts) > wanted
        low, high = np.where(too_many, low, middle), np.where(too_many, middle, high)
    return np.asarray(np.exp(middle)[:, None])


def model_tree(names: Sequence[str], data: Dataset) -> Fitted:
    """Learns Weka's "classification via regression", with an M5 tree (Wang and Witten 1997)."""
    x, y = data.table.columns(names), data.positive.astype(float)
    regressor = DecisionTreeRegressor(min_samples_leaf=max(len(y) // 200, 4), random_state=0)
    tree = regressor.fit(x, y).tree_
    design, lines, leaves = np.column_stack([x, np.ones(len(y))]), {}, set()

    def prune(node: int, rows: Ints) -> tuple[float, set[int]]:
        """Prunes a branch of a model tree. Returns its estimated error and the inputs it tests."""
        below, tested = np.inf, set[int]()
        if tree.children_left[node] >= 0:
            low = x[rows, tree.feature[node]] <= tree.threshold[node]
            left_error, left_tested = prune(tree.children_left[node], rows[low])
            right_error, right_tested = prune(tree.children_right[node], rows[~low])
            below = left_error + right_error
            tested = {tree.feature[node], *left_tested, *right_tested}
        columns, lines[node] = [*sorted(tested), -1], np.zeros(design.shape[1])
        lines[node][columns] = np.linalg.lstsq(design[rows][:, columns], y[rows])[0]
        n, terms = len(rows), len(columns)
        misfit = np.linalg.norm(design[rows] @ lines[node] - y[rows])
        error = misfit * n**0.5 * (n + 2 * terms) / max(n - terms, 0.1)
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


def alternating_tree(names: Sequence[str], data: Dataset) -> Fitted:
    """Learns an alternating decision tree (Freund and Mason 1999)."""
    x, positive, weights = data.table.columns(names), data.positive, even_weights(data.positive)
    order = np.argsort(x, axis=0)
    ordered = np.take_along_axis(x, order, axis=0)
    reached, rules = [np.ones(len(x), dtype=bool)], []

    def best_test(rows: Bools) -> tuple[float, int, float]:
        up, down = (np.cumsum((weights * rows * k)[order], axis=0) for k in (positive, ~positive))
        up_above, down_above = up[-1] - up, down[-1] - down
        z = 2 * (np.sqrt((up + 1) * (down + 1)) + np.sqrt((up_above + 1) * (down_above + 1)))
        z[:-1][ordered[1:] == ordered[:-1]] = np.inf
        at, column = np.unravel_index(z.argmin(), z.shape)
        return float(z[at, column] + weights[~rows].sum()), int(column), float(ordered[at, column])

    for _ in range(_BOOSTING_ROUNDS):
        (_, column, threshold), parent = min((best_test(rows), k) for k, rows in enumerate(reached))
        for is_low in (True, False):
            reached.append(rows := reached[parent] & ((x[:, column] <= threshold) == is_low))
            cases, others = weights[rows & positive].sum(), weights[rows & ~positive].sum()
            value = np.log((cases + 1) / (others + 1))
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
    """Learns an ensemble by adding the most helpful model, again and again (Caruana et al. 2004).

    Models are judged on held-out patients. The search is run on ten random halves of the models.
    """
    fitting, judging = (data.rows(rows) for rows in data.folds(seed, 4)[0])
    library: list[Learner] = [Cart(names, price) for price in (0.0005, 0.001, 0.002, 0.005, 0.02)]
    library += [Logistic(names, c) for c in (0.001, 0.01, 1)]
    library += [Forest(names, seed, 10, leaf) for leaf in (2, 10, 30, 80)]
    models = [learner(fitting) for learner in library]
    lines = [platt(judging.positive, model.score(judging.table)) for model in models]

    def probabilities(new: Floats) -> Floats:
        table = Table(tuple(names), new)
        calibrated = zip(models, lines, strict=True)
        return np.array([expit(a * model.score(table) + b) for model, (a, b) in calibrated])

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
