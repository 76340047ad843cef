import numpy as np
import pytest

from app.analysis.predictors.forms import DiscreteNetwork, Factor
from app.domain.models.table import Table
from app.training.dataset import Dataset
from app.training.learners.classifiers import Logistic
from app.training.learners.components import OnPls, steady_components, unscaled


def test_of_two_equally_good_features_a_model_leans_on_the_one_that_stays_put():
    rng = np.random.default_rng(0)
    ill = np.arange(400) % 2 == 1
    table = Table(("steady", "shaky"), ill[:, None] + rng.normal(size=(400, 2)))
    shaken = Table(table.names, table.values + rng.normal(size=(400, 1)) * [0, 1])
    projection = steady_components(table, [shaken], table.names, 2)
    parts = projection.of(table)
    model = Logistic(parts.names, 0.05, unscaled)(Dataset(parts, ill, np.arange(400)))
    steady, shaky = projection.axes @ model.weights
    assert steady > 0.5
    assert abs(shaky) < steady / 5


def test_the_first_pls_component_is_the_difference_between_the_classes():
    rng = np.random.default_rng(0)
    ill = np.arange(600) % 2 == 1
    table = Table(tuple("abc"), ill[:, None] * [3, -4, 0] + rng.normal(size=(600, 3)))
    learner = OnPls(table.names, 1, Logistic(["component_0"], 1.0))
    (axis,) = learner(Dataset(table, ill, np.arange(600))).projection.axes.T
    assert np.abs(axis / np.linalg.norm(axis)) == pytest.approx([0.6, 0.8, 0], abs=0.05)


@pytest.mark.parametrize(("softness", "expected"), [(0, [1, 1, 5]), (0.1, [1, 3, 5])])
def test_a_soft_network_passes_smoothly_between_bins(softness, expected):
    factor = Factor(("x", "y"), np.array([[0.0, 1.0], [2.0, 5.0]]))
    network = DiscreteNetwork({"x": np.zeros(1), "y": np.zeros(1)}, (factor,), softness)
    rows = Table(("x", "y"), np.array([[-1.0, 1], [0, 1], [1, 1]]))
    assert network.score(rows) == pytest.approx(expected)
