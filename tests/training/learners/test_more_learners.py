"""Trees, likelihood models and the RVM, against other people's implementations or closed forms."""

import warnings
from itertools import combinations

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn_rvm import EMRVC

from app.domain.models.table import Table
from app.training.dataset import Dataset
from app.training.evaluation.validation import auroc
from app.training.learners import selection
from app.training.learners.c45 import C45, Bagged, Boosted, best_split
from app.training.learners.cart import Cart, Forest
from app.training.learners.classifiers import BestSingle, Lda, LinearSvm
from app.training.learners.glm import Gam, Glm
from app.training.learners.rvm import Rvm
from tests.training.learners.test_learners import DATA, NAMES, NEW, X, Y, simulated, z_scores

PRIOR = np.log(Y.sum() / (~Y).sum())


def dataset(positive, **columns):
    table = Table(tuple(columns), np.column_stack(list(columns.values())))
    return Dataset(table, positive, np.arange(len(positive)))


@pytest.mark.parametrize(
    ("ours", "source"),
    [
        (Lda(NAMES), LinearDiscriminantAnalysis(priors=[0.5, 0.5])),
        (LinearSvm(NAMES, 1), LinearSVC(class_weight="balanced", dual=False)),
    ],
)
def test_a_linear_export_is_its_source(ours, source):
    expected = source.fit(z_scores(X), Y).decision_function(z_scores(NEW.table.values))
    np.testing.assert_allclose(ours(DATA).score(NEW.table), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("ours", "source"),
    [
        (Cart(NAMES, 0.002), DecisionTreeClassifier(min_samples_leaf=7, ccp_alpha=0.002)),
        (Forest(NAMES, 0, 9), RandomForestClassifier(9, min_samples_leaf=5)),
    ],
)
def test_a_tree_export_is_its_source(ours, source):
    source.set_params(class_weight="balanced", random_state=0).fit(X, Y)
    expected = source.predict_proba(NEW.table.values)[:, 1] - 0.5
    np.testing.assert_allclose(ours(DATA).score(NEW.table), expected, atol=1e-9)


def test_the_glm_and_its_aic_are_statsmodels():
    source = sm.Logit(Y, sm.add_constant(z_scores(X))).fit(disp=False)
    model, aic = Glm(NAMES).with_aic(DATA)
    expected = source.predict(sm.add_constant(z_scores(NEW.table.values)))
    np.testing.assert_allclose(expit(model.score(NEW.table) + PRIOR), expected, atol=1e-3)
    assert aic == pytest.approx(source.aic, abs=0.01)


def test_the_gam_recovers_a_curve_and_a_stiff_one_is_the_glm():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 4000)
    data = dataset(rng.random(4000) < expit(x**2 - 4 / 3), x=x)
    grid = np.linspace(-1.8, 1.8, 7)
    found = Gam(["x"], 1)(data).score(Table(("x",), grid[:, None]))
    np.testing.assert_allclose(found, grid**2 - 4 / 3, atol=0.35)
    stiff = Gam(NAMES, 1e8, 1e-4)(DATA).score(NEW.table)
    np.testing.assert_allclose(stiff, Glm(NAMES)(DATA).score(NEW.table), atol=0.01)


def test_selection_keeps_what_tells_and_drops_the_rest():
    subsets = [list(each) for size in (1, 2, 3, 4) for each in combinations(range(4), size)]
    best = min(
        subsets, key=lambda s: sm.Logit(Y, sm.add_constant(z_scores(X)[:, s])).fit(disp=0).aic
    )
    assert selection.backward_by_aic(NAMES, Glm, DATA) == [NAMES[i] for i in best] != list(NAMES)
    assert BestSingle(NAMES)(DATA).inputs.names == ("signal",)
    assert selection.most_correlated(DATA, NAMES, 1) == ["signal"]
    md = np.where(np.arange(600) < 50, -X[:, 3], np.nan)
    with_md = dataset(Y, **dict(zip(NAMES, X.T, strict=True)), md_db=md)
    assert selection.most_correlated(with_md, NAMES, 1) == ["noise"]


def test_the_rvm_agrees_with_sklearn_rvm_and_is_as_sparse():
    data = DATA.rows(np.arange(250))
    ours = Rvm(NAMES)(data)
    with warnings.catch_warnings(action="ignore"):
        source = EMRVC(kernel="rbf", gamma=1 / 8).fit(ours.inputs.read(data.table), data.positive)
        expected = source.predict_proba(ours.inputs.read(NEW.table))[:, 1]
    found = expit(ours.score(NEW.table) + np.log(data.positive.sum() / (~data.positive).sum()))
    assert np.abs(found - expected).mean() < 0.04
    assert np.corrcoef(found, expected)[0, 1] > 0.97
    assert len(ours.vectors) <= len(source.relevance_vectors_) + 3


def test_c45_prefers_the_gain_ratio_among_splits_of_good_gain():
    """By hand: `even` gains 0.278 bits of 1, `narrow` 0.236 of 0.722, and `weak` 0.029 of 1."""
    row = np.arange(100)
    positive = row < 50
    columns = {"even": (row >= 10) & (row < 60), "narrow": row < 20, "weak": (row + 30) % 100 > 49}
    x = np.column_stack(list(columns.values())).astype(float)
    assert best_split(x, positive, np.ones(100), 2) == (1, 0.5)
    assert best_split(x, positive, np.ones(100), 25) == (0, 0.5)


def test_c45_finds_a_planted_rule_and_prunes_splits_that_change_no_verdict():
    rng = np.random.default_rng(0)
    a, b, c = rng.random((3, 1500))
    data = dataset(((a > 0.3) & (b > 0.3)) ^ (rng.random(1500) < 0.2 * (c > 0.5)), a=a, b=b, c=c)
    tree, grown = (C45("abc", 2, pruned)(data) for pruned in (True, False))
    assert len(tree.nodes) < len(grown.nodes)
    path = tree.path(Table.of({"a": 0.8, "b": 0.7, "c": 0.5}))
    assert {name: round(limit, 1) for name, _, limit in path[:2]} == {"a": 0.3, "b": 0.3}


def test_bagging_and_boosting_beat_the_single_tree():
    new, tree = simulated(2000, 5), C45(NAMES, 20)
    single, *ensembles = (
        auroc(new.positive, learner(DATA).score(new.table))
        for learner in (tree, Bagged(tree, 25, 0), Boosted(tree, 15))
    )
    assert min(ensembles) > single > 0.75
