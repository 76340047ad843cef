"""Detects progression by machine learning on changes in RNFL and field (Yousefi et al., 2014)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal
from uuid import UUID

import numpy as np

from app.analysis.fields import grids
from app.analysis.fields.norms import FieldNorms
from app.analysis.measurements.rings import SIX_SECTORS
from app.analysis.predictors.scorer import Scorer
from app.analysis.progression.readings import layouts, measures
from app.analysis.progression.readings.layouts import Layout
from app.analysis.progression.readings.measures import Measure
from app.analysis.progression.readings.reading import Reading
from app.analysis.progression.readings.runs import Run
from app.analysis.progression.readings.summaries import age_in_2000
from app.analysis.topography.morphology import SECTORS
from app.domain.arrays import Floats

RNFL = ("rnfl_g_um", *(f"rnfl_{sector}_um" for sector in SECTORS))
FIELD = (*grids.NAMES, "field_md_db", "field_psd_db")
"""The names of a visual field's 54 features. The last is the weighted SD of total deviation."""

_PAIRED_YEARS = 92 / 365.25


@dataclass(frozen=True, eq=False)
class ProgressionModel:
    scorer: Scorer
    inputs: tuple[str, ...] = (*RNFL, *FIELD)
    kind: Literal["progression"] = "progression"


@dataclass(frozen=True, eq=False)
class FollowUp:
    exam_ids: tuple[UUID, ...]
    differences: dict[str, float]


def follow_ups(readings: Sequence[Reading], norms: FieldNorms) -> list[FollowUp]:
    """Each later visit's change from baseline in the 24-2 field and the six RNFL sectors."""
    grid, ring = layouts.of_field(grids.PLACES), SIX_SECTORS
    fields, scans = _latest(readings, measures.FIELD, grid), _latest(readings, measures.RNFL, ring)
    if not (fields and scans):
        return []
    years, age = fields.timeline.years, age_in_2000(fields.readings)
    # Differences hardly depend on the age, so any will do where none is stated.
    ages = 60 + years - years[0] if age is None else age + years
    indices, rnfl = norms.deviations(fields.as_measured, ages), scans.as_measured
    vectors, found = [], []
    for f, s in _paired(years, scans.timeline.years):
        of_field = fields.as_measured[f], indices.md_db[f], indices.weighted_sd_db[f]
        vectors.append(np.hstack([rnfl[s] @ ring.shares, rnfl[s], *of_field]))
        exams = [run.readings[i] for run, v in ((fields, f), (scans, s)) for i in run.visits[v]]
        differences = (vectors[-1] - vectors[0]).round(1).tolist()
        change = dict(zip((*RNFL, *FIELD), differences, strict=True))
        found.append(FollowUp(tuple(each.exam_id for each in exams), change))
    return found[1:]


def _latest(readings: Sequence[Reading], measure: Measure, layout: Layout) -> Run | None:
    """Selects the exams from an eye's latest device, as the classifiers cannot mix devices."""
    own = [r for r in readings if measure in r.values and r.values[measure].covers(layout)]
    if not own:
        return None
    run = Run(measure, layout, own)
    test = own[-1].values[measure].test
    alike = zip(own, run.setups == run.setups[-1], strict=True)
    return run.keeping([same and r.values[measure].test == test for r, same in alike])


def _paired(field_years: Floats, scan_years: Floats) -> list[tuple[int, int]]:
    """Pairs visual fields with OCT scans taken within three months, the closest first."""
    gaps = np.abs(field_years[:, None] - scan_years)
    near = np.argwhere(gaps <= _PAIRED_YEARS)
    pairs: dict[int, int] = {}
    for f, s in near[np.argsort(gaps[tuple(near.T)], kind="stable")].tolist():
        if f not in pairs and s not in pairs.values():
            pairs[f] = s
    return sorted(pairs.items())


def eye_progressed(called: Sequence[bool]) -> bool:
    return 2 * sum(called) >= len(called) or any(a and b for a, b in pairwise(called))
