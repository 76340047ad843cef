import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

from app.domain.models.table import Table
from app.training.learners import boosting


def test_stored_trees_score_as_scikit_learns_do():
    rng = np.random.default_rng(0)
    known, new = rng.normal(size=(2, 500, 3))
    model = HistGradientBoostingClassifier(max_iter=20).fit(known, known[:, 0] * known[:, 1] > 0.2)
    stored = boosting.exported(model, ("a", "b", "c"))
    assert stored.score(Table(("a", "b", "c"), new)) == pytest.approx(model.decision_function(new))
