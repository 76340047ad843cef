"""Feature selection. It sees only the training rows, so that no test data leak into it."""

from collections.abc import Callable, Sequence

import numpy as np

from app.analysis.topography.zernike import MAX_ORDER, magnitude_names
from app.domain.inputs.measurements import MD
from app.domain.models.performance import OrderAccuracy
from app.training.dataset import Dataset
from app.training.evaluation.validation import auroc, balanced_accuracy, best_of, out_of_fold
from app.training.learners.classifiers import Learner, Logistic, Mlp, Svm, unit_range
from app.training.learners.glm import Gam, Glm

_WORTHWHILE_AUROC = 0.002
_LEAST_WITH_MD = 20


def svm_grid(names: Sequence[str]) -> list[Learner]:
    return [Svm(names, c, sharpness, unit_range) for c in (0.5, 2, 8) for sharpness in (0.1, 0.5)]


def accuracy_by_order(
    data: Dataset, seed: int, stop_at_accuracy: float | None = None
) -> list[OrderAccuracy]:
    """Cross-validates classifiers on the Zernike magnitudes up to each order, as Abidi et al. do.

    The search stops at the first order that reaches `stop_at_accuracy`.
    """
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
    """The Zernike order with the highest accuracy, or the lowest such order in a tie."""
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
    """Selects up to `limit` more features, one at a time, while the cross-validated AUROC rises."""

    def auroc_of(extra: list[str]) -> float:
        return auroc(data.positive, out_of_fold(learner_on([*chosen, *extra]), data, seed))

    added: list[str] = []
    best_yet = auroc_of(added) if chosen else 0.0
    while len(added) < min(limit, len(candidates)):
        tried = {name: auroc_of([*added, name]) for name in candidates if name not in added}
        best = max(tried, key=tried.__getitem__)
        if tried[best] < best_yet + _WORTHWHILE_AUROC:
            break
        added.append(best)
        best_yet = tried[best]
    return added


def backward_elimination(
    names: Sequence[str], learner_on: Callable[[Sequence[str]], Learner], data: Dataset, seed: int
) -> list[str]:
    """Drops the least useful features, a fifth at a time, until the cross-validated AUROC falls."""

    def auroc_of(subset: list[str]) -> float:
        return auroc(data.positive, out_of_fold(learner_on(subset), data, seed))

    kept = best = list(names)
    peak = auroc_of(kept)
    while len(kept) > 1:
        without = {name: auroc_of([other for other in kept if other != name]) for name in kept}
        dropped = sorted(kept, key=without.__getitem__)[-max(len(kept) // 5, 1) :]
        kept = [name for name in kept if name not in dropped]
        if (now := auroc_of(kept)) < peak - _WORTHWHILE_AUROC:
            break
        best, peak = kept, max(peak, now)
    return best


def most_correlated(data: Dataset, names: Sequence[str], count: int) -> list[str]:
    """The features most correlated with MD, or with the diagnosis if too few exams have an MD."""
    target = data.column(MD)
    if np.isfinite(target).sum() < _LEAST_WITH_MD:
        target = data.positive.astype(float)
    known = np.isfinite(target)
    x, y = data.table.columns(names)[known], target[known] - target[known].mean()
    strength = np.abs(y @ x) / np.maximum(x.std(axis=0), 1e-9)
    return [names[i] for i in np.argsort(-strength, kind="stable")[:count]]


def backward_by_aic(names: Sequence[str], learner: type[Glm | Gam], data: Dataset) -> list[str]:
    kept, best_yet = list(names), learner(names).with_aic(data)[1]
    while len(kept) > 1:
        smaller = ([other for other in kept if other != name] for name in kept)
        aic, subset = min((learner(each).with_aic(data)[1], each) for each in smaller)
        if aic >= best_yet:
            break
        kept, best_yet = subset, aic
    return kept
