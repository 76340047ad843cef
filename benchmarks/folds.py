"""Real scans, each with a model that has never seen its patient."""

import numpy as np
from joblib import Parallel, delayed

from app.analysis.topography.scoring import TopographyModel, analyse
from app.domain.results import ModelInfo
from app.formats.manifest import read_manifest
from app.services.local_scans import labelled_scans
from app.training.cohort import measure_cohort
from app.training.gate import fit_gate
from app.training.headline import fit_headline

INFO = ModelInfo("fold", "", "the other folds")


def out_of_fold(manifest, trial):
    """The labelled scans, and for each the result of `trial(scan, analyse_scan, rng)`."""
    cases = list(labelled_scans(read_manifest(manifest)))
    cohort = measure_cohort(cases, seed=0)
    folds = cohort.data.folds(seed=0)
    fold_of = {
        cases[place].patient_id: fold
        for fold, (_, held_out) in enumerate(folds)
        for place in cohort.kept[held_out]
    }
    # A patient whose every map is unusable trained no fold's model, so any will do.
    places = [
        [place for place, case in enumerate(cases) if fold_of.get(case.patient_id, 0) == fold]
        for fold in range(len(folds))
    ]
    by_fold = Parallel(n_jobs=-1)(
        delayed(_try)(cohort, training, {place: cases[place].scan for place in tested}, trial)
        for (training, _), tested in zip(folds, places, strict=True)
    )
    results = {place: result for fold in by_fold for place, result in fold.items()}
    return cases, [results[place] for place in range(len(cases))]


def _try(cohort, training, scans, trial):
    data = cohort.data.rows(training)
    gate = fit_gate(data, cohort.copies_in(training), seed=0)
    model = TopographyModel(fit_headline(data, seed=0), {}, gate)
    return {
        place: trial(scan, lambda s: analyse(s, model, INFO), np.random.default_rng(place))
        for place, scan in scans.items()
    }
