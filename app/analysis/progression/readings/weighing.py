"""The evidence of loss in a run of readings: local, of the whole, and scattered."""

import numpy as np
from scipy.special import ndtri, stdtr

from app.analysis.progression.evidence import Look, factors, log_factors, p_value_of
from app.analysis.progression.permutation import scattered_loss
from app.analysis.progression.rates import PRIOR_VISITS, line
from app.analysis.progression.readings.layouts import Layout
from app.analysis.progression.readings.measures import FIELD, Measure
from app.analysis.progression.readings.noise import (
    Noise,
    correlations,
    log_fits,
    standardised,
    tamed,
)
from app.analysis.progression.timeline import Courses, Timeline
from app.domain.arrays import Floats

_STEP_SHARE = 0.5
_FIELD_WEIGHTS, _RING_WEIGHTS = (0.58, 0.32, 0.1), (0.6, 0.4, 0.0)
"""The prior weights of local loss, loss of the whole, and scattered loss."""

_CHANCE_BY_DB = (0, 7, 17, 23, 28, 32), (0.15, 0.6, 0.5, 0.3, 0.15, 0.1)
"""A point's prior chance of worsening, by dB: highest where it is damaged but not blind."""


def without_ageing(measure: Measure, years: Floats, values: Floats) -> Floats:
    """The values, a row a visit, with lower as worse and as if the eye did not age."""
    level = values.mean(axis=0)
    # A blind point cannot age, and a quadrant's area is only its share of the whole.
    pace = np.clip(level / 10, 0, 1) if measure is FIELD else np.ones_like(level)
    if measure.adds_up:
        pace[1:] /= 4
    aged = np.outer(years - years.mean(), measure.allowed_ageing * pace)
    return np.asarray(measure.sign * values + aged)


def look(
    measure: Measure, noise: Noise, layout: Layout, timeline: Timeline, values: Floats
) -> Look:
    """The evidence of loss in `values`, a row a visit. The timeline must allow a comparison."""
    is_field, courses = measure is FIELD, timeline.courses(_STEP_SHARE)
    steady = without_ageing(measure, timeline.years, values)
    whole, level = steady @ layout.shares, layout.cells @ values.mean(axis=0)
    whole_sd = whole_noise(measure, noise, layout, values)
    factor = _of_whole(timeline.changes(whole), whole_sd, timeline.freedom, courses)
    trend_z = _trend_z(timeline, whole, whole_sd)
    if len(level) == 1:
        return Look(
            p_value_of(factor, measure.needed, len(timeline)),
            trend_z,
            np.zeros(layout.sectors.shape[1]),
        )

    changes, sd = standardised(timeline.changes(steady @ layout.cells.T), level, noise, is_field)
    shapes, sectors = layout.shapes / sd, layout.cells @ layout.sectors
    chances = np.interp(level, *_CHANCE_BY_DB) if is_field else 0.5 * layout.thinning
    own_sd = max(float(np.sqrt((changes**2).mean() * len(timeline) / timeline.freedom)), 0.2)
    groups = np.column_stack([np.ones(len(level)), sectors])
    scores = scattered_loss(changes / own_sd, timeline.trend, chances, groups)
    if is_field:
        # A nearly blind point has little to lose, and the others' loss shows as `tamed` leaves it.
        shapes = layout.shapes * np.clip((level + 2) / 8, 0.05, 1) / np.sqrt(sd)
        changes, trend_z = timeline.changes(tamed(changes, timeline.freedom)), float(scores[0])
    else:
        # So few columns say little by their order alone.
        poles = layout.thinning / layout.thinning.sum()
        by_size = _trend_z(timeline, steady @ poles, float(noise.of_mean(layout, poles, level)))
        trend_z = float(scores[0] + by_size) / 1.9
    local = _of_shapes(noise, layout, changes, timeline.freedom, shapes, courses)
    each = local, factor, np.exp(2 * scores[0] - 2)
    factor = float(np.dot(_FIELD_WEIGHTS if is_field else _RING_WEIGHTS, each))
    return Look(p_value_of(factor, measure.needed, len(timeline)), trend_z, scores[1:])


def whole_noise(measure: Measure, noise: Noise, layout: Layout, values: Floats) -> float:
    """The whole measure's typical SD at one visit. For an area or volume, its size sets it."""
    if measure.adds_up:
        return float(noise.sd_at(values.mean(axis=0) @ layout.shares))
    return noise.whole_sd


def _trend_z(timeline: Timeline, values: Floats, typical_sd: float) -> float:
    fitted = line(timeline, values, typical_sd)
    return float(-ndtri(stdtr(fitted.freedom, fitted.per_year / fitted.error).clip(1e-9, 0.999)))


def _of_whole(changes: Floats, typical_sd: float, freedom: int, courses: Courses) -> float:
    cosines = -courses.shapes @ changes / np.sqrt(changes @ changes + PRIOR_VISITS * typical_sd**2)
    return float(courses.weights @ factors(log_factors(cosines, freedom + PRIOR_VISITS)))


def _of_shapes(
    noise: Noise, layout: Layout, changes: Floats, freedom: int, shapes: Floats, courses: Courses
) -> float:
    """The Bayes factor of local loss, averaged over the noise patterns by how well each fits.

    So an eye whose clusters come and go, or improve in places, needs more to convince.
    A place must also fall in itself: beside a gain elsewhere, it would only seem to.
    """
    fits, squares = log_fits(noise, layout, changes, freedom)
    filters = shapes @ correlations(noise, layout).inverses
    filters /= np.sqrt((filters * shapes).sum(axis=2).clip(1e-12) * squares[:, None])[..., None]
    by_course = (courses.shapes @ changes).T
    plain = -shapes @ by_course / np.linalg.norm(shapes, axis=1, keepdims=True).clip(1e-9)
    plain /= np.sqrt((changes**2).sum() + noise.scale_freedom * noise.scales @ noise.weights)
    cosines = np.minimum(-filters @ by_course, plain.clip(0))
    total = noise.scale_freedom + freedom * changes.shape[1]
    # Most patterns fit too badly to count, even with the likeliest loss.
    at_best = fits + log_factors(cosines.max(axis=(1, 2)), total)
    kept = at_best > at_best.max() - 7
    each = factors(fits[kept, None, None] + log_factors(cosines[kept], total))
    return float(layout.weights @ each.sum(axis=0) @ courses.weights)
