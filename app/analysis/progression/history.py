"""All that follows from one eye's topographies taken together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from uuid import UUID

import numpy as np

from app.analysis.progression.map_path import distances_to_centroid
from app.analysis.progression.scans import Scan, split_into_series
from app.analysis.progression.series import SeriesAnalysis, analyse_series
from app.analysis.progression.subtypes import SubtypeModel
from app.domain.history import NoisyReason, Standing

METHOD = "history-1"
"""A stored history of another method is computed again. Rename it whenever results could change."""


@dataclass(frozen=True, eq=False)
class EyeAnalysis:
    """`series` is in order of each one's latest usable visit."""

    standings: dict[UUID, Standing]
    compactness: float | None
    series: list[SeriesAnalysis]


def analyse_eye(
    scans: Sequence[Scan], baselines: Sequence[date], model: SubtypeModel
) -> EyeAnalysis:
    """`scans` are in order of acquisition."""
    placed = {s.exam_id: model.place(s.morphology) for s in scans if s.morphology is not None}
    candidates = [s for s in scans if s.exam_id in placed and not s.excluded and not s.overruled]
    series = [
        analyse_series(group, [placed[scan.exam_id] for scan in group])
        for group in split_into_series(candidates, baselines)
    ]
    standings = {scan.exam_id: _on_its_own(scan) for scan in scans}
    # A baseline's visit is in two series, and stands as the later one finds it.
    for each in series:
        standings |= each.flags
    series.sort(key=lambda each: (each.series.as_of, each.series.first_visit))

    counted = np.array([not scan.excluded for scan in scans if scan.exam_id in placed], dtype=bool)
    distances = distances_to_centroid(list(placed.values()), counted) if counted.any() else None
    for place, (exam_id, placement) in enumerate(placed.items()):
        standings[exam_id] = replace(
            standings[exam_id],
            subtype=placement.subtype,
            map_unit=placement.unit,
            distance_to_centroid=None if distances is None else round(float(distances[place]), 4),
        )
    compactness = None if distances is None else round(float(distances[counted].mean()), 4)
    return EyeAnalysis(standings, compactness, series)


def _on_its_own(scan: Scan) -> Standing:
    if scan.overruled:
        return Standing(True, (NoisyReason.CLINICIAN,))
    if scan.field is None and scan.overruled is None:
        return Standing(True, (NoisyReason.UNUSABLE,))
    return Standing()
