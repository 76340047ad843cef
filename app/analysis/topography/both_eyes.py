"""One result for a person, from both discs. Glaucoma is often further on in one eye."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

import numpy as np
from scipy.special import logit

from app.analysis.predictors.scorer import probability
from app.domain.arrays import Floats
from app.domain.exam import Exam, Kind
from app.domain.eye import Eye
from app.domain.patient import DiscResult, PatientAssessment
from app.domain.results import GRAVEST_FIRST, Assessment, Category

# A logistic regression on 356 people's out-of-fold log odds, with the classes weighed equally.
_MEAN, _DIFFERENCE, _BIAS = 1.13, 0.43, -0.48
_UNUSUAL_DIFFERENCE = 2.5
"""About one healthy person in a hundred has eyes whose log odds differ by more."""

_COMPARABLE_WITHIN = timedelta(days=366)
_SIDES = {Eye.OD: "right", Eye.OS: "left"}


def combined(right: Floats, left: Floats) -> Floats:
    """People's log odds, from their eyes' log odds."""
    both = _MEAN * (right + left) / 2 + _DIFFERENCE * np.abs(right - left) + _BIAS
    return np.asarray(np.max([both, right, left], axis=0))


def assess(latest: Iterable[Exam]) -> PatientAssessment | None:
    """`latest` holds each eye's latest exam of each kind."""
    discs = {exam.eye: exam for exam in latest if exam.kind is Kind.TOPOGRAPHY}
    if not any(exam.assessment for exam in discs.values()):
        return None
    eyes = {eye: _result(exam) for eye, exam in discs.items()}
    categories = {disc.category for disc in eyes.values()}
    scored = [disc.probability for disc in eyes.values() if disc.probability is not None]
    chance, asymmetry = max(scored, default=None), None
    reasons = list(_gaps(eyes))
    if len(scored) == 2 and not (reasons := list(_differences(*discs.values()))):
        first, second = logit(scored)
        chance = max(probability(float(combined(first, second))), *scored)
        if (asymmetry := round(float(abs(first - second)), 2)) > _UNUSUAL_DIFFERENCE:
            categories.add(Category.BORDERLINE)
            worse = _SIDES[list(eyes)[int(second > first)]]
            reasons.append(f"The {worse} disc is worse, by more than in 99% of healthy people.")
    category = min(categories, key=GRAVEST_FIRST.index)
    chance = None if category is Category.CANNOT_ASSESS else chance
    return PatientAssessment(category, chance, asymmetry, tuple(reasons), eyes)


def _result(exam: Exam) -> DiscResult:
    found = exam.assessment or Assessment.refused((), None)
    return DiscResult(exam.id, exam.acquired_at, found.category, found.probability)


def _gaps(eyes: dict[Eye, DiscResult]) -> Iterator[str]:
    for eye, side in _SIDES.items():
        if eye not in eyes:
            yield f"The {side} disc has no scan, so this says nothing of that eye."
        elif eyes[eye].probability is None:
            yield f"The {side} disc's scan has no result."


def _differences(first: Exam, second: Exam) -> Iterator[str]:
    """Why the two scans cannot be compared, if they cannot."""
    times = first.acquired_at, second.acquired_at
    models = {
        e.assessment.model.version for e in (first, second) if e.assessment and e.assessment.model
    }
    if times[0] and times[1] and abs(times[0] - times[1]) > _COMPARABLE_WITHIN:
        yield "The two scans are over a year apart, so this is the worse eye's result."
    elif len(models) > 1:
        yield "Different models scored the two scans, so this is the worse eye's result."
