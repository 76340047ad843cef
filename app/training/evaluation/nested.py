"""Nested cross-validation, which repeats feature selection and tuning in each outer fold."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np
import sklearn
from joblib import Parallel, delayed

from app.analysis.measurements.ageing import Ageing
from app.analysis.measurements.scoring import judge
from app.analysis.predictors.scorer import Judged, Scorer
from app.domain.arrays import Floats
from app.domain.models.recipes import MIN_PATIENTS_PER_CLASS, Options
from app.domain.models.table import Table
from app.training.cohort import Cohort
from app.training.dataset import Dataset

Progress = Callable[[str, int, int], None]
"""A callback for training's progress. It takes a stage's name, its steps done and its total."""


class Judging(Protocol):
    def judge(self, table: Table) -> Judged: ...


class Scoring(Protocol):
    def score(self, table: Table) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Fit:
    """A trained model's classifiers, with the inputs selected for each.

    `compared` holds extra classifiers, which are evaluated for comparison but are not saved.
    """

    scorer: Scorer
    selected: dict[str, tuple[str, ...]]
    compared: dict[str, Scoring] = field(default_factory=dict)
    ageing: Ageing | None = None

    def judge(self, table: Table) -> Judged:
        log_odds, categories = judge(self.scorer, self.ageing, table)
        table = self.ageing.taken_out(table) if self.ageing else table
        return log_odds | {name: p.score(table) for name, p in self.compared.items()}, categories


_Fitted = TypeVar("_Fitted", bound=Judging)
_Result = TypeVar("_Result")


def out_of_folds(
    fit: Callable[[Dataset], _Fitted], cohort: Cohort, options: Options, progress: Progress
) -> tuple[_Fitted, Judged]:
    """Trains on all the data, and scores each exam by a model trained without its patient."""
    data = cohort.data
    data.require(MIN_PATIENTS_PER_CLASS, "Training", cohort.unusable)
    folds = data.folds(options.seed, options.folds)
    tasks: list[Callable[[], Any]] = [partial(fit, data)]
    tasks += [partial(_held_out, fit, data, *fold) for fold in folds]
    final, *by_fold = in_parallel(tasks, "Fitting and evaluating", progress)
    row_order = np.argsort(np.concatenate([rows for _, rows in folds]))
    log_odds = {k: np.concatenate([s[k] for s, _ in by_fold])[row_order] for k in by_fold[0][0]}
    categories = [category for _, each in by_fold for category in each]
    return final, (log_odds, [categories[i] for i in row_order])


def in_parallel(
    tasks: Sequence[Callable[[], _Result]], stage: str, progress: Progress
) -> Iterator[_Result]:
    """Runs training tasks in parallel, reports progress, and yields their results in order."""
    progress(stage, 0, len(tasks))
    results = Parallel(return_as="generator")(delayed(_unchecked)(task) for task in tasks)
    for done, result in enumerate(results, 1):
        progress(stage, done, len(tasks))
        yield result


def _held_out(fit: Callable[[Dataset], Judging], data: Dataset, training: Any, rows: Any) -> Judged:
    return fit(data.rows(training)).judge(data.table.rows(rows))


def _unchecked(task: Callable[[], _Result]) -> _Result:
    """Runs a task without scikit-learn's input checks, which take longer than a small fit."""
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        return task()
