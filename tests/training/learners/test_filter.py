from math import factorial, log

import numpy as np
import pandas as pd
import pytest
from pgmpy.structure_score import K2

from app.training.learners.discretise import mdlp_cuts
from app.training.learners.k2 import k2_score, k2_search


def test_mdlp_cuts_where_the_class_changes():
    values = np.random.default_rng(0).permutation(300).astype(float)
    assert mdlp_cuts(values, (values >= 100) & (values < 220)).tolist() == [99.5, 219.5]


@pytest.mark.parametrize("values", [np.ones(400), np.random.default_rng(1).normal(size=400)])
def test_mdlp_leaves_an_uninformative_feature_whole(values):
    assert mdlp_cuts(values, np.random.default_rng(2).random(400) < 0.7).size == 0


def random_states(n, count, seed=0):
    rng = np.random.default_rng(seed)
    return {name: rng.integers(0, 4, n) for name in "abcdefg"[:count]}


def test_the_k2_score_is_pgmpys_on_a_fully_populated_table():
    states = random_states(2000, 3)
    expected = K2(pd.DataFrame(states)).local_score("a", ("b", "c"))
    assert k2_score(states, "a", ["b", "c"]) == pytest.approx(expected)


def test_the_k2_score_gives_nothing_for_parent_combinations_that_never_occur():
    states = {"child": np.array([0, 0, 2, 1]), "parent": np.array([0, 0, 0, 3])}
    # Cooper and Herskovits' product over the two parent states that occur, with r = 3.
    expected = factorial(2) / factorial(5) * 2 * factorial(2) / factorial(3)
    assert k2_score(states, "child", ["parent"]) == pytest.approx(log(expected))


def test_k2_finds_the_true_parents_among_earlier_variables_only():
    states = random_states(3000, 4)
    states["e"] = states["a"] + (states["c"] > 1)
    assert k2_search(states, "abcde", 3) == {"a": [], "b": [], "c": [], "d": [], "e": ["a", "c"]}
    assert k2_search(states, "abcde", 1)["e"] == ["a"]
    assert k2_search(states, "eabcd", 3)["e"] == []
