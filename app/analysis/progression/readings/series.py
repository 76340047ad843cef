"""One run of readings: which are noisy, whether the rest show loss, and how fast."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import cache
from typing import cast

import numpy as np

from app.analysis.fields.norms import FieldNorms
from app.analysis.progression.conclusion import conclude
from app.analysis.progression.evidence import Look
from app.analysis.progression.forecast import Filters
from app.analysis.progression.outlook import prospects
from app.analysis.progression.rates import line, rounded
from app.analysis.progression.readings import weighing
from app.analysis.progression.readings.layouts import WHOLE
from app.analysis.progression.readings.measures import FIELD
from app.analysis.progression.readings.noise import Noise
from app.analysis.progression.readings.odd_visits import odd_visits
from app.analysis.progression.readings.point_events import point_events
from app.analysis.progression.readings.pointwise import pointwise, poplr
from app.analysis.progression.readings.reading import Reading
from app.analysis.progression.readings.reassurance import reach_of
from app.analysis.progression.readings.runs import Run
from app.analysis.progression.readings.summaries import summaries_of
from app.analysis.progression.regions import Regions
from app.analysis.progression.series import (
    Describer,
    SeriesAnalysis,
    awaiting_a_repeat,
    judged,
    untested,
)
from app.domain.history import (
    FORECAST_YEARS,
    NoiseFlags,
    NoisyReason,
    PointSlope,
    Progression,
    Projection,
    Series,
    Shortfall,
)
from app.domain.visual_field import Place

_BANDS = {"fast": -2.0, "moderate": -1.0, "slow": 0.0}
_LARGE_IN_A_PART, _LARGE_IN_SDS = 1.7, 6.0
_OTHER_DEVICE, _OTHER_MAKE = 1.3, 1.8
"""How much larger a drop must be when it spans devices that do not read alike."""


def analyse_run(
    every: Run, noise: Noise, norms: FieldNorms, set_aside: Sequence[Reading]
) -> SeriesAnalysis:
    """Analyses `every`, a run of usable readings. Those `set_aside` are not tested."""
    noise_flags = odd_visits(every, noise)
    if NoiseFlags() not in noise_flags:
        noise_flags = [NoiseFlags()] * len(noise_flags)
    flags = {r.exam_id: each for r, each in zip(every.readings, noise_flags, strict=True)}
    run = every.keeping([each == NoiseFlags() for each in noise_flags])
    used = [run.readings[i] for visit in run.visits for i in visit]
    days, summaries = [run.readings[v[0]].day for v in run.visits], summaries_of(run, norms)
    others = [r for r in (*every.readings, *set_aside) if flags.get(r.exam_id) != NoiseFlags()]
    others = [r for r in others if run.takes(r) and r.fault is not NoisyReason.UNUSABLE]
    strategies = dict.fromkeys(filter(None, (each.measurement.strategy for each in used)))
    series = replace(
        untested(run.kind, every.readings, used),
        measure=run.measure.name,
        layout=" ".join([run.layout.name, ", ".join(strategies)]).strip(),
        followed=summaries.followed,
        by_visit=dict(zip(days, summaries.by_visit(), strict=True)),
        left_out={each.exam_id: summaries.of(each) for each in others},
    )

    @cache
    def look(count: int, start: int = 0) -> Look | None:
        timeline, values = run.timeline.part(slice(start, count)), run.on_one_scale[start:count]
        if timeline.freedom < 1:
            return None
        return weighing.look(run.measure, noise, run.layout, timeline, values)

    describer = _describer(run, noise, days)
    found = conclude(describer.regions, look)
    detectable, shortfall = reach_of(run, noise, describer.regions, others)
    if run.measure is FIELD and (events := point_events(run, noise, days)):
        series = replace(series, point_events=events)
        if events.status is Progression.LIKELY and shortfall is not Shortfall.AT_FLOOR:
            shortfall = Shortfall.POINTS_STAY_WORSE
    series = replace(
        judged(series, found, detectable, shortfall, look, run.timeline), rates=summaries.rates()
    )
    flags |= awaiting_a_repeat(found, used)
    ahead, years = None, run.timeline.years
    is_long_enough = run.timeline.freedom >= 2 and np.ptp(years) >= 0.99
    if is_long_enough and series.shortfall is not Shortfall.AT_FLOOR:
        values = run.measure.sign * summaries.on_latest_setup()
        sd = weighing.whole_noise(run.measure, noise, run.layout, run.as_measured)
        filters, worst = (
            Filters(years, values, sd, run.measure.fast),
            min(summaries.lowest, *values),
        )
        series = replace(series, projection=_projection(filters, run.measure.sign, worst))
        if summaries.norms:
            ahead = prospects(filters, days[-1], summaries.age_in_2000 + years[-1], worst)
    if run.measure is FIELD:
        series = _with_field_details(series, run)
    says = None if series.shortfall is Shortfall.AT_FLOOR else look
    return SeriesAnalysis(
        series, flags, describer.findings(found), says, describer, prospects=ahead
    )


def _describer(run: Run, noise: Noise, days: Sequence[date]) -> Describer:
    measure, layout, values = run.measure, run.layout, run.on_one_scale
    weights = np.array(list(layout.regions.values()))
    means = values @ weights.T
    large = np.maximum(measure.large_drop, measure.large_share * np.abs(means))
    # A part of the measure is noisier than the whole, and most of all where it is damaged.
    parts = noise.of_mean(layout, weights[1:], values[:, None])
    least = measure.large_drop if measure is FIELD else measure.large_share * np.abs(means[:, 1:])
    large[:, 1:] = np.maximum(_LARGE_IN_A_PART * least, _LARGE_IN_SDS * parts)
    sd = np.sqrt((weights**2) @ noise.sd_at(values.mean(axis=0)) ** 2)
    if WHOLE in layout.columns:
        sd[0] = weighing.whole_noise(measure, noise, layout, values)
    steady = weighing.without_ageing(measure, run.timeline.years, values) @ weights.T
    overlap = weights @ weights.T > 0
    overlap[0] = overlap[:, 0] = True
    across = _OTHER_DEVICE if run.is_of_one_make else _OTHER_MAKE
    regions = Regions(run.timeline, steady, large, sd, overlap, across)
    names = list(layout.regions)
    return Describer(run.kind, measure.name, measure.unit, regions, names, means, days)


def _projection(filters: Filters, sign: float, worst: float) -> Projection:
    ahead = filters.forecast(FORECAST_YEARS)
    ends = np.maximum([ahead.value, ahead.low, ahead.high], worst)
    value, *bounds = (rounded(sign * each, 3) for each in ends)
    return Projection(
        value,
        low=min(bounds),
        high=max(bounds),
        years_used=round(float(np.ptp(filters.years)), 1),
        per_year=rounded(sign * ahead.per_year, 2),
        present=rounded(sign * ahead.present, 3),
    )


def _with_field_details(series: Series, run: Run) -> Series:
    if run.timeline.freedom < 2:
        return series
    years, db = run.timeline.years, run.on_one_scale
    places = cast(Sequence[Place], run.layout.columns)
    slopes = zip(places, *pointwise(years, db), strict=True)
    # Years of old stability must not make a fast loss look slow.
    lately = line(run.timeline.part(run.timeline.recent), db[run.timeline.recent].mean(axis=1))
    rates = (lately.per_year, series.projection.per_year) if series.projection else (np.inf,)
    bands = (name for name, bound in _BANDS.items() if min(rates) <= bound)
    return replace(
        series,
        poplr_p_value=rounded(poplr(years, db @ run.layout.cells.T)[1], 3),
        points=tuple(PointSlope(*at, round(s, 2), rounded(p, 2)) for at, s, p in slopes),
        rate_band=next(bands, None) if series.status.shows_loss else None,
    )
