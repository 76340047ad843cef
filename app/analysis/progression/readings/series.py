"""Tests a series of visual fields or measurements for loss, and flags its noisy exams."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import cast

import numpy as np

from app.analysis.fields.norms import FieldNorms
from app.analysis.forecasts.outlook import Prospects, by_line, prospects
from app.analysis.progression.conclusion import Conclusion, conclude
from app.analysis.progression.evidence import LossTest
from app.analysis.progression.rates import line, rounded
from app.analysis.progression.readings import patterns, weighing
from app.analysis.progression.readings.layouts import WHOLE
from app.analysis.progression.readings.measures import FIELD, MEAN_DEVIATION
from app.analysis.progression.readings.noise import Noise
from app.analysis.progression.readings.odd_visits import odd_visits
from app.analysis.progression.readings.point_events import point_events
from app.analysis.progression.readings.pointwise import pointwise, poplr
from app.analysis.progression.readings.reading import Reading
from app.analysis.progression.readings.reassurance import power_to_rule_out
from app.analysis.progression.readings.runs import Run
from app.analysis.progression.readings.statistic import Statistic
from app.analysis.progression.readings.summaries import Summaries, summaries_of
from app.analysis.progression.regions import Regions
from app.analysis.progression.series import Describer, SeriesAnalysis, judged, untested
from app.analysis.progression.series_model import SeriesModel
from app.domain.arrays import Floats
from app.domain.exam import Kind
from app.domain.history import (
    LossFinding,
    LossPattern,
    NoiseFlags,
    NoisyReason,
    PointSlope,
    Progression,
    Projection,
    Series,
    Shortfall,
)
from app.domain.inputs.measurements import MD
from app.domain.visual_field import Place

_BANDS = {"fast": -2.0, "moderate": -1.0, "slow": 0.0}
_LOCAL_TOO, _ALONE_IN_A_FIELD = 0.02, 1.9
_LARGE_IN_A_PART, _LARGE_IN_SDS = 1.7, 6.0
_OTHER_DEVICE, _OTHER_MAKE = 1.3, 1.8
"""How many times larger a drop must be to count, after a change of device or of maker."""


def analyse_run(
    every: Run,
    noise: Noise,
    norms: FieldNorms,
    model: SeriesModel,
    set_aside: Sequence[Reading],
    kinds: int,
) -> SeriesAnalysis:
    """Tests comparable exams for progression. Exams in `set_aside` are shown but not tested."""
    noise_flags = odd_visits(every, noise)
    if NoiseFlags() not in noise_flags:
        noise_flags = [NoiseFlags()] * len(noise_flags)
    flags = {r.exam_id: each for r, each in zip(every.readings, noise_flags, strict=True)}
    run = every.keeping([each == NoiseFlags() for each in noise_flags])
    used = [run.readings[i] for visit in run.visits for i in visit]
    summaries = summaries_of(run, norms)
    others = [r for r in (*every.readings, *set_aside) if flags.get(r.exam_id) != NoiseFlags()]
    others = [r for r in others if run.takes(r) and r.fault is not NoisyReason.UNUSABLE]
    strategies = dict.fromkeys(filter(None, (each.measurement.strategy for each in used)))
    grid = "indices alone" if run.measure is MEAN_DEVIATION else run.layout.name
    series = replace(
        untested(run.kind, every.readings, used),
        measure=run.measure.name,
        layout=" ".join([grid, ", ".join(strategies)]).strip(),
        grid=run.layout.name if run.measure is FIELD else None,
        strategies=tuple(strategies),
        rates=summaries.rates(),
        recent_rate=summaries.recent_rate(),
        followed=summaries.followed,
        by_visit=dict(zip(run.days, summaries.by_visit(), strict=True)),
        left_out={each.exam_id: summaries.of(each) for each in others},
    )
    statistic = {FIELD: model.of_fields, MEAN_DEVIATION: model.of_md}.get(run.measure)

    @cache
    def look(count: int, start: int = 0) -> LossTest | None:
        found = weighing.look(run, noise, statistic, slice(start, count))
        return found.among(kinds) if found and not statistic else found

    describer = _describer(run, noise, run.on_one_scale)
    found = conclude(describer.regions, look)
    detectable, shortfall = power_to_rule_out(run, noise, describer.regions, others)
    if run.measure is FIELD and (events := point_events(run, noise)):
        series = replace(series, point_events=events)
        if events.status is Progression.LIKELY and shortfall is not Shortfall.AT_FLOOR:
            shortfall = Shortfall.POINTS_STAY_WORSE
    series = replace(series, detectable_per_year=detectable, shortfall=shortfall)
    series = judged(series, found, look, run.timeline)
    flags |= found.awaiting_a_repeat(used)
    ahead, findings = None, describer.findings(found)
    if run.measure is FIELD:
        series = _with_points(series, run)
        if statistic and found.status:
            findings = _with_local_loss(findings, found, run, noise, statistic)
    elif run.measure is MEAN_DEVIATION and (uneven := patterns.by_psd(used)):
        status = found.status or uneven.status
        series, findings = replace(series, status=status, shortfall=None), [*findings, uneven]
    is_long_enough = run.timeline.freedom >= 2 and np.ptp(run.timeline.years) >= 0.99
    if is_long_enough and series.shortfall is not Shortfall.AT_FLOOR:
        series = replace(series, rate_band=_band(summaries, series))
        # Most sudden drops were a bad day, so a forecast would reassure before the repeat can.
        if not any(each.awaits_a_repeat for each in findings):
            projection, ahead = _forecasts(summaries, noise, model)
            series = replace(series, projection=projection)
    evidence = None if series.shortfall is Shortfall.AT_FLOOR else look
    return SeriesAnalysis(series, flags, findings, evidence, describer, prospects=ahead)


def _with_local_loss(
    findings: list[LossFinding], found: Conclusion, run: Run, noise: Noise, statistic: Statistic
) -> list[LossFinding]:
    """Looks for local loss in visual fields after subtracting the change that all points share."""
    steady = weighing.without_ageing(FIELD, run.timeline.years, run.on_one_scale)
    local, has_gained = patterns.split(run.timeline, steady)
    is_diffuse = all(each.pattern is LossPattern.DIFFUSE for each in findings)
    parts = _describer(run, noise, local)
    # What the whole field shares has been taken out, so only a part of it can be named.
    parts.regions.sd[0] = np.inf
    if has_gained and not found.gross:
        return parts.findings(found)
    if is_diffuse and (
        patterns.has_a_new_scotoma(local)
        or statistic.test(run.layout, run.timeline, local) <= _LOCAL_TOO
    ):
        return parts.findings(replace(found, gross=None))[:1] + findings
    return findings


def _describer(run: Run, noise: Noise, values: Floats) -> Describer:
    measure, layout, years, days = run.measure, run.layout, run.timeline.years, run.days
    weights = np.array(list(layout.regions.values()))
    means = values @ weights.T
    large = np.maximum(measure.large_drop, measure.large_share * np.abs(means))
    # A part of the measure is noisier than the whole, and most of all where it is damaged.
    parts = noise.of_mean(weights[1:], values[:, None])
    least = measure.large_drop if measure is FIELD else measure.large_share * np.abs(means[:, 1:])
    large[:, 1:] = np.maximum(_LARGE_IN_A_PART * least, _LARGE_IN_SDS * parts)
    sd = np.sqrt((weights**2) @ noise.sd_at(values.mean(axis=0)) ** 2)
    if WHOLE in layout.columns:
        sd[0] = weighing.whole_noise(measure, noise, layout, values)
    steady = weighing.without_ageing(measure, years, values)
    overlap = weights @ weights.T > 0
    overlap[0] = overlap[:, 0] = True
    across = _OTHER_DEVICE if run.is_of_one_make else _OTHER_MAKE
    alone = _ALONE_IN_A_FIELD if run.kind is Kind.VISUAL_FIELD else 0
    regions = Regions(run.timeline, steady @ weights.T, large, sd, overlap, across, alone)
    plain = Describer(run.kind, measure.name, measure.unit, regions, [*layout.regions], means, days)
    if measure is not FIELD:
        return plain
    return replace(plain, named=lambda each, n: patterns.named(layout, years[:n], steady[:n], each))


def _forecasts(
    summaries: Summaries, noise: Noise, model: SeriesModel
) -> tuple[Projection, Prospects | None]:
    run, ahead, shift = summaries.run, None, 0.0
    measure, years = run.measure, run.timeline.years
    values = measure.sign * summaries.on_latest_setup()
    if run.kind is Kind.VISUAL_FIELD and model.forecaster:
        ahead = prospects(model.forecaster, course := summaries.course(), run.days[-1])
        present, then, shift = course.level, ahead.md_db[0], summaries.healthy
    else:
        sd = weighing.whole_noise(measure, noise, run.layout, run.as_measured)
        present, then = by_line(years, values, sd, measure.fast)
    ends = np.add([present, then.value, then.low, then.high], shift)
    present, value, *bounds = (
        rounded(measure.sign * each, 3) for each in ends.clip(min(summaries.lowest, *values))
    )
    span, per_year = round(float(np.ptp(years)), 1), rounded((value - present) / then.years, 2)
    projection = Projection(value, min(bounds), max(bounds), span, per_year, present)
    return projection, ahead if summaries.followed == MD else None


def _band(summaries: Summaries, series: Series) -> str | None:
    """Grades a worsening field's recent rate of loss as fast, moderate or slow."""
    if series.kind is not Kind.VISUAL_FIELD or not series.status.shows_loss:
        return None
    timeline = summaries.run.timeline
    lately = line(timeline.part(timeline.recent), summaries.on_latest_setup()[timeline.recent])
    per_year = min(lately.per_year, (series.falling_rate or lately).per_year)
    return next((name for name, bound in _BANDS.items() if per_year <= bound), None)


def _with_points(series: Series, run: Run) -> Series:
    if run.timeline.freedom < 2:
        return series
    years, db = run.timeline.years, run.on_one_scale
    places = cast(Sequence[Place], run.layout.columns)
    slopes = zip(places, np.transpose(pointwise(years, db)).tolist(), strict=True)
    return replace(
        series,
        poplr_p_value=rounded(poplr(years, db @ run.layout.cells.T), 3),
        points=tuple(PointSlope(*at, round(s, 2), rounded(p, 2)) for at, (s, p) in slopes),
    )
