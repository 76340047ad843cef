"""The `zernike` recipe: every classifier of a topography, the headline and the learned gate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from app.analysis.case import Case
from app.analysis.predictors.forms import Predictor
from app.analysis.predictors.scorer import BASELINE, Headline
from app.analysis.predictors.trees import Trees
from app.analysis.topography import morphology, pseudo_zernike
from app.analysis.topography.features import shape_names
from app.analysis.topography.scoring import TopographyModel
from app.domain.models.performance import OrderAccuracy, TrainingRecord
from app.domain.models.recipes import Options
from app.training.cohort import Cohort
from app.training.dataset import DIAGNOSES, Dataset
from app.training.evaluation.nested import Fit, Progress, nested
from app.training.evaluation.validation import best_of, calibrated, tuned
from app.training.learners.c45 import C45, Bagged, Boosted
from app.training.learners.classifiers import Logistic, Svm
from app.training.learners.rvm import Rvm
from app.training.recipes.gate import copies_of, fit_gate
from app.training.recipes.headline import HEALTHY_PERCENTILES, fit_headline, scorer_of
from app.training.recipes.magnitude_route import fit_route


@dataclass(frozen=True, eq=False, kw_only=True)
class _Fit(Fit):
    tree: Trees
    by_order: list[OrderAccuracy]


def train(
    cases: Sequence[Case], options: Options, progress: Progress
) -> tuple[TopographyModel, TrainingRecord]:
    cohort = Cohort.of_discs(cases)
    final, evaluation = nested(partial(_fit, options=options), cohort, options, progress)
    progress("Training the quality checks", 0, 1)
    data, discs = cohort.data, [case.disc for case in cohort.cases if case.disc]
    gate = fit_gate(data, copies_of(discs, options.seed), options.seed)
    progress("Training the quality checks", 1, 1)
    terms = data.table.columns(pseudo_zernike.NAMES)
    medians = {name: np.median(terms[data.positive == k], 0) for k, name in enumerate(DIAGNOSES)}
    heights = np.array([disc.heights_um for disc in discs])[~data.positive]
    healthy = np.percentile(heights, HEALTHY_PERCENTILES, axis=0).round(1)
    errors = {
        str(count): float(np.mean([pseudo_zernike.fit(d, count).rms_error_um for d in discs]))
        for count in (16, 32, 64, 128, 256)
    }
    figures = {"Mean RMS error of a pseudo-Zernike fit, in um, by its terms": errors}
    record = TrainingRecord(evaluation, final.selected, tuple(final.by_order), figures)
    return TopographyModel(final.scorer, gate, final.tree, medians, healthy), record


def disc_headline(data: Dataset, seed: int) -> Headline:
    """A linear and a kernel model of the disc's whole shape."""
    names = shape_names(data.table.names)
    grids = [Logistic(names, c) for c in (0.02, 0.04)], [Svm(names, c, 0.15) for c in (1.5, 3.0)]
    return fit_headline(grids, data, seed)


def _fit(data: Dataset, options: Options) -> _Fit:
    route, seed = fit_route(data, options), options.seed
    tree, trees = _trees(data, seed)
    classifiers = route.classifiers | trees | _cup_machines(data)
    scorer, best = scorer_of(disc_headline(data, seed), classifiers, morphology.NAMES, data)
    tested = dict.fromkeys(tree.names[int(node[0])] for node in tree.nodes if node[0] >= 0)
    selected = {"svm": tuple(route.moments), "c45_tree": tuple(tested), BASELINE: (best,)}
    compared = {"unordered_network": route.unordered_network}
    return _Fit(scorer, selected, {**compared}, tree=tree, by_order=route.by_order)


def _trees(data: Dataset, seed: int) -> tuple[Trees, dict[str, Predictor]]:
    """Twa et al.'s tree, with its minimum leaf size tuned as theirs was; and its two ensembles."""
    names = pseudo_zernike.NAMES
    leaves = sorted({max(len(data) // share, 2) for share in (50, 30, 18)})
    learner, scores = best_of([C45(names, least) for least in leaves], data, seed)
    single = calibrated(learner, data, scores)
    (tree,) = single.parts
    assert isinstance(tree, Trees)
    return tree, {
        "c45_tree": single,
        "bagged_trees": tuned([Bagged(C45(names, leaves[0], False), 25, seed)], data, seed),
        "boosted_trees": tuned([Boosted(C45(names, leaves[-1]), 15)], data, seed),
    }


def _cup_machines(data: Dataset) -> dict[str, Predictor]:
    """RVMs on the cup's shape, like the Glaucoma Probability Score. They need no calibration."""
    shared = ["curvature_x_per_mm", "curvature_y_per_mm", "cup_depth_um"]
    return {
        f"cup_rvm{part}": Rvm([*shared, f"cup_radius{part}_um", f"cup_steepness{part}"])(data)
        for part in ("", *(f"_{sector}" for sector in morphology.SECTORS))
    }
