"""Stage 2 of Abidi et al.: selecting among 254 Zernike magnitudes, and classifying by them."""

from dataclasses import dataclass

from app.analysis.predictors.forms import Predictor
from app.analysis.topography.zernike import MAX_ORDER, magnitude_names
from app.domain.models.performance import OrderAccuracy
from app.domain.models.recipes import Options
from app.training.dataset import Dataset
from app.training.evaluation.validation import tuned
from app.training.learners import selection
from app.training.learners.classifiers import Logistic, Mlp
from app.training.learners.network import BayesianNetwork


@dataclass(frozen=True, eq=False)
class MagnitudeClassifiers:
    """The three classifiers of Abidi et al., and the Zernike magnitudes selected for them.

    `unordered_network` is a fourth, for comparison: a Bayesian network whose inputs were not ranked
    first.
    """

    classifiers: dict[str, Predictor]
    unordered_network: Predictor
    by_order: list[OrderAccuracy]
    moments: list[str]


def fit_magnitude_classifiers(data: Dataset, options: Options) -> MagnitudeClassifiers:
    seed = options.seed
    by_order = selection.accuracy_by_order(data, seed, options.stop_at_accuracy)
    order = selection.best_order(by_order)
    subset = magnitude_names(order)
    blanket = list(BayesianNetwork(subset)(data).cuts) or list(magnitude_names(2))
    added = []
    if options.add_high_orders:
        higher = magnitude_names(MAX_ORDER)[len(subset) :]
        added = selection.forward_selection(
            blanket, higher, lambda names: Logistic(names, 1.0), data,
            limit=options.add_high_orders, seed=seed,
        )  # fmt: skip
    moments = [*blanket, *added]

    networks = (BayesianNetwork([*subset, *added], ordered) for ordered in (True, False))
    network, unordered = (tuned([each], data, seed) for each in networks)
    classifiers: dict[str, Predictor] = {
        "magnitude_network": network,
        "magnitude_svm": tuned(selection.svm_grid(moments), data, seed),
        "magnitude_mlp": tuned([Mlp(moments, seed, d) for d in (0.1, 0.3, 1.0, 3.0)], data, seed),
    }
    return MagnitudeClassifiers(classifiers, unordered, by_order, moments)
