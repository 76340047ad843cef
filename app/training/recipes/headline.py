"""Training a model's main classifier, and its cut-offs for borderline and abnormal results."""

from collections.abc import Sequence

import numpy as np

from app.analysis.predictors.forms import Mix, Predictor
from app.analysis.predictors.scorer import Headline, Scorer
from app.domain.arrays import Floats
from app.training.dataset import Dataset
from app.training.evaluation.validation import best_of, calibrated, out_of_fold
from app.training.learners.classifiers import BestSingle, Learner

BORDERLINE_SPECIFICITY = 0.80
OUTSIDE_SPECIFICITY = 0.95
HEALTHY_PERCENTILES = (2.5, 50, 97.5)

_REPEATS = 3


def fit_headline(grids: Sequence[Sequence[Learner]], data: Dataset, seed: int) -> Headline:
    """Tunes several kinds of classifier, and averages them into a model's main score."""
    return headline_of([best_of(grid, data, seed) for grid in grids], data, seed)


def headline_of(best: Sequence[tuple[Learner, Floats]], data: Dataset, seed: int) -> Headline:
    """Averages several classifiers into a model's main score, and sets its cut-offs.

    Each classifier is scaled by the SD of its cross-validated scores. The cut-offs for borderline
    and abnormal results are percentiles of healthy eyes' scores.
    """
    weights = tuple(1 / len(best) / (float(scores.std()) or 1.0) for _, scores in best)

    def averaged(part: Dataset) -> Mix:
        return Mix(tuple(learner(part) for learner, _ in best), weights)

    # Several fresh sets of folds, since the 95th percentile of a few hundred eyes is unsteady.
    repeats = np.array([out_of_fold(averaged, data, seed + 1 + k) for k in range(_REPEATS)])
    predictor = calibrated(averaged, data, repeats.mean(axis=0))
    healthy = predictor.weights[0] * repeats[:, ~data.positive] + predictor.bias
    borderline, outside = np.quantile(healthy, [BORDERLINE_SPECIFICITY, OUTSIDE_SPECIFICITY])
    return Headline(predictor, float(borderline), float(outside))


def scorer_of(
    headline: Headline, classifiers: dict[str, Predictor], names: Sequence[str], data: Dataset
) -> tuple[Scorer, str]:
    """Builds a `Scorer` from trained classifiers, adding each input's range in healthy eyes.

    Also returns the name of the single input that best detects glaucoma.
    """
    baseline = BestSingle(names)(data)
    ranges = np.percentile(data.table.columns(names)[~data.positive], HEALTHY_PERCENTILES, axis=0)
    healthy = dict(zip(names, zip(*ranges.round(4).tolist(), strict=True), strict=True))
    return Scorer(headline, classifiers, baseline, healthy), baseline.inputs.names[0]
