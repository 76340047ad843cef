"""Each stored form is held equal to the library model that it came from."""

import numpy as np
import pandas as pd
import pytest
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.parameter_estimator import DiscreteBayesianEstimator
from scipy.special import expit, logit
from sklearn.covariance import LedoitWolf
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.utils.class_weight import compute_sample_weight

from app.analysis.predictors.forms import Mix
from app.domain.models.table import Table
from app.training.dataset import Dataset
from app.training.evaluation.validation import calibrated, out_of_fold
from app.training.learners.classifiers import Logistic, Mahalanobis, Mlp, Svm
from app.training.learners.network import CLASS, BayesianNetwork
from app.training.learners.selection import forward_selection

NAMES = ("signal", "echo", "second", "noise")


def simulated(n, seed):
    """`echo` depends on the class only through `signal`. Three in four rows are positive."""
    rng = np.random.default_rng(seed)
    positive = rng.random(n) < 0.75
    signal = rng.normal(1.5 * positive)
    columns = [
        signal,
        signal + rng.normal(0, 0.7, n),
        rng.normal(1.0 * positive),
        rng.normal(size=n),
    ]
    return Dataset(Table(NAMES, np.column_stack(columns)), positive, np.arange(n) // 2)


DATA, NEW = simulated(600, 0), simulated(40, 1)
X, Y = DATA.table.values, DATA.positive


def z_scores(values):
    return StandardScaler().fit(X).transform(values).clip(-3, 3)


def test_logistic():
    source = LogisticRegression(C=0.3, class_weight="balanced").fit(z_scores(X), Y)
    expected = source.decision_function(z_scores(NEW.table.values))
    np.testing.assert_allclose(Logistic(NAMES, 0.3)(DATA).score(NEW.table), expected, atol=1e-9)


def test_svm():
    stored = Svm(NAMES, 2, 0.5)(DATA)
    source = SVC(C=2, gamma=stored.gamma, class_weight="balanced").fit(z_scores(X), Y)
    expected = source.decision_function(z_scores(NEW.table.values))
    np.testing.assert_allclose(stored.score(NEW.table), expected, atol=1e-6)


def test_mlp():
    stored = Mlp(NAMES, seed=3, decay=5)(DATA)
    scaler = MinMaxScaler((-1, 1), clip=True).fit(X)
    source = MLPClassifier((3,), "tanh", solver="lbfgs", alpha=5, random_state=3)
    source.fit(scaler.transform(X), Y, compute_sample_weight("balanced", Y))
    expected = source.predict_proba(scaler.transform(NEW.table.values))[:, 1]
    np.testing.assert_allclose(expit(stored.score(NEW.table)), expected, atol=1e-4)


def test_distance():
    scaler = StandardScaler().fit(X)
    squared = LedoitWolf().fit(scaler.transform(X)).mahalanobis(scaler.transform(NEW.table.values))
    np.testing.assert_allclose(Mahalanobis(NAMES)(DATA).score(NEW.table), np.sqrt(squared / 4))


def test_the_network_gives_pgmpys_posterior_less_the_prior_even_beyond_its_bins():
    cuts, states, parents = BayesianNetwork(NAMES).search(DATA)
    network = DiscreteBayesianNetwork([(p, child) for child, own in parents.items() for p in own])
    network.fit(pd.DataFrame(states), estimator=DiscreteBayesianEstimator(prior_type="K2"))
    ours = BayesianNetwork(NAMES)(DATA)
    assert set(ours.cuts) == set(network.get_markov_blanket(CLASS))
    table = Table(NAMES, np.vstack([NEW.table.values[:10], np.full(4, 1e9), np.full(4, -1e9)]))
    inference, prior = VariableElimination(network), network.get_cpds(CLASS).values[1]
    for row, score in zip(table.values, ours.score(table), strict=True):
        evidence = {name: int((row[NAMES.index(name)] > cuts[name]).sum()) for name in cuts}
        posterior = inference.query([CLASS], evidence, show_progress=False).values[1]
        assert score == pytest.approx(logit(posterior) - logit(prior))


def test_the_markov_blanket_drops_noise_and_what_another_feature_explains():
    data = simulated(5000, 0)
    signal = np.sign(data.table.values[:, 0] - 0.75)
    echo = signal * np.random.default_rng(5).choice([1, -1], 5000, p=[0.9, 0.1])
    data.table.values[:, :2] = np.column_stack([signal, echo])
    assert set(BayesianNetwork(NAMES)(data).cuts) == {"signal", "second"}


def test_calibration_recovers_the_true_likelihood_ratio_at_even_odds():
    def learner(part):
        return Mix((Logistic(["signal"], 1)(part),), weights=(0.1,), bias=3)

    data = simulated(4000, 2)
    stored = calibrated(learner, data, out_of_fold(learner, data, seed=0))
    signal = np.array([-0.5, 0.75, 2])
    found = stored.score(Table(("signal",), signal[:, None]))
    # For unit normals at 0 and 1.5, the log likelihood ratio is 1.5 (x - 0.75).
    np.testing.assert_allclose(found, 1.5 * (signal - 0.75), atol=0.2)


def test_no_patient_is_on_both_sides_of_a_fold():
    folds = DATA.folds(seed=0)
    assert sorted(np.concatenate([held_out for _, held_out in folds])) == list(range(600))
    for training, held_out in folds:
        assert not set(DATA.patients[training]) & set(DATA.patients[held_out])


def test_forward_selection_adds_only_what_helps():
    added = forward_selection(
        ["signal"], ["noise", "echo", "second"], lambda names: Logistic(names, 1), DATA,
        limit=3, seed=0,
    )  # fmt: skip
    assert added == ["second"]
