"""The `zernike` recipe: the paper's route, the headline and the gate, evaluated by nested folds."""

from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np
from joblib import Parallel, delayed, parallel_config

from app.analysis.topography.scoring import Headline, TopographyModel
from app.domain.performance import TrainingRecord
from app.training.cohort import Cohort
from app.training.dataset import Dataset
from app.training.gate import fit_gate
from app.training.headline import fit_headline
from app.training.magnitude_route import Route, RouteOptions, fit_route
from app.training.metrics import Judge

_UNORDERED = "unordered_network"


@dataclass(frozen=True, eq=False)
class _Fit:
    headline: Headline
    route: Route


def train(
    cohort: Cohort, options: RouteOptions, seed: int, progress: Callable[[int, int], None]
) -> tuple[TopographyModel, TrainingRecord]:
    """The whole procedure runs once in each outer fold and once on all the data.

    `progress` is told how many of how many steps are done.
    """
    data, folds = cohort.data, cohort.data.folds(seed)
    parts = [*(data.rows(training) for training, _ in folds), data]
    fits: list[_Fit] = []
    progress(0, len(parts) + 1)
    with parallel_config("loky", inner_max_num_threads=1):
        jobs = (delayed(_fit)(part, options, seed) for part in parts)
        for fit in Parallel(n_jobs=-1, return_as="generator")(jobs):
            fits.append(fit)
            progress(len(fits), len(parts) + 1)
    final = fits.pop()
    gate = fit_gate(data, cohort.copies, seed)
    progress(len(parts) + 1, len(parts) + 1)

    held_out = [data.table.rows(rows) for _, rows in folds]
    by_fold = [
        {
            name: predictor.score(table)
            for name, predictor in {
                "headline": fit.headline.predictor,
                **fit.route.classifiers,
                _UNORDERED: fit.route.unordered_network,
            }.items()
        }
        for fit, table in zip(fits, held_out, strict=True)
    ]
    categories = [
        fit.headline.category(score)
        for fit, scores in zip(fits, by_fold, strict=True)
        for score in scores["headline"]
    ]
    log_odds = {name: np.concatenate([scores[name] for scores in by_fold]) for name in by_fold[0]}
    tested = data.rows(np.concatenate([rows for _, rows in folds]))
    judge = Judge(tested.positive, tested.patients)
    record = TrainingRecord(
        unordered_network=judge.performance(log_odds.pop(_UNORDERED)),
        evaluation=judge.evaluation(log_odds, categories, cohort.unusable),
        by_order=tuple(final.route.by_order),
        order=final.route.order,
        moments=tuple(final.route.moments),
        options=asdict(options),
    )
    return TopographyModel(final.headline, final.route.classifiers, gate), record


def _fit(data: Dataset, options: RouteOptions, seed: int) -> _Fit:
    return _Fit(fit_headline(data, seed), fit_route(data, options, seed))
