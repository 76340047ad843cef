"""All that follows from one eye's exams taken together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from uuid import UUID

import numpy as np

from app.analysis.bundle import Bundle
from app.analysis.fields.norms import FieldNorms
from app.analysis.predictors.scorer import probability
from app.analysis.progression import learned, summary
from app.analysis.progression.map_path import distances_to_centroid
from app.analysis.progression.reading_series import analyse_readings
from app.analysis.progression.readings import Reading
from app.analysis.progression.scans import Scan, split_into_series
from app.analysis.progression.series import SeriesAnalysis, analyse_series
from app.analysis.progression.subtypes import Placement, SubtypeModel
from app.domain.exam import Kind
from app.domain.history import EyeStatus, LearnedEvidence, NoisyReason, Standing
from app.domain.table import Table

METHOD = "history-1"
"""A stored history of another method is computed again. Rename it whenever results could change."""


@dataclass(frozen=True, eq=False)
class HistoryModels:
    subtypes: Bundle[SubtypeModel]
    norms: Bundle[FieldNorms]
    forest: Bundle[learned.ProgressionModel]

    @property
    def method(self) -> str:
        return " ".join([METHOD, *(bundle.version for bundle in vars(self).values())])


@dataclass(frozen=True, eq=False)
class EyeAnalysis:
    """`series` is in order of each one's latest usable visit."""

    standings: dict[UUID, Standing]
    compactness: float | None
    series: list[SeriesAnalysis]
    progression: EyeStatus
    findings: list[summary.Finding]


def analyse_eye(
    scans: Sequence[Scan],
    readings: Sequence[Reading],
    baselines: Sequence[date],
    models: HistoryModels,
) -> EyeAnalysis:
    """`scans` and `readings` are in order of acquisition. A baseline holds for every kind."""
    place = models.subtypes.model.place
    placed = {s.exam_id: place(s.morphology) for s in scans if s.morphology is not None}
    sound_scans = [s for s in scans if s.exam_id in placed and not (s.excluded or s.overruled)]
    sound_readings = [r for r in readings if r.is_usable and not (r.excluded or r.overruled)]
    series = [
        analyse_series(group, [placed[scan.exam_id] for scan in group])
        for group in split_into_series(sound_scans, baselines)
    ]
    series += [
        analyse_readings(g, models.norms.model)
        for g in split_into_series(sound_readings, baselines)
    ]
    standings = {
        s.exam_id: _on_its_own(s.overruled, None if s.field else NoisyReason.UNUSABLE)
        for s in scans
    }
    standings |= {r.exam_id: _on_its_own(r.overruled, r.fault) for r in readings}
    # A baseline's visit is in two series, and stands as the later one finds it.
    for each in series:
        standings |= each.flags
    series.sort(key=lambda each: (each.series.as_of, each.series.first_visit, each.series.kind))
    compactness = _place_on_map(standings, placed, {s.exam_id for s in scans if s.excluded})
    current = summary.current(series, baselines)
    status = replace(
        summary.status_of(current), learned=_learn(standings, current, readings, models)
    )
    findings = summary.findings(series, current, status, baselines)
    return EyeAnalysis(standings, compactness, series, status, findings)


def _on_its_own(overruled: bool | None, fault: NoisyReason | None) -> Standing:
    if overruled:
        return Standing(True, (NoisyReason.CLINICIAN,))
    return Standing(True, (fault,)) if fault and overruled is None else Standing()


def _place_on_map(
    standings: dict[UUID, Standing], placed: dict[UUID, Placement], excluded: set[UUID]
) -> float | None:
    """Returns the compactness."""
    counted = np.array([exam_id not in excluded for exam_id in placed], dtype=bool)
    distances = distances_to_centroid(list(placed.values()), counted) if counted.any() else None
    for i, (exam_id, placement) in enumerate(placed.items()):
        standings[exam_id] = replace(
            standings[exam_id],
            subtype=placement.subtype,
            map_unit=placement.unit,
            distance_to_centroid=None if distances is None else round(float(distances[i]), 4),
        )
    return None if distances is None else round(float(distances[counted].mean()), 4)


def _learn(
    standings: dict[UUID, Standing],
    current: Sequence[SeriesAnalysis],
    readings: Sequence[Reading],
    models: HistoryModels,
) -> LearnedEvidence | None:
    def of_kind(kind: Kind) -> list[list[Reading]]:
        own = (set(each.series.exam_ids) for each in current if each.series.kind is kind)
        return [[r for r in readings if r.exam_id in exam_ids] for exam_ids in own]

    pairings = (
        learned.follow_ups(fields, scans, models.norms.model)
        for fields in of_kind(Kind.VISUAL_FIELD)
        for scans in of_kind(Kind.OCT)
    )
    if not (visits := max(pairings, key=len, default=[])):
        return None
    table = Table.stacked([Table.of(visit.differences) for visit in visits])
    headline = models.forest.model.scorer.headline
    log_odds = headline.predictor.score(table)
    for visit, score in zip(visits, log_odds, strict=True):
        for exam_id in visit.exam_ids:
            standings[exam_id] = replace(standings[exam_id], learned_probability=probability(score))
    # At a probability of 0.5, the eye rule would call half of all stable eyes progressed.
    called = (log_odds > headline.outside_above).tolist()
    return LearnedEvidence(learned.eye_progressed(called), len(visits), models.forest.info)
