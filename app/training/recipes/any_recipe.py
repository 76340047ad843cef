"""Dispatching to the right training method for each kind of model, and scoring labelled exams."""

from collections.abc import Sequence

import numpy as np

from app.analysis.bundle import AnyModel
from app.analysis.case import Case
from app.analysis.fields.norms import FieldNorms
from app.analysis.measurements.scoring import MeasurementModel
from app.analysis.predictors.scorer import Judged
from app.analysis.progression.learned import ProgressionModel
from app.analysis.progression.readings.noise import NoiseModel
from app.analysis.progression.series_model import SeriesModel
from app.analysis.topography.rim import RimModel
from app.analysis.topography.scoring import TopographyModel
from app.analysis.topography.subtypes import SubtypeModel
from app.domain.errors import InvalidInput
from app.domain.models.performance import TrainingRecord
from app.domain.models.recipe_names import Recipe
from app.domain.models.recipes import MAX_CASES, MAX_IN_SERIES, Options
from app.domain.results import Quality
from app.training.cohort import Cohort, without_repeats
from app.training.evaluation.nested import Progress
from app.training.recipes import (
    fields_recipe,
    noise_recipe,
    progression_recipe,
    rim_recipe,
    series_recipe,
    subtypes_recipe,
    table_recipes,
    zernike_recipe,
)


def train(
    recipe: Recipe, cases: Sequence[Case], options: Options, progress: Progress
) -> tuple[AnyModel, TrainingRecord]:
    of_series = recipe in (Recipe.NOISE, Recipe.SERIES)
    if len(cases) > (most := MAX_IN_SERIES if of_series else MAX_CASES):
        raise InvalidInput("too_many_cases", f"Training takes up to {most:,} exams. Use fewer.")
    cases = cases if of_series else without_repeats(cases)
    match recipe:
        case Recipe.ZERNIKE:
            return zernike_recipe.train(cases, options, progress)
        case Recipe.SUBTYPES:
            return subtypes_recipe.train(cases, options, progress)
        case Recipe.FIELDS:
            return fields_recipe.train(cases, options)
        case Recipe.PROGRESSION:
            return progression_recipe.train(cases, options, progress)
        case Recipe.NOISE:
            return noise_recipe.train(cases)
        case Recipe.SERIES:
            return series_recipe.train(cases, options.seed, progress)
        case Recipe.RIM:
            return rim_recipe.train(cases, options, progress)
    return table_recipes.train(recipe, cases, options, progress)


def scorable(model: AnyModel, cases: Sequence[Case]) -> Cohort:
    """The exams that a model can score: they have its inputs and pass its quality checks."""
    assert not isinstance(model, SubtypeModel | FieldNorms | NoiseModel | SeriesModel)
    if isinstance(model, ProgressionModel):
        return progression_recipe.cohort_of(cases)
    if not isinstance(model, TopographyModel):
        return Cohort.of_values(cases, model.inputs, graded=model.kind == "severity")
    every = Cohort.of_discs(cases)
    rows = (every.data.table.rows(np.array([i])) for i in range(len(every.data)))
    findings = (model.gate.check(row, eye_confirmed=True) for row in rows)
    kept = np.flatnonzero([Quality.of(each).usable for each in findings])
    return Cohort(every.data.rows(kept), [every.cases[i] for i in kept], len(cases) - len(kept))


def judge(model: AnyModel, cohort: Cohort) -> Judged:
    assert not isinstance(model, SubtypeModel | FieldNorms | NoiseModel | SeriesModel)
    scorer = model if isinstance(model, RimModel | MeasurementModel) else model.scorer
    return scorer.judge(cohort.data.table)
