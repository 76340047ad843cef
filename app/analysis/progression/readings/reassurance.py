"""Decides whether a series that shows no loss is good enough to rule out a fast loss."""

from collections.abc import Sequence

import numpy as np

from app.analysis.progression.conclusion import LEAST_TO_REASSURE
from app.analysis.progression.rates import PRIOR_VISITS, Z_FOR_80_PERCENT, Line, line, rounded
from app.analysis.progression.readings import patterns
from app.analysis.progression.readings.measures import FIELD, MEAN_DEVIATION, Measure
from app.analysis.progression.readings.noise import Noise
from app.analysis.progression.readings.reading import Reading
from app.analysis.progression.readings.runs import Run
from app.analysis.progression.readings.weighing import whole_noise
from app.analysis.progression.regions import Regions
from app.analysis.progression.timeline import UNRELATED, Timeline
from app.domain.arrays import Floats
from app.domain.history import Shortfall

_LOW_Z, _FALLING_Z = 2.8, 2.0
_DEEP_POINTS, _DEEP_DB = 4, 15


def power_to_rule_out(
    run: Run, noise: Noise, regions: Regions, left_out: Sequence[Reading]
) -> tuple[float | None, Shortfall | None]:
    """Returns the slowest loss that the series could detect.

    Also says why the eye cannot be called stable, if it cannot.
    """
    measure, recent = run.measure, run.timeline.recent
    timeline, values = run.timeline.part(recent), run.on_one_scale[recent]
    whole = measure.sign * values @ run.layout.shares
    floor = measure.floor_by_maker.get(run.readings[-1].measurement.instrument, measure.floor)
    if floor is not None and np.median(whole[-3:]) <= floor:
        return None, Shortfall.AT_FLOOR
    typical_sd = whole_noise(measure, noise, run.layout, values)
    detectable, is_long = None, False
    if timeline.freedom:
        fitted = line(timeline, whole, typical_sd)
        found_from = fitted.margin(1 - 0.03 / measure.needed) + measure.allowed_ageing
        detectable = rounded(found_from + Z_FOR_80_PERCENT * fitted.error, 2)
        is_long = detectable <= measure.fast and timeline.freedom >= LEAST_TO_REASSURE - 1
        if _may_be_fast(measure, fitted, is_long):
            return detectable, Shortfall.FAST_LOSS_NOT_EXCLUDED
    is_deep = measure is FIELD and (values[:-2].min(0, initial=99) - values[-1] >= _DEEP_DB)
    if (
        _ends_low(timeline, whole, typical_sd)
        or _a_later_test_looks_worse(run, regions, left_out)
        or (len(values) > 2 and np.sum(is_deep) >= _DEEP_POINTS)
        or regions.large_drop()
        or any(r.is_doubted and r.day >= run.days[-1] for r in (*run.readings, *left_out))
        or (measure is MEAN_DEVIATION and patterns.last_psd_has_risen(run.readings))
    ):
        return detectable, Shortfall.LATEST_TEST_DOUBTFUL
    steady = timeline.changes(regions.values[recent, 0])
    if len(steady) > 3 and steady[:2].min() - steady[-2:].max() >= regions.large[-1, 0] / 2:
        return detectable, Shortfall.LOSS_NOT_EXCLUDED
    on_latest = (timeline.setups == timeline.setups[-1]).sum()
    if timeline.offset_sd == UNRELATED and on_latest < min(LEAST_TO_REASSURE, len(timeline)):
        return detectable, Shortfall.NEW_DEVICE
    return detectable, None if is_long else Shortfall.TOO_SHORT


def _may_be_fast(measure: Measure, fitted: Line, is_long: bool) -> bool:
    """True if the series cannot rule out a fast loss. A short series must also be falling fast."""
    if is_long:
        return fitted.per_year - fitted.margin() <= -measure.fast
    return fitted.per_year <= min(-measure.fast, -_FALLING_Z * fitted.error)


def _ends_low(timeline: Timeline, whole: Floats, typical_sd: float) -> bool:
    """True if a series' last value is further below the earlier values than noise can explain."""
    earlier = whole[:-1][timeline.setups[:-1] == timeline.setups[-1]]
    if len(earlier) < 2:
        return False
    squares = earlier.var() * len(earlier) + PRIOR_VISITS * typical_sd**2
    variance = squares / (len(earlier) - 1 + PRIOR_VISITS) * (1 + 1 / len(earlier))
    return bool(earlier.mean() - whole[-1] > _LOW_Z * np.sqrt(variance))


def _a_later_test_looks_worse(run: Run, regions: Regions, left_out: Sequence[Reading]) -> bool:
    """True if an exam after the series shows a large loss, though it was left out as unreliable."""
    weights, last = np.array(list(run.layout.regions.values())), run.as_measured[-1]
    later = (r for r in left_out if r.day > run.days[-1] and not (r.excluded or r.overruled))
    falls = (weights @ (last - r.values[run.measure].on(run.layout)) for r in later)
    return any((run.measure.sign * fall >= regions.large[-1]).any() for fall in falls)
