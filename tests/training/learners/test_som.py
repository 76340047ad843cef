import numpy as np
import pytest

from app.analysis.topography.hexagons import u_matrix, unit_distances
from app.domain.models.table import Table
from app.training.dataset import Dataset
from app.training.learners import som
from app.training.recipes import subtypes_recipe

DATA = np.random.default_rng(0).random((200, 4)) * [3, 2, 1, 0.5]


@pytest.mark.parametrize("shape", [(6, 5), (7, 4)])
def test_the_batch_rule_is_minisoms(shape):
    radii = np.array([3, 2, 1.5, 1])
    expected = start = som.linear_start(DATA, shape)
    for radius in radii:
        oracle = som.minisom(expected, radius, rate=1)
        oracle.train_batch_offline(DATA, 1)
        expected = oracle.get_weights()
    found = som.batch(DATA, start, radii)
    np.testing.assert_allclose(found, expected, atol=1e-9)
    assert som.quantisation_error(DATA, found) == pytest.approx(oracle.quantization_error(DATA))


def test_the_u_matrix_is_minisoms_where_that_is_right():
    codebook = np.random.default_rng(1).random((6, 5, 3))
    found = u_matrix(codebook)
    expected = som.minisom(codebook, 1, 1).distance_map(scaling="mean")
    np.testing.assert_allclose(found / found.max(), expected)


@pytest.mark.parametrize("columns", [4, 5])
def test_an_inner_unit_has_six_neighbours(columns):
    neighbours = np.isclose(unit_distances(6, columns), 1).sum(axis=1).reshape(6, columns)
    assert (neighbours[1:-1, 1:-1] == 6).all()


@pytest.mark.parametrize("options", [{}, {"linear_start": False}, {"rates": (0.5, 0.05)}])
def test_every_kind_of_training_orders_the_map_along_the_data(options):
    codebook = som.train_map(DATA, som.Plan((9, 5), (5, 2), (10, 20), **options), seed=0)
    steps = np.diff(codebook[..., 0].mean(axis=1))
    assert (steps > 0).all() or (steps < 0).all()
    assert som.quantisation_error(DATA, codebook) < 0.5


def test_bic_finds_the_number_of_planted_clusters():
    planted = np.repeat(np.arange(3), 80)
    units = np.random.default_rng(0).normal(size=(240, 3)) + 9 * np.eye(3)[planted]
    cluster, shortfall = subtypes_recipe.cluster_units(units, seed=0)
    assert (list(shortfall), shortfall[3]) == (list(range(2, 11)), 0)
    assert len(set(zip(planted, cluster, strict=True))) == 3


def test_the_best_map_is_kept_and_subtypes_rise_with_damage():
    rng = np.random.default_rng(0)
    ill = np.arange(200) % 2 == 0
    cups = rng.normal(np.where(ill[:, None], [900, 700], [300, 350]), 30)
    names = ("cup_depth_um", "cup_radius_um")
    plans = [som.Plan((2, 2), (1, 1), (2, 2)), som.Plan((8, 5), (4, 2), (10, 20))]
    data = Dataset(Table(names, cups), ill, np.arange(200))
    model, record = subtypes_recipe.fit_subtypes(data, names, 0, lambda *_: None, plans)
    assert model.codebook.shape == (8, 5, 2)
    errors = record.figures["Quantisation error by map"]
    assert errors["M2"] < errors["M1"]
    small, large = (model.place(dict(zip(names, c, strict=True))) for c in ([300, 350], [900, 700]))
    assert model.subtypes[small.subtype - 1].glaucoma_share == 0
    assert model.subtypes[large.subtype - 1].glaucoma_share == 1
    assert model.subtypes[large.subtype - 1].cup_depth_um == pytest.approx(900, abs=60)
    assert small.subtype < large.subtype
    assert sum(subtype.eyes for subtype in model.subtypes) == 200
    assert model.place({"cup_depth_um": 0, "cup_radius_um": None}).features.tolist() == [0, 0]
