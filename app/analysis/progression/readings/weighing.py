"""Tests for progression, with a trained model for visual fields and Bayes factors for structure."""

import numpy as np
from scipy.special import ndtri, stdtr

from app.analysis.progression.evidence import LossTest, bayes_factors, p_value_of, scattered_loss
from app.analysis.progression.rates import PRIOR_VISITS, line
from app.analysis.progression.readings.layouts import Layout
from app.analysis.progression.readings.measures import FIELD, MEAN_DEVIATION, Measure
from app.analysis.progression.readings.noise import Noise
from app.analysis.progression.readings.runs import Run
from app.analysis.progression.readings.statistic import Statistic
from app.analysis.progression.timeline import Timeline
from app.domain.arrays import Floats

_STEP_SHARE, _EVEN_SHARE = 0.5, 0.3
"""Prior probabilities that a structural loss is sudden, and that it is equal in all sectors."""

_POLES, _ALL_ROUND = [[0.2, 1, 0.4, 0, 0, 0], [0.2, 0, 0, 0, 0.4, 1]], [0.3, 0.8, 0.45, 0.3, 0.5, 1]
_SHAPES = np.vstack([np.eye(6), _POLES, _ALL_ROUND])
_SHAPE_WEIGHTS = np.array([0.02, 0.08, 0.03, 0.02, 0.03, 0.14, 0.12, 0.2, 0.36])
"""The prior probability of each pattern of sector loss in `_SHAPES`."""

_CONFIRMED_IN_FIELDS = 0.012


def without_ageing(measure: Measure, years: Floats, values: Floats) -> Floats:
    """Removes normal ageing from the values, and flips their sign if needed so lower is worse."""
    level = values.mean(axis=0)
    # A blind point cannot age, and a quadrant's area is only its share of the whole.
    pace = np.clip(level / 10, 0, 1) if measure is FIELD else np.ones_like(level)
    if measure.adds_up:
        pace[1:] /= 4
    aged = np.outer(years - years.mean(), measure.allowed_ageing * pace)
    return np.asarray(measure.sign * values + aged)


def look(run: Run, noise: Noise, statistic: Statistic | None, visits: slice) -> LossTest | None:
    if (timeline := run.timeline.part(visits)).freedom < 1:
        return None
    measure, layout, values = run.measure, run.layout, run.on_one_scale[visits]
    steady, sd = without_ageing(measure, timeline.years, values), noise.sd_at(values.mean(axis=0))
    z = timeline.changes(steady / sd) @ layout.cells.T
    own_sd = max(float(np.sqrt((z**2).mean() * len(timeline) / timeline.freedom)), 0.2)
    sector_z = scattered_loss(z / own_sd, timeline.trend, 0.3, layout.cells @ layout.sectors)
    sector_z *= len(layout.columns) > 1
    if statistic:
        p_value = statistic.test(layout, timeline, steady)
        as_z = -ndtri(np.clip(p_value, 1e-4, 0.99))
        p_value = min(p_value * max(1, len(timeline) / 6) ** 0.5, 1)
        # Each visit is one more chance of a false confirmation, so a long series needs more.
        stricter = min((5 / len(timeline)) ** 1.5, 1)
        confirms_from = max(_CONFIRMED_IN_FIELDS * stricter, LossTest.confirms_from)
        return LossTest(p_value, float(as_z), sector_z, confirms_from, hints_from=2)
    whole, whole_sd = steady @ layout.shares, whole_noise(measure, noise, layout, values)
    factor = _bayes_factor(layout, timeline, timeline.changes(whole) / whole_sd, z, sd)
    fitted = line(timeline, whole, whole_sd)
    trend_z = -ndtri(stdtr(fitted.freedom, fitted.per_year / fitted.error).clip(1e-9, 0.999))
    return LossTest(p_value_of(factor, measure.needed, len(timeline)), float(trend_z), sector_z)


def whole_noise(measure: Measure, noise: Noise, layout: Layout, values: Floats) -> float:
    """The test-retest SD of an exam's overall value. For MD and areas, it varies with the value."""
    if measure.adds_up or measure is MEAN_DEVIATION:
        return float(noise.sd_at(values.mean(axis=0) @ layout.shares))
    return noise.whole_sd


def _bayes_factor(
    layout: Layout, timeline: Timeline, whole: Floats, z: Floats, sd: Floats
) -> float:
    """The Bayes factor for loss in a series of scans, whether overall or in some sectors.

    Sectors are compared with each other, so an equal error in all of them cannot look like local
    loss.
    """
    courses, freedom, parts = timeline.courses(_STEP_SHARE), timeline.freedom, z.shape[1] - 1
    cosines = -courses.shapes @ whole / np.sqrt(whole @ whole + PRIOR_VISITS)
    each = bayes_factors(cosines, freedom + PRIOR_VISITS)
    if parts:
        shapes = _SHAPES @ layout.sectors.T / sd
        z, shapes = (a - a.mean(axis=1, keepdims=True) for a in (z, shapes))
        shapes /= np.linalg.norm(shapes, axis=1, keepdims=True).clip(1e-9)
        cosines = -courses.shapes @ z @ shapes.T / np.sqrt((z**2).sum() + PRIOR_VISITS)
        local = bayes_factors(cosines, parts * freedom + PRIOR_VISITS) @ _SHAPE_WEIGHTS
        # A small sector's loss hardly moves the whole, but a gain of the whole speaks against it.
        each = _EVEN_SHARE * each + (1 - _EVEN_SHARE) * local * np.maximum(each, each**0.5)
    return float(courses.weights @ each)
