"""Performance figures, with intervals that allow for two eyes of one patient."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import expit

from app.domain.arrays import Bools, Floats, Ints
from app.domain.performance import CutOff, Estimate, Evaluation, Performance
from app.domain.results import Category
from app.training.dataset import even_weights
from app.training.validation import platt

_RESAMPLES = 2000


class Judge:
    """Measures scores against one set of labels, with the same resamples for every figure."""

    def __init__(self, positive: Bools, patients: Ints) -> None:
        self._positive = positive
        _, self._patients = np.unique(patients, return_inverse=True)
        n = int(self._patients.max()) + 1
        draws = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), _RESAMPLES)
        # Row 0 is the sample itself.
        weights = np.vstack([np.ones(n), draws])[:, self._patients]
        self._weights = weights[
            weights[:, positive].any(axis=1) & weights[:, ~positive].any(axis=1)
        ]

    def evaluation(
        self, log_odds: Mapping[str, Floats], categories: Sequence[Category], unusable: int
    ) -> Evaluation:
        outside = np.array([c is Category.OUTSIDE_NORMAL_LIMITS for c in categories])
        borderline = np.array([c is Category.BORDERLINE for c in categories])
        return Evaluation(
            healthy=int((~self._positive).sum()),
            glaucoma=int(self._positive.sum()),
            patients=int(self._patients.max()) + 1,
            unusable=unusable,
            scores={name: self.performance(scores) for name, scores in log_odds.items()},
            cut_offs={
                Category.BORDERLINE: self.cut_off(borderline | outside),
                Category.OUTSIDE_NORMAL_LIMITS: self.cut_off(outside),
            },
        )

    def performance(self, log_odds: Floats) -> Performance:
        called, probability = log_odds > 0, expit(log_odds)
        rates, even = self.cut_off(called), even_weights(self._positive)
        slope, intercept = platt(self._positive, log_odds)
        tenth = np.minimum((probability * 10).astype(int), 9)
        misfit = np.bincount(tenth, even * (probability - self._positive))
        return Performance(
            auroc=self.auroc(log_odds),
            sensitivity=rates.sensitivity,
            specificity=rates.specificity,
            accuracy=self._share(called == self._positive, np.ones_like(called)),
            brier=float(np.average((probability - self._positive) ** 2, weights=even)),
            calibration_slope=slope,
            calibration_intercept=intercept,
            calibration_error=float(np.abs(misfit).sum() / even.sum()),
        )

    def cut_off(self, called: Bools) -> CutOff:
        return CutOff(self._share(called, self._positive), self._share(~called, ~self._positive))

    def auroc(self, scores: Floats) -> Estimate:
        order = np.argsort(scores[~self._positive])
        healthy, cases = scores[~self._positive][order], scores[self._positive]
        below = np.pad(self._weights[:, ~self._positive][:, order].cumsum(axis=1), [(0, 0), (1, 0)])
        beaten = below[:, np.searchsorted(healthy, cases, "left")]
        beaten += below[:, np.searchsorted(healthy, cases, "right")]
        weights = self._weights[:, self._positive]
        return _estimate((weights * beaten).sum(axis=1) / (2 * weights.sum(axis=1) * below[:, -1]))

    def _share(self, hit: Bools, among: Bools) -> Estimate:
        return _estimate(self._weights @ (hit & among) / (self._weights @ among))


def _estimate(values: Floats) -> Estimate:
    low, high = np.percentile(values[1:], [2.5, 97.5])
    return Estimate(float(values[0]), float(low), float(high))
