"""Training the classifiers of optic disc shape whose average gives the glaucoma probability."""

from collections.abc import Sequence
from dataclasses import replace

from app.analysis.predictors.forms import Predictor, Projected, component_names
from app.analysis.predictors.scorer import Headline
from app.analysis.topography import between_vessels
from app.analysis.topography.features import shape_names
from app.domain.models.table import Table
from app.training.dataset import Dataset
from app.training.evaluation.validation import best_of, calibrated
from app.training.learners.classifiers import Learner, Logistic, Mlp, Svm
from app.training.learners.components import OnPls, steady_components, unscaled
from app.training.learners.network import BayesianNetwork
from app.training.recipes.headline import headline_of

_COMPONENTS = 100


def fit_classifiers(
    data: Dataset, scanned: Sequence[Table], seed: int
) -> tuple[Headline, dict[str, Predictor]]:
    """Trains the disc classifiers (Bayesian network, SVM, MLP) and the score that combines them.

    Each table in `scanned` repeats the rows of `data` with simulated scanner effects.
    """
    # The `ring_` features repeat those measured between the vessels, but vessels disturb them.
    features = [name for name in shape_names(data.table.names) if not name.startswith("ring_")]
    features += between_vessels.NAMES
    projection = steady_components(data.table, scanned, features, _COMPONENTS)
    data = replace(data, table=projection.of(data.table))
    best = {name: best_of(grid, data, seed) for name, grid in _grids(data, seed).items()}
    headline = headline_of(list(best.values()), data, seed)
    classifiers: dict[str, Predictor] = {
        name: Projected(projection, calibrated(learner, data, scores))
        for name, (learner, scores) in best.items()
        if name != "logistic"
    }
    return replace(headline, predictor=Projected(projection, headline.predictor)), classifiers


def _grids(data: Dataset, seed: int) -> dict[str, list[Learner]]:
    """The hyperparameters to try for each disc classifier. All are strongly regularised."""
    names = data.table.names
    return {
        "bayesian_network": [OnPls(names, 3, BayesianNetwork(component_names(3), softness=0.5))],
        "svm": [Svm(names, c, 0.06, unscaled) for c in (1.5, 2.5)],
        "mlp": [Mlp(names, seed, decay, unscaled) for decay in (24.0, 36.0)],
        "logistic": [Logistic(names, c, unscaled) for c in (0.04, 0.07)],
    }
