"""Tests an imported model on a simulated eye, before it is trusted with real ones."""

from datetime import date

import numpy as np

from app.analysis import kinds
from app.analysis.bundle import AnyBundle
from app.analysis.fields import grids
from app.analysis.fields.assessment import assess_field
from app.analysis.fields.norms import FieldNorms
from app.analysis.forecasts.md import Course
from app.analysis.forecasts.outlook import prospects
from app.analysis.measurements.scoring import MeasurementModel
from app.analysis.progression.learned import FIELD, RNFL, ProgressionModel
from app.analysis.progression.readings import layouts
from app.analysis.progression.readings.noise import Noise, NoiseModel
from app.analysis.progression.readings.statistic import EVERY_SERIES, SHARES
from app.analysis.progression.series_model import SeriesModel
from app.analysis.progression.timeline import Timeline
from app.analysis.simulation.discs import SimulatedDisc
from app.analysis.simulation.measurements import simulated_field
from app.analysis.topography.features import extract
from app.analysis.topography.frame import R_MM, X_MM, Y_MM, StandardDisc
from app.analysis.topography.rim import DISC_AREA, RimModel
from app.analysis.topography.scoring import TopographyModel
from app.analysis.topography.subtypes import SubtypeModel
from app.domain.errors import InvalidInput
from app.domain.models.table import Table


def try_out(bundle: AnyBundle) -> None:
    features = extract(StandardDisc(SimulatedDisc(0.5).heights_um(X_MM, Y_MM)))
    try:
        match model := bundle.model:
            case TopographyModel():
                model.gate.check(features.row)
                model.tree.path(features.row)
                model.scorer.assess(features.row, bundle.info)
                model.healthy_um.reshape(3, *R_MM.shape)
            case MeasurementModel():
                limits = kinds.measured(model.reads).ranges()
                values = {name: float(np.mean(limits[name])) for name in model.inputs}
                model.assess(values, None, bundle.info)
            case RimModel():
                values = dict.fromkeys(model.inputs, 1.0) | {DISC_AREA: model.disc_area_mm2[0]}
                model.compare(values, bundle.info)
            case FieldNorms():
                field = simulated_field(0.5, np.random.default_rng(0))
                filing = {"patient_id": "A", "eye": "OD", "acquired_at": "2024-03-05"}
                assess_field(
                    kinds.measurement(field | filing | {"age_years": 70}), model, bundle.info
                )
            case ProgressionModel():
                model.scorer.assess(Table.of(dict.fromkeys((*RNFL, *FIELD), 0.0)), bundle.info)
            case NoiseModel():
                for measure in kinds.every_measure():
                    _try_noise(model.of(measure))
            case SeriesModel():
                _try_series(model)
            case SubtypeModel():
                model.place(features.morphology.reported())
    except (AttributeError, ArithmeticError, LookupError, TypeError, ValueError):
        raise InvalidInput(
            "invalid_bundle",
            "The model cannot score a test exam: its parts do not fit together, or it needs inputs "
            "that this version of Papilla does not compute. Train it again.",
        ) from None


def _try_noise(noise: Noise) -> None:
    """Refuses a noise model in which any SD is 0 or less. Such a model would hide every loss."""
    positive = np.hstack([noise.sd, noise.whole_sd, noise.worse_from, np.diff(noise.levels)])
    if positive.min() <= 0 or not noise.levels.shape == noise.worse_from.shape == noise.sd.shape:
        raise ValueError


def _try_series(model: SeriesModel) -> None:
    """Tries a field progression model on a simulated worsening eye, and refuses it if it fails."""
    years = np.arange(6.0)
    tests = (model.of_fields, layouts.of_field(grids.PLACES)), (model.of_md, layouts.GLOBAL)
    for statistic, layout in tests:
        lost = grids.XY[:, 1] > 0 if layout.columns[1:] else np.ones(1)
        db = 30 * bool(layout.columns[1:]) - np.outer(3 * years + years % 2, lost)
        if statistic and not (
            all(
                (np.diff(each) >= 0).all() and each.shape == SHARES.shape
                for each in statistic.limits.values()
            )
            and statistic.sd.min() > 0
            and EVERY_SERIES in statistic.limits
            and statistic.test(layout, Timeline.of_one_setup(years), db) < 0.2
        ):
            raise ValueError
    if model.forecaster:
        found = prospects(model.forecaster, Course(years, -years), date.min)
        if not all(each.low <= each.value <= each.high for each in found.md_db):
            raise ValueError
