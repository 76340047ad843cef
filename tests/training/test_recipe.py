from dataclasses import replace

import numpy as np
import pytest

from app.formats.manifest import read_manifest
from app.services.local_scans import labelled_scans
from app.training import selection, zernike_recipe
from app.training.cohort import measure_cohort
from app.training.magnitude_route import RouteOptions
from tests.samples import write_cohort


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    manifest = write_cohort(tmp_path_factory.mktemp("cohort"), range(70))
    return measure_cohort(labelled_scans(read_manifest(manifest)), seed=0)


def test_labels_shuffled_between_patients_give_chance(cohort):
    """A patient's two discs are near copies, so any leak between folds would show here."""
    labels = np.random.default_rng(0).permutation(70) % 2 == 1
    shuffled = replace(cohort, data=replace(cohort.data, positive=labels[cohort.data.patients]))
    options = RouteOptions(stop_at_accuracy=0.0)
    _, record = zernike_recipe.train(shuffled, options, 0, lambda *_: None)
    for performance in record.evaluation.scores.values():
        assert performance.auroc.value == pytest.approx(0.5, abs=0.15)


def test_the_wrapper_tries_all_29_subsets_unless_told_to_stop(cohort):
    data = cohort.data.rows(np.arange(40))
    tried = selection.accuracy_by_order(data, seed=0)
    assert [subset.order for subset in tried] == list(range(2, 31))
    best = max(subset.best for subset in tried)
    stopped = selection.accuracy_by_order(data, seed=0, stop_at_accuracy=best)
    assert stopped == tried[: len(stopped)]
    assert stopped[-1].order == min(subset.order for subset in tried if subset.best == best)
