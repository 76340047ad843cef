"""Wrapper selection: features judged by how well learners do on them, out of fold."""

from collections.abc import Callable, Sequence

import numpy as np

from app.analysis.topography.zernike import MAX_ORDER, magnitude_names
from app.domain.performance import OrderAccuracy
from app.training.dataset import Dataset
from app.training.learners import Learner, Logistic, Mlp, Svm, unit_range
from app.training.validation import auroc, balanced_accuracy, best_of, out_of_fold

_WORTHWHILE_AUROC = 0.002


def svm_grid(names: Sequence[str]) -> list[Learner]:
    return [Svm(names, c, sharpness, unit_range) for c in (0.5, 2, 8) for sharpness in (0.1, 0.5)]


def accuracy_by_order(
    data: Dataset, seed: int, stop_at_accuracy: float | None = None
) -> list[OrderAccuracy]:
    """The 29 subsets in turn, or up to the first that reaches `stop_at_accuracy`."""
    tried = []
    for order in range(2, MAX_ORDER + 1):
        names = magnitude_names(order)
        scores = (
            out_of_fold(Logistic(names, 1.0, unit_range), data, seed),
            out_of_fold(Mlp(names, seed, decay=np.sqrt(len(names))), data, seed),
            best_of(svm_grid(names), data, seed)[1],
        )
        tried.append(OrderAccuracy(order, *(balanced_accuracy(data.positive, s) for s in scores)))
        if stop_at_accuracy is not None and tried[-1].best >= stop_at_accuracy:
            break
    return tried


def best_order(tried: Sequence[OrderAccuracy]) -> int:
    """The lowest order with the highest accuracy."""
    return max(tried, key=lambda subset: subset.best).order


def forward_selection(
    chosen: Sequence[str],
    candidates: Sequence[str],
    learner_on: Callable[[Sequence[str]], Learner],
    data: Dataset,
    *,
    limit: int,
    seed: int,
) -> list[str]:
    """Up to `limit` candidates to add, each of which raised the AUROC in its turn."""

    def merit(extra: list[str]) -> float:
        return auroc(data.positive, out_of_fold(learner_on([*chosen, *extra]), data, seed))

    added: list[str] = []
    so_far = merit(added)
    while len(added) < min(limit, len(candidates)):
        tried = {name: merit([*added, name]) for name in candidates if name not in added}
        best = max(tried, key=tried.__getitem__)
        if tried[best] < so_far + _WORTHWHILE_AUROC:
            break
        added.append(best)
        so_far = tried[best]
    return added
