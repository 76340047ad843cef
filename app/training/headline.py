"""The headline score: a linear and a kernel model of the disc's whole shape, averaged."""

from collections.abc import Sequence

import numpy as np

from app.analysis.predictors.forms import Mix
from app.analysis.topography.scoring import Headline
from app.analysis.topography.zernike import magnitude_names, signed_names
from app.training.dataset import Dataset
from app.training.learners import Logistic, Svm
from app.training.validation import best_of, calibrated, out_of_fold

BORDERLINE_SPECIFICITY = 0.80
OUTSIDE_SPECIFICITY = 0.95

_ORDER = 6
"""Higher orders add little but noise, and differ between devices of different sharpness."""

_REPEATS = 3


def shape_names(all_names: Sequence[str]) -> list[str]:
    """Low-order moments with the cup model, the morphology and the profile."""
    others = [name for name in all_names if not name.startswith("z_")]
    return [*magnitude_names(_ORDER), *signed_names(_ORDER), *others]


def fit_headline(data: Dataset, seed: int) -> Headline:
    names = shape_names(data.table.names)
    linear, linear_scores = best_of([Logistic(names, c) for c in (0.02, 0.04)], data, seed)
    kernel, kernel_scores = best_of([Svm(names, c, 0.15) for c in (1.5, 3.0)], data, seed)
    weights = tuple(0.5 / (float(s.std()) or 1.0) for s in (linear_scores, kernel_scores))

    def both(part: Dataset) -> Mix:
        return Mix((linear(part), kernel(part)), weights)

    # Fresh folds, and several sets of them: the 95% point of a few hundred eyes is unsteady.
    repeats = np.array([out_of_fold(both, data, seed + 1 + k) for k in range(_REPEATS)])
    predictor = calibrated(both, data, repeats.mean(axis=0))
    healthy = predictor.weights[0] * repeats[:, ~data.positive] + predictor.bias
    borderline, outside = np.quantile(healthy, [BORDERLINE_SPECIFICITY, OUTSIDE_SPECIFICITY])
    return Headline(predictor, float(borderline), float(outside))
