"""Real scans, each with a model that has never seen its patient."""

from dataclasses import dataclass, replace

import numpy as np
from joblib import Parallel, delayed

from app.analysis.topography.scoring import analyse
from app.domain.height_map import HeightMap
from app.domain.results import ModelInfo
from app.formats.tables.manifest import read_manifest
from app.services.intake.reading import read_local
from app.services.models import bundles
from app.services.offline.files import read_cases
from app.training.cohort import Cohort
from app.training.recipes.disc_classifiers import fit_classifiers
from app.training.recipes.disc_copies import Copies
from app.training.recipes.gate import fit_gate

INFO = ModelInfo("fold", "", "the other folds")


@dataclass(eq=False)
class Labelled:
    scan: HeightMap
    patient_id: str
    glaucoma: bool


def labelled_scans(manifest):
    return [
        Labelled(
            read_local(e.path, e.values)[0], e.values["patient_id"], e.values["label"] == "glaucoma"
        )
        for e in read_manifest(manifest)
    ]


def out_of_fold(manifest, trial):
    """The labelled scans, and for each the result of `trial(scan, analyse_scan, rng)`."""
    cases = labelled_scans(manifest)
    cohort = Cohort.of_discs(read_cases(manifest, None, lambda *_: None))
    folds = cohort.data.folds(seed=0)
    copies = Copies.of([case.disc for case in cohort.cases], cohort.data.patients, seed=0)
    fold_of = {
        cohort.cases[row].patient_id: fold
        for fold, (_, held_out) in enumerate(folds)
        for row in held_out
    }
    # A patient whose every map is unusable trained no fold's model, so any will do.
    places = [
        [place for place, case in enumerate(cases) if fold_of.get(case.patient_id, 0) == fold]
        for fold in range(len(folds))
    ]
    by_fold = Parallel(n_jobs=-1)(
        delayed(_try)(cohort.data, copies, training, {p: cases[p].scan for p in tested}, trial)
        for (training, _), tested in zip(folds, places, strict=True)
    )
    results = {place: result for fold in by_fold for place, result in fold.items()}
    return cases, [results[place] for place in range(len(cases))]


def _try(data, copies, training, scans, trial):
    """Only the headline and the gate are measured, so only they are trained again."""
    data, shipped = data.rows(training), bundles.topography().model
    copies = copies.among(data)
    gate = fit_gate(data, copies, seed=0)
    headline, _ = fit_classifiers(data, copies.scanned, seed=0)
    scorer = replace(shipped.scorer, headline=headline, classifiers={})
    model = replace(shipped, scorer=scorer, gate=gate)
    return {
        place: trial(scan, lambda s: analyse(s, model, INFO), np.random.default_rng(place))
        for place, scan in scans.items()
    }
