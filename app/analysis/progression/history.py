"""Analyses all of one eye's exams together: noisy exams, progression and forecasts."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from uuid import UUID

import numpy as np

from app.analysis.bundle import Bundle
from app.analysis.fields.norms import FieldNorms
from app.analysis.forecasts.outlook import Prospects
from app.analysis.predictors.scorer import probability
from app.analysis.progression import learned, summary
from app.analysis.progression.discs.map_path import distances_to_centroid
from app.analysis.progression.discs.scan import Scan, comparable_groups
from app.analysis.progression.discs.series import analyse_scans
from app.analysis.progression.readings.noise import NoiseModel
from app.analysis.progression.readings.reading import Reading
from app.analysis.progression.readings.runs import runs_of
from app.analysis.progression.readings.series import analyse_run
from app.analysis.progression.readings.summaries import with_mds
from app.analysis.progression.series import SeriesAnalysis
from app.analysis.progression.series_model import SeriesModel
from app.analysis.progression.timeline import periods
from app.analysis.topography.subtypes import Placement, SubtypeModel
from app.domain.exam import Kind
from app.domain.history import EyeStatus, LearnedEvidence, NoiseFlags, NoisyReason
from app.domain.inputs.measurements import MD
from app.domain.models.table import Table

METHOD = "history-9"
"""The progression method's version. Changing it makes Papilla recompute all stored histories."""


@dataclass(frozen=True, eq=False)
class HistoryModels:
    subtypes: Bundle[SubtypeModel]
    norms: Bundle[FieldNorms]
    forest: Bundle[learned.ProgressionModel]
    noise: Bundle[NoiseModel]
    series: Bundle[SeriesModel]

    @property
    def method(self) -> str:
        return " ".join([METHOD, *(bundle.version for bundle in vars(self).values())])


@dataclass(frozen=True, eq=False)
class EyeAnalysis:
    """An eye's progression analysis. `counted` holds the exams used to decide `progression`."""

    noise_flags: dict[UUID, NoiseFlags]
    compactness: float | None
    series: list[SeriesAnalysis]
    progression: EyeStatus
    counted: set[UUID]
    prospects: Prospects | None = None


def analyse_eye(
    scans: Sequence[Scan],
    readings: Sequence[Reading],
    baselines: Sequence[tuple[date, Kind]],
    models: HistoryModels,
) -> EyeAnalysis:
    """Analyses an eye's exams, given oldest first. Trends restart at each of `baselines`."""
    place = models.subtypes.model.place
    placed = {s.exam_id: place(s.morphology) for s in scans if s.morphology is not None}
    readings = with_mds(readings, models.norms.model)
    visits = {(Kind.TOPOGRAPHY, s.day) for s in scans if s.field and not s.excluded}
    visits |= {(each.kind, each.day) for each in readings if each.is_sound}
    kinds = max(sum(count > 1 for count in Counter(kind for kind, _ in visits).values()), 1)
    analysers = {Kind.TOPOGRAPHY: partial(_of_scans, scans, placed, kinds)} | {
        kind: partial(_of_readings, [each for each in readings if each.kind is kind], models, kinds)
        for kind in dict.fromkeys(each.kind for each in readings)
    }
    series, current = [], []
    for kind, analyse in analysers.items():
        own, since = _of_kind(kind, analyse, baselines)
        series += own
        current += [each for each in own if each.series.first_visit >= since]
    flags = {
        s.exam_id: _own_flags(s.overruled, None if s.field else NoisyReason.UNUSABLE) for s in scans
    }
    flags |= {r.exam_id: _own_flags(r.overruled, r.fault) for r in readings}
    # An exam may be in several series, and keeps the most doubtful of their flags.
    for each in series:
        for exam_id, flag in each.flags.items():
            flags[exam_id] = max(flags[exam_id], flag, key=lambda s: (s.noisy, s.unconfirmed))
    series.sort(key=lambda each: (each.series.as_of, each.series.first_visit, each.series.kind))
    compactness = _place_on_map(flags, placed, {s.exam_id for s in scans if s.excluded})
    current = [each for each in series if each in current]
    used = {exam_id for each in current for exam_id in each.series.exam_ids}
    counted = [each for each in readings if each.exam_id in used]
    fast = {measure.name: measure.fast for each in readings for measure in each.values}
    status = replace(summary.eye_status(current, fast), learned=_learn(flags, counted, models))
    # Of several series of MD, only the latest and longest keeps its forecast.
    fields = [each for each in current if each.series.followed == MD]
    field = max(fields, key=lambda s: (s.series.as_of, s.series.visits), default=None)
    for other in (each for each in fields if each is not field):
        series[series.index(other)] = replace(other, series=replace(other.series, projection=None))
    ahead = field.prospects if field else None
    return EyeAnalysis(flags, compactness, series, status, used, ahead)


def _of_kind(
    kind: Kind,
    analyse: Callable[[Sequence[date]], Iterator[SeriesAnalysis]],
    baselines: Sequence[tuple[date, Kind]],
) -> tuple[list[SeriesAnalysis], date]:
    """Analyses an eye's exams of one kind. Returns the analyses and the latest baseline date.

    A clinician's new baseline normally applies to fields and scans alike. It is ignored for a kind
    of exam that shows a large drop on that day, since the clinician may not have seen the drop.
    """
    days = {day for day, _ in baselines}
    series = list(analyse(sorted(days)))
    drops = {f.since for each in series for f in each.findings if f.large_drop}
    if unseen := {day for day in days & drops if (day, kind) not in baselines}:
        series = list(analyse(sorted(days := days - unseen)))
    return series, max(days, default=date.min)


def _of_scans(
    scans: Sequence[Scan], placed: dict[UUID, Placement], kinds: int, baselines: Sequence[date]
) -> Iterator[SeriesAnalysis]:
    for period, end in periods(scans, baselines):
        aside = [scan for scan in period if scan.excluded or scan.overruled or not scan.field]
        for group in comparable_groups([scan for scan in period if scan not in aside]):
            if group[0].day < end:
                yield analyse_scans(group, [placed[scan.exam_id] for scan in group], aside, kinds)


def _of_readings(
    readings: Sequence[Reading], models: HistoryModels, kinds: int, baselines: Sequence[date]
) -> Iterator[SeriesAnalysis]:
    for period, end in periods(readings, baselines):
        aside = [each for each in period if not each.is_sound]
        for run in runs_of([each for each in period if each.is_sound]):
            if run.readings[0].day < end:
                noise = models.noise.model.of(run.measure)
                yield analyse_run(run, noise, models.norms.model, models.series.model, aside, kinds)


def _own_flags(overruled: bool | None, fault: NoisyReason | None) -> NoiseFlags:
    if overruled:
        return NoiseFlags(True, (NoisyReason.CLINICIAN,))
    return NoiseFlags(True, (fault,)) if fault and overruled is None else NoiseFlags()


def _place_on_map(
    flags: dict[UUID, NoiseFlags], placed: dict[UUID, Placement], excluded: set[UUID]
) -> float | None:
    """Records each disc scan's subtype of shape, and returns how much the scans' shapes vary."""
    counted = np.array([exam_id not in excluded for exam_id in placed], dtype=bool)
    distances = distances_to_centroid(list(placed.values()), counted) if counted.any() else None
    for i, (exam_id, placement) in enumerate(placed.items()):
        flags[exam_id] = replace(
            flags[exam_id],
            subtype=placement.subtype,
            map_unit=placement.unit,
            distance_to_centroid=None if distances is None else round(float(distances[i]), 4),
        )
    return None if distances is None else round(float(distances[counted].mean()), 4)


def _learn(
    flags: dict[UUID, NoiseFlags], readings: Sequence[Reading], models: HistoryModels
) -> LearnedEvidence | None:
    if not (visits := learned.follow_ups(readings, models.norms.model)):
        return None
    table = Table.stacked([Table.of(visit.differences) for visit in visits])
    headline = models.forest.model.scorer.headline
    log_odds = headline.predictor.score(table)
    for visit, score in zip(visits, log_odds, strict=True):
        for exam_id in visit.exam_ids:
            flags[exam_id] = replace(flags[exam_id], learned_probability=probability(score))
    # At a probability of 0.5, the eye rule would call half of all stable eyes progressed.
    called = (log_odds > headline.outside_above).tolist()
    return LearnedEvidence(learned.eye_progressed(called), len(visits), models.forest.info)
