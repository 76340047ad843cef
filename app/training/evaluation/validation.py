"""Inner cross-validation, to tune a classifier's settings and calibrate its scores."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from app.analysis.predictors.forms import Mix
from app.domain.arrays import Bools, Floats
from app.training.dataset import Dataset, even_weights
from app.training.learners.classifiers import Learner


def out_of_fold(learner: Learner, data: Dataset, seed: int) -> Floats:
    scores = np.empty(len(data))
    for training, held_out in data.folds(seed):
        scores[held_out] = learner(data.rows(training)).score(data.table.rows(held_out))
    return scores


def auroc(positive: Bools, scores: Floats) -> float:
    """The AUROC, computed from ranks. scikit-learn's version is too slow for feature selection."""
    healthy, cases = np.sort(scores[~positive]), scores[positive]
    beaten = np.searchsorted(healthy, cases, "left") + np.searchsorted(healthy, cases, "right")
    return float(beaten.mean() / (2 * len(healthy)))


def balanced_accuracy(positive: Bools, scores: Floats) -> float:
    return float(np.average((scores > 0) == positive, weights=even_weights(positive)))


def best_of(learners: Sequence[Learner], data: Dataset, seed: int) -> tuple[Learner, Floats]:
    """Returns the learner with the best AUROC, and that learner's cross-validated scores."""
    tried = [(learner, out_of_fold(learner, data, seed)) for learner in learners]
    return max(tried, key=lambda trial: auroc(data.positive, trial[1]))


def platt(positive: Bools, scores: Floats) -> tuple[float, float]:
    """Platt scaling: the slope and intercept that turn scores into log odds at even prior odds."""
    spread = float(scores.std()) or 1.0
    model = LogisticRegression(C=10, class_weight="balanced")
    model.fit(scores[:, None] / spread, positive)
    return float(model.coef_[0, 0]) / spread, float(model.intercept_[0])


def calibrated(learner: Learner, data: Dataset, held_out_scores: Floats) -> Mix:
    """Trains a classifier on all of `data`, and calibrates it on its cross-validated scores."""
    slope, intercept = platt(data.positive, held_out_scores)
    # A learner that is worse than chance out of fold has learnt nothing; it is not turned around.
    if slope <= 0:
        slope = intercept = 0.0
    return Mix((learner(data),), (slope,), intercept)


def tuned(learners: Sequence[Learner], data: Dataset, seed: int) -> Mix:
    """Trains and calibrates whichever of the learners has the best cross-validated AUROC."""
    learner, scores = best_of(learners, data, seed)
    return calibrated(learner, data, scores)
