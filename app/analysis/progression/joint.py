"""The evidence that several kinds of exam give together, where each alone may show too little."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from app.analysis.progression.conclusion import status_of
from app.analysis.progression.evidence import Look
from app.analysis.progression.series import SeriesAnalysis
from app.analysis.topography.morphology import SECTORS
from app.domain.arrays import Floats
from app.domain.exam import Kind
from app.domain.history import Progression

_STRUCTURE_WEIGHT, _AGREES_FROM_Z = 0.65, 1.5

_CAUTION = 1.25
"""Widens the score's spread. The scores are skewed, tests of one day can share a bad day, and
each kind has already been asked alone."""


@dataclass(frozen=True)
class Together:
    """The joint status of several kinds. In `agreeing_sectors`, structure and field show loss."""

    status: Progression | None
    p_value: float
    agreeing_sectors: tuple[str, ...]


def together(series: Sequence[SeriesAnalysis]) -> Together:
    """Stouffer's sum of each kind's evidence of a steady loss."""

    backs = range(max(each.series.visits for each in series))
    now = _by_kind(series, 0)
    least = np.min(sides, axis=0) if (sides := _sides(now)) else np.zeros(len(SECTORS))
    agreeing = tuple(s for s, z in zip(SECTORS, least, strict=True) if z > _AGREES_FROM_Z)
    return Together(
        status_of(_look(_by_kind(series, back)) for back in backs), _look(now).p_value, agreeing
    )


def _by_kind(series: Sequence[SeriesAnalysis], back: int) -> dict[Kind, Floats]:
    """Each kind's score and then its sectors', so many visits ago.

    The series of one kind come from the same exams, so they are averaged and not added.
    """
    looks: dict[Kind, list[Look]] = {}
    for each in series:
        count = each.series.visits - back
        if count > 1 and each.look and (look := each.look(count)):
            looks.setdefault(each.series.kind, []).append(look)
    return {
        kind: np.mean([np.r_[look.trend_z, look.sector_z] for look in own], axis=0)
        for kind, own in looks.items()
    }


def _sides(scores: dict[Kind, Floats]) -> list[Floats]:
    """The sectors' scores in the field and in the structure, if there are both."""
    structure = [z[1:] for kind, z in scores.items() if kind is not Kind.VISUAL_FIELD]
    if not structure or Kind.VISUAL_FIELD not in scores:
        return []
    return [scores[Kind.VISUAL_FIELD][1:], np.sum(structure, axis=0) / len(structure) ** 0.5]


def _look(scores: dict[Kind, Floats]) -> Look:
    weights = np.array([1 if kind is Kind.VISUAL_FIELD else _STRUCTURE_WEIGHT for kind in scores])
    z = float(weights @ [each[0] for each in scores.values()] / (np.linalg.norm(weights) or 1))
    return Look(float(ndtr(-z / _CAUTION)), z, np.zeros(len(SECTORS)))
