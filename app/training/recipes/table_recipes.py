"""Training the `hrt`, `oct`, `severity` and `polarimetry` models from tables of measurements."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from app.analysis import kinds
from app.analysis.case import Case
from app.analysis.measurements.ageing import AGES, Ageing
from app.analysis.measurements.scoring import MeasurementModel
from app.analysis.predictors.forms import Predictor
from app.analysis.predictors.scorer import BASELINE
from app.analysis.topography.rim import AGE
from app.domain.errors import InvalidInput
from app.domain.exam import Kind
from app.domain.inputs.measurements import MD
from app.domain.models.performance import TrainingRecord
from app.domain.models.recipe_names import Recipe
from app.domain.models.recipes import Options
from app.domain.models.table import Table
from app.domain.results import Category
from app.training.cohort import Cohort, present_in_most
from app.training.dataset import Dataset
from app.training.evaluation.metrics import evaluation_of
from app.training.evaluation.nested import Fit, Progress, out_of_folds
from app.training.evaluation.validation import tuned
from app.training.learners import selection
from app.training.learners.cart import Cart, Forest
from app.training.learners.classifiers import (
    Lda,
    Learner,
    LinearSvm,
    Logistic,
    Mlp,
    Svm,
    standardised,
)
from app.training.learners.glm import Gam, Glm
from app.training.learners.rvm import Rvm
from app.training.recipes.headline import fit_headline, scorer_of

Names = Sequence[str]
_PEOPLE_FOR_AGEING = 60


def train(
    recipe: Recipe, cases: Sequence[Case], options: Options, progress: Progress
) -> tuple[MeasurementModel, TrainingRecord]:
    kind, graded = options.reads(recipe), recipe is Recipe.SEVERITY
    names = _inputs(cases, kind, options.inputs)
    cohort = Cohort.of_values(cases, names, graded=graded)
    fit = partial(_FITS[recipe], names=names, seed=options.seed)
    final, judged = out_of_folds(fit, cohort, options, progress)
    instruments = {case.instrument for case in cohort.cases if kinds.measured(kind).MAKERS_DIFFER}
    model = MeasurementModel(
        kind, tuple(names), tuple(sorted(instruments)), final.scorer,
        "severity" if graded else "diagnosis", final.ageing,
    )  # fmt: skip
    figures = _false_alarms_by_age(cohort.data, judged[1]) if final.ageing else {}
    if recipe is Recipe.POLARIMETRY:
        figures["Sectors by rank"] = _ranked_sectors(cohort.data, names, options.seed, progress)
    evaluation = evaluation_of(cohort.data, judged, cohort.unusable)
    return model, TrainingRecord(evaluation, final.selected, figures=figures)


def _inputs(cases: Sequence[Case], kind: Kind, wanted: Names) -> list[str]:
    known = list(kinds.measured(kind).RANGES)
    present = present_in_most(cases, known)
    by_word = {word: [n for n in present if f"{n}_".startswith(f"{word}_")] for word in wanted}
    for word in (word for word, names in by_word.items() if not names):
        raise InvalidInput(
            "no_such_input",
            f"Training needs {word} in at least 90% of the usable exams. Leave it out of the "
            "inputs, or add exams that have it.",
        )
    if not present:
        raise InvalidInput(
            "no_such_input",
            f"Every measurement is missing from over 10% of the usable {kind} exams. Train on "
            "exams that have the same measurements.",
        )
    return [name for name in present if not wanted or any(name in n for n in by_word.values())]


def _burgansky_eliash(grids: list[list[Learner]], data: Dataset, names: Names, seed: int) -> Fit:
    """Trains the five HRT classifiers of Burgansky-Eliash et al. (2005), and Papilla's own.

    As in the paper, the five read the eight inputs most correlated with MD. For comparison, three
    of them are also trained on every input.
    """
    eight = selection.most_correlated(data, names, 8)
    glm, gam = (selection.backward_by_aic(eight, learner, data) for learner in (Glm, Gam))

    def tuned_on(inputs: Names) -> dict[str, Predictor]:
        return {
            "lda": tuned([Lda(inputs)], data, seed),
            "linear_svm": tuned([LinearSvm(inputs, c) for c in (0.01, 1)], data, seed),
            "cart": tuned([Cart(inputs, price) for price in (0.002, 0.01)], data, seed),
        }

    classifiers = tuned_on(eight)
    classifiers.update(glm=Glm(glm)(data), gam=Gam(gam)(data))
    scorer, best = scorer_of(fit_headline(grids, data, seed), classifiers, names, data)
    selected = {"lda": eight, "glm": glm, "gam": gam, BASELINE: [best]}
    on_all = tuned_on(names) if len(names) > len(eight) else {}
    compared = {f"{name}_on_all": predictor for name, predictor in on_all.items()}
    return Fit(scorer, {name: tuple(each) for name, each in selected.items()}, {**compared})


def _hrt(data: Dataset, names: Names, seed: int) -> Fit:
    mlp, forest = Mlp(names, seed, 3, standardised), Forest(names, seed, 100, 3)
    return _burgansky_eliash([[mlp], [forest]], data, names, seed)


def _oct(data: Dataset, names: Names, seed: int) -> Fit:
    """Trains the OCT classifiers on age-corrected values, so that they cannot learn age itself."""
    if ageing := _ageing(data, names):
        md = data.table.columns([MD])
        values = np.hstack([ageing.taken_out(data.table).values, md])
        data = replace(data, table=Table((*names, MD), values))
    fit = _burgansky_eliash([[Logistic(names, 0.1)], [Gam(names, 30, 1)]], data, names, seed)
    return replace(fit, ageing=ageing)


def _ageing(data: Dataset, names: Names) -> Ageing | None:
    """Regresses each measurement on age in healthy adults. None if there are too few of them."""
    adults = data.rows(~data.positive & (data.column(AGE) >= AGES[0]))
    ages, values = adults.column(AGE).clip(*AGES), adults.table.columns(names)
    if len(set(adults.patients)) < _PEOPLE_FOR_AGEING or ages.std() < 8:
        return None
    weights = 1 / np.bincount(adults.patients)[adults.patients]
    usual = float(np.average(ages, weights=weights))
    per_year, mean = np.polyfit(ages - usual, values, 1, w=np.sqrt(weights))
    residuals = values - mean - np.outer(ages - usual, per_year)
    sd = np.sqrt(np.average(residuals**2, axis=0, weights=weights)).clip(1e-6)
    return Ageing(tuple(names), usual, mean, per_year, sd)


def _false_alarms_by_age(data: Dataset, found: list[Category]) -> dict[str, dict[str, float]]:
    ages, categories = np.where(data.positive, np.nan, data.column(AGE)), np.array(found)
    groups = {"under 55": ages < 55, "55 to 70": (ages >= 55) & (ages <= 70), "over 70": ages > 70}
    return {
        f"Healthy eyes by age, out of fold: {name}": {
            "eyes": float(rows.sum()),
            "flagged": float(np.mean(categories[rows] != Category.WITHIN_NORMAL_LIMITS)),
            "outside limits": float(np.mean(categories[rows] == Category.OUTSIDE_NORMAL_LIMITS)),
        }
        for name, rows in groups.items()
        if rows.any()
    }


def _severity(data: Dataset, names: Names, seed: int) -> Fit:
    return _burgansky_eliash([[Gam(names, 100, 2)]], data, names, seed)


def _bowd_svm(names: Names) -> Svm:
    """The SVM of Bowd et al. (2005), with a Gaussian kernel of width sqrt(2 x number of inputs)."""
    return Svm(names, 1.0, 0.5)


def _bowd(data: Dataset, names: Names, seed: int) -> Fit:
    """Trains the polarimetry SVM and RVM of Bowd et al. (2005). The SVM selects inputs for both."""
    forward = selection.forward_selection([], names, _bowd_svm, data, limit=12, seed=seed)
    backward = selection.backward_elimination(names, _bowd_svm, data, seed)
    subsets = {"": names, "_forward": forward, "_backward": backward}
    classifiers: dict[str, Predictor] = {}
    for how, subset in subsets.items():
        classifiers[f"svm{how}"] = tuned([_bowd_svm(subset)], data, seed)
        classifiers[f"rvm{how}"] = Rvm(subset)(data)
    # Inputs that were selected on these rows would flatter the calibration and the cut-offs.
    headline = fit_headline([[_bowd_svm(names)], [Rvm(names)]], data, seed)
    scorer, best = scorer_of(headline, classifiers, names, data)
    selected = {"svm_forward": tuple(forward), "svm_backward": tuple(backward), BASELINE: (best,)}
    return Fit(scorer, selected)


def _ranked_sectors(data: Dataset, names: Names, seed: int, progress: Progress) -> dict[str, float]:
    """Ranks polarimetry sectors by how early forward selection picks them, averaged over folds."""
    sectors = [name for name in names if name.startswith("sector_")] or names
    merit, folds = Counter[str](), data.folds(seed)
    for done, (training, _) in enumerate(folds, 1):
        part = data.rows(training)
        taken = selection.forward_selection([], sectors, _bowd_svm, part, limit=8, seed=seed)
        merit.update({name: 1 / place / len(folds) for place, name in enumerate(taken, 1)})
        progress("Ranking sectors", done, len(folds))
    return {name: round(value, 3) for name, value in merit.most_common(12)}


_FITS: dict[Recipe, Callable[..., Fit]] = {
    Recipe.HRT: _hrt,
    Recipe.OCT: _oct,
    Recipe.SEVERITY: _severity,
    Recipe.POLARIMETRY: _bowd,
}
