"""The learned method of Yousefi et al.: each follow-up's differences from the baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal
from uuid import UUID

import numpy as np

from app.analysis.fields import grids
from app.analysis.fields.norms import FieldNorms
from app.analysis.predictors.scorer import Scorer
from app.analysis.progression.joint import PAIRED_YEARS
from app.analysis.progression.reading_series import ages_of
from app.analysis.progression.readings import Reading
from app.analysis.progression.scans import visits_of, years_of
from app.analysis.topography.morphology import SECTORS

RNFL = ("rnfl_g_um", *(f"rnfl_{sector}_um" for sector in SECTORS))
FIELD = (*grids.NAMES, "field_md_db", "field_psd_db")


@dataclass(frozen=True, eq=False)
class ProgressionModel:
    scorer: Scorer
    inputs: tuple[str, ...] = (*RNFL, *FIELD)
    kind: Literal["progression"] = "progression"


@dataclass(frozen=True, eq=False)
class FollowUp:
    exam_ids: tuple[UUID, ...]
    differences: dict[str, float]


def follow_ups(
    fields: Sequence[Reading], scans: Sequence[Reading], norms: FieldNorms
) -> list[FollowUp]:
    """Of one series each. Visits within three months pair up, the closest first."""
    if not (fields and scans and scans[0].layout == "six sectors"):
        return []
    if not set(grids.PLACES) <= set(fields[0].values):
        return []
    years, scan_years = years_of(fields), years_of(scans)
    ages = ages_of(fields, years)
    # Differences hardly depend on the age, so any will do where none is stated.
    ages = 60 + years - years[0] if ages is None else ages
    gaps = sorted(
        (abs(years[f[0]] - scan_years[s[0]]), f, s)
        for f in visits_of(fields)
        for s in visits_of(scans)
    )
    pairs: list[tuple[list[int], list[int]]] = []
    for gap, f, s in gaps:
        if gap <= PAIRED_YEARS and not any(f == other[0] or s == other[1] for other in pairs):
            pairs.append((f, s))
    columns, vectors, found = [list(fields[0].values).index(p) for p in grids.PLACES], [], []
    for f, s in sorted(pairs):
        db = np.mean([fields[i].vector[columns] for i in f], axis=0)
        rnfl, indices = (
            np.mean([scans[i].vector for i in s], axis=0),
            norms.deviations(db, ages[f[0]]),
        )
        vectors.append(np.hstack([rnfl @ scans[0].shares, rnfl, db, indices.md_db, indices.psd_db]))
        exam_ids = (*(fields[i].exam_id for i in f), *(scans[i].exam_id for i in s))
        change = (vectors[-1] - vectors[0]).round(1).tolist()
        found.append(FollowUp(exam_ids, dict(zip((*RNFL, *FIELD), change, strict=True))))
    return found[1:]


def eye_progressed(called: Sequence[bool]) -> bool:
    """Half of the follow-ups, or two in a row."""
    return 2 * sum(called) >= len(called) or any(a and b for a, b in pairwise(called))
