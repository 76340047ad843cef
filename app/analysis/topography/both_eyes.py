"""One glaucoma result for a patient, from the disc scans of both eyes and their asymmetry."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from uuid import UUID

import numpy as np
from scipy.special import logit

from app.analysis.predictors.scorer import probability
from app.domain.arrays import Floats
from app.domain.exam import Exam, Kind
from app.domain.eye import Eye
from app.domain.patient import DiscResult, PatientAssessment
from app.domain.results import GRAVEST_FIRST, Assessment, Category

# Fitted by logistic regression to 356 people's cross-validated log odds, at even prior odds.
_MEAN, _DIFFERENCE, _BIAS = 1.13, 0.43, -0.48
_UNUSUAL_DIFFERENCE = 2.5
"""In about 1% of healthy people, the two eyes' log odds of glaucoma differ by more than this."""

_ONE_VISIT, _COMPARABLE_WITHIN = timedelta(hours=12), timedelta(days=366)


def combined(right: Floats, left: Floats) -> Floats:
    """A patient's log odds of glaucoma, from both discs. It is never below either disc's own."""
    both = _MEAN * (right + left) / 2 + _DIFFERENCE * np.abs(right - left) + _BIAS
    return np.asarray(np.max([both, right, left], axis=0))


def assess(exams: Iterable[Exam], noisy: Collection[UUID]) -> PatientAssessment | None:
    """Combines a patient's two discs into one result. Each eye's exams must be oldest first."""
    scans = [exam for exam in exams if exam.kind is Kind.TOPOGRAPHY and not exam.excluded]
    if not any(exam.assessment for exam in scans):
        return None
    by_eye = ([exam for exam in scans if exam.eye is eye] for eye in Eye)
    discs = {own[0].eye: _representative(own, noisy) for own in by_eye if own}
    eyes = {eye: _result(exam) for eye, exam in discs.items()}
    categories = {disc.category for disc in eyes.values()}
    scored = [disc.probability for disc in eyes.values() if disc.probability is not None]
    overall, asymmetry = max(scored, default=None), None
    reasons = [*_missing_eyes(eyes), *_doubts(discs, noisy)]
    mismatch = list(_why_not_comparable(*discs.values())) if len(scored) == 2 else []
    if len(scored) == 2 and not mismatch:
        first, second = logit(scored)
        overall = max(probability(float(combined(first, second))), *scored)
        if (asymmetry := round(float(abs(first - second)), 2)) > _UNUSUAL_DIFFERENCE:
            categories.add(Category.BORDERLINE)
            worse = list(eyes)[int(second > first)].word
            reasons.append(
                f"The {worse} disc is worse than the other. Only 1% of healthy people have discs "
                "that differ this much."
            )
    category = min(categories, key=GRAVEST_FIRST.index)
    overall = None if category is Category.CANNOT_ASSESS else overall
    return PatientAssessment(category, overall, asymmetry, (*reasons, *mismatch), eyes)


def _representative(scans: Sequence[Exam], noisy: Collection[UUID]) -> Exam:
    """Picks the disc scan that represents an eye in the patient's assessment.

    It is the most abnormal scan from the last visit with a reliable scan, or from any visit since.
    """

    def severity(exam: Exam) -> tuple[int, float]:
        found = _result(exam)
        return -GRAVEST_FIRST.index(found.category), found.probability or 0

    reliable = [e for e in scans if e.id not in noisy and _result(e).probability is not None]
    last = _time((reliable or scans)[-1])
    of_that_visit = [exam for exam in reliable or scans if last - _time(exam) < _ONE_VISIT]
    later = [exam for exam in scans if _time(exam) - last >= _ONE_VISIT]
    return max([*of_that_visit, *later], key=severity)


def _time(exam: Exam) -> datetime:
    return exam.acquired_at or exam.received_at


def _result(exam: Exam) -> DiscResult:
    found = exam.assessment or Assessment.refused((), None)
    is_in_doubt = exam.quality and exam.quality.may_be_misfiled
    if is_in_doubt and found.category is Category.WITHIN_NORMAL_LIMITS:
        found = Assessment.refused((), None)
    return DiscResult(exam.id, exam.acquired_at, found.category, found.probability)


def _missing_eyes(eyes: dict[Eye, DiscResult]) -> Iterator[str]:
    for eye in Eye:
        if eye not in eyes:
            yield f"The {eye.word} disc has no scan, so this result does not cover that eye."
        elif eyes[eye].probability is None:
            yield (f"The {eye.word} disc's latest scan could not be assessed.")


def _doubts(discs: dict[Eye, Exam], noisy: Collection[UUID]) -> Iterator[str]:
    for eye, exam in discs.items():
        is_doubtful = exam.id in noisy or (exam.quality and exam.quality.findings)
        if is_doubtful and _result(exam).probability is not None:
            yield (f"The {eye.word} disc's scan may be unreliable. Check its quality findings.")


def _why_not_comparable(first: Exam, second: Exam) -> Iterator[str]:
    models = {
        e.assessment.model.version for e in (first, second) if e.assessment and e.assessment.model
    }
    if abs(_time(first) - _time(second)) > _COMPARABLE_WITHIN:
        yield (
            "The two discs were scanned over a year apart, so they cannot be compared. "
            "The worse eye's result is used."
        )
    elif len(models) > 1:
        yield (
            "The two discs were scored by different models, so they cannot be compared. "
            "The worse eye's result is used."
        )
