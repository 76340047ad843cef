"""Training Yousefi et al.'s (2014) seven classifiers, which detect RNFL and field progression."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np

from app.analysis.case import Case
from app.analysis.predictors.scorer import BASELINE
from app.analysis.progression.learned import FIELD, RNFL, ProgressionModel, eye_progressed
from app.domain.models.performance import TrainingRecord
from app.domain.models.recipes import Options
from app.domain.results import Category
from app.training.cohort import Cohort
from app.training.dataset import COURSES, Dataset
from app.training.evaluation.metrics import evaluation_of
from app.training.evaluation.nested import Fit, Progress, Scoring, out_of_folds
from app.training.evaluation.validation import auroc
from app.training.learners import ranking, selection, weka
from app.training.learners.cart import Cart, Forest
from app.training.learners.network import BayesianNetwork
from app.training.recipes.headline import fit_headline, scorer_of

_BOTH = (*RNFL, *FIELD)


def cohort_of(cases: Sequence[Case]) -> Cohort:
    """Builds a dataset of follow-up visits, each labelled stable or progressing."""
    cohort = Cohort.of_values(cases, _BOTH, graded=False)
    return replace(cohort, data=replace(cohort.data, classes=COURSES))


def train(
    cases: Sequence[Case], options: Options, progress: Progress
) -> tuple[ProgressionModel, TrainingRecord]:
    cohort = cohort_of(cases)
    data, fit = cohort.data, partial(_fit, seed=options.seed, all_rows=len(cohort.data))
    final, (log_odds, categories) = out_of_folds(fit, cohort, options, progress)
    figures: dict[str, dict[str, float]] = {}
    for key in (key for key in log_odds if "/" in key):
        learner, features = key.split("/")
        figures.setdefault(f"AUROC: {learner}", {})[features] = auroc(data.positive, log_odds[key])
    shown = {k.split("/")[0]: v for k, v in log_odds.items() if k.endswith("/both") or "/" not in k}
    # A case's `place` names its series.
    series = [list(rows) for _, rows in groupby(range(len(data)), lambda i: cohort.cases[i].place)]
    truth = np.array([data.positive[rows[0]] for rows in series])
    calls = {name: scores > 0 for name, scores in shown.items() if name != BASELINE}
    calls["headline at its cut-off"] = np.array(categories) == Category.OUTSIDE_NORMAL_LIMITS
    for name, by_visit in calls.items():
        called = np.array([eye_progressed(by_visit[rows].tolist()) for rows in series])
        rates = {"sensitivity": called[truth].mean(), "specificity": 1 - called[~truth].mean()}
        figures[f"The eye rule: {name}"] = {k: float(v) for k, v in rates.items()}
    evaluation = evaluation_of(data, (shown, categories), cohort.unusable)
    record = TrainingRecord(evaluation, final.selected, figures=figures)
    return ProgressionModel(final.scorer), record


def _fit(data: Dataset, seed: int, all_rows: int) -> Fit:
    """Trains a 60-tree progression forest (Yousefi used 10), and classifiers to compare with it."""
    headline = fit_headline([[Forest(_BOTH, seed, 60, 15)]], data, seed)
    scorer, best = scorer_of(headline, {}, _BOTH, data)
    ranked = selection.most_correlated(data, _BOTH, 10)
    subset = ranking.correlation_based_subset(data, _BOTH)
    if len(data) == all_rows:  # The final fit: only the folds need the compared classifiers.
        by_gain = ranking.by_information_gain(data, _BOTH)[:10]
        selected = {
            "by correlation": ranked,
            "by information gain": by_gain,
            "by CFS": subset,
            BASELINE: [best],
        }
        return Fit(scorer, {name: tuple(each) for name, each in selected.items()})
    sets = {"RNFL": RNFL, "fields": FIELD, "both": _BOTH, "CFS": subset}
    sets |= {f"top {count}": ranked[:count] for count in (1, 2, 10)}
    learners = seven_learners(data, seed)
    compared = {
        f"{k}/{s}": learn(names) for k, learn in learners.items() for s, names in sets.items()
    }
    return Fit(scorer, {}, compared)


def seven_learners(data: Dataset, seed: int) -> dict[str, Callable[[Sequence[str]], Scoring]]:
    """The seven classifiers of Yousefi et al., by name. Each is built from a list of features."""
    return {
        "bayesian_network": lambda names: BayesianNetwork(names, max_parents=1)(data),
        "k_star": lambda names: weka.k_star(names, data),
        "model_tree": lambda names: weka.model_tree(names, data),
        "ensemble_selection": lambda names: weka.ensemble_selection(names, data, seed),
        "alternating_tree": lambda names: weka.alternating_tree(names, data),
        "random_forest": lambda names: Forest(names, seed, 10, 1)(data),
        "cart": lambda names: Cart(names, 0.002)(data),
    }
