"""Combines an eye's series of visits, from all kinds of exam, into one progression status."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
from scipy.special import ndtr

from app.analysis.progression.conclusion import Conclusion, status_of
from app.analysis.progression.discs.series import FAST_UM_PER_YEAR
from app.analysis.progression.evidence import LossTest
from app.analysis.progression.rates import rounded
from app.analysis.progression.readings.measures import FIELD, MEAN_DEVIATION
from app.analysis.progression.series import SeriesAnalysis
from app.analysis.topography.morphology import SECTORS
from app.domain.arrays import Floats
from app.domain.exam import Kind
from app.domain.history import (
    BY_PSD,
    Course,
    EyeStatus,
    KindStatus,
    LossFinding,
    LossPattern,
    Progression,
    Series,
    Shortfall,
)

_TOO_OLD_TO_REASSURE, _TOO_OLD_TO_COMBINE = timedelta(days=2 * 365), timedelta(days=5 * 365)
_SEVERAL_KINDS = 1.5
"""The Bonferroni correction that multiplies an eye's p-value if it has several kinds of exam.

Visual fields get two thirds of the allowed false-positive rate. Structural exams get one third.
"""

_STRUCTURE_WEIGHT, _AGREES_FROM_Z = 0.65, 1.5
_CAUTION = 1.25
"""A safety factor that shrinks the combined z-score of an eye's fields and scans.

The separate z-scores are skewed and share each day's errors, so the plain sum is too bold.
"""

_LOOKS_WORSE = (
    Shortfall.FAST_LOSS_NOT_EXCLUDED,
    Shortfall.LOSS_NOT_EXCLUDED,
    Shortfall.STEADY_FALL,
    Shortfall.LATEST_TEST_DOUBTFUL,
    Shortfall.POINTS_STAY_WORSE,
)


def eye_status(current: Sequence[SeriesAnalysis], fast: Mapping[str, float]) -> EyeStatus:
    """Decides an eye's progression status from all its series of fields and scans.

    Each series is tested separately, and all are also tested together. The worst result is
    returned. `current` must be sorted by last visit. `fast` gives each measure's rate of fast loss.
    """
    if not current:
        return EyeStatus()
    series = [each.series for each in current]
    kinds = dict.fromkeys(each.kind for each in series)
    by_kind = {kind: _gravest([s for s in series if s.kind is kind]) for kind in kinds}
    alone, combined = _gravest(series), _recent_enough_to_combine(current)
    status, p_value = alone.status, alone.p_value
    findings = [finding for each in current for finding in each.findings]
    joined = tuple(dict.fromkeys(each.series.kind for each in combined))
    agreeing: tuple[str, ...] = ()
    if joined[1:]:
        scores, most_visits = _z_scores(combined, 0), max(s.series.visits for s in combined)
        joint = status_of(_stouffer(_z_scores(combined, ago)) for ago in range(most_visits))
        p_value = rounded(min(_SEVERAL_KINDS * min(_stouffer(scores).p_value, p_value or 1), 1), 3)
        if joint and joint.gravity > status.gravity:
            status = joint
            findings = _with_status(findings, status) or _strongest_trends(combined, status)
        agreeing = _agreeing_sectors(scores) if status.shows_loss else ()
    joined = tuple(dict.fromkeys([*joined, *(each.kind for each in findings)]))
    quiet = tuple(k for k in joined if status.shows_loss and not by_kind[k].status.shows_loss)
    return EyeStatus(
        status, p_value, alone.as_of, by_kind,
        joined=joined, disagreeing=quiet, agreeing_sectors=agreeing,
        findings=_ranked(findings, fast),
    )  # fmt: skip


def speed_of(finding: LossFinding, fast: Mapping[str, float]) -> float:
    """A finding's rate of loss, divided by the rate that counts as fast."""
    per_year = abs(finding.per_year)
    if finding.course is Course.STEP:
        per_year = min(per_year, abs(finding.change))
    unlisted = FIELD.fast if finding.measure == BY_PSD else FAST_UM_PER_YEAR
    return per_year / fast.get(finding.measure, unlisted)


def _gravest(series: Sequence[Series]) -> KindStatus:
    """Combines several series of tests into one progression status, by taking the worst.

    A loss counts however old its series is. "No change" needs a stable, up-to-date series, and no
    hint of loss in any other recent series.
    """
    latest = {each.kind: each.as_of for each in series}
    as_of = max(filter(None, latest.values()))
    recent = [s for s in series if s.as_of and as_of - s.as_of <= _TOO_OLD_TO_REASSURE]
    status = max((each.status for each in series), key=lambda each: each.gravity)
    if not status.shows_loss:
        speaking = [each.status for each in recent if each.as_of == latest[each.kind]]
        is_calm = Progression.NO_CHANGE_DETECTED in speaking
        is_calm &= not any(each.shortfall in _LOOKS_WORSE for each in recent)
        status = Progression.NO_CHANGE_DETECTED if is_calm else Progression.TOO_FEW_EXAMS
    return KindStatus(status, min(filter(None, (s.p_value for s in series)), default=None), as_of)


def _recent_enough_to_combine(series: Sequence[SeriesAnalysis]) -> list[SeriesAnalysis]:
    """Drops any series of tests that ended over five years before the eye's newest series did."""
    tested = [each for each in series if each.look and each.series.p_value]
    newest = max((each.series.last_visit for each in tested), default=None)
    return [s for s in tested if newest and newest - s.series.last_visit <= _TOO_OLD_TO_COMBINE]


def _z_scores(series: Sequence[SeriesAnalysis], visits_ago: int) -> dict[Kind, Floats]:
    """An eye's z-scores for progression, overall and by disc sector, for each kind of exam."""
    scores: dict[Kind, list[Floats]] = {}
    for each in series:
        count = each.series.visits - visits_ago
        if count > 1 and each.look and (look := each.look(count)):
            scores.setdefault(each.series.kind, []).append(np.r_[look.trend_z, look.sector_z])
    # The series of one kind come from the same exams, so they are averaged and not added.
    return {kind: np.mean(own, axis=0) for kind, own in scores.items()}


def _stouffer(scores: dict[Kind, Floats]) -> LossTest:
    weights = np.array([1 if kind is Kind.VISUAL_FIELD else _STRUCTURE_WEIGHT for kind in scores])
    z = float(weights @ [each[0] for each in scores.values()] / (np.linalg.norm(weights) or 1))
    return LossTest(float(ndtr(-z / _CAUTION)), z, np.zeros(len(SECTORS)))


def _agreeing_sectors(scores: dict[Kind, Floats]) -> tuple[str, ...]:
    structure = [z[1:] for kind, z in scores.items() if kind is not Kind.VISUAL_FIELD]
    if not structure or Kind.VISUAL_FIELD not in scores:
        return ()
    structure_z = np.sum(structure, axis=0) / len(structure) ** 0.5
    least = np.minimum(scores[Kind.VISUAL_FIELD][1:], structure_z)
    return tuple(sector for sector, z in zip(SECTORS, least, strict=True) if z > _AGREES_FROM_Z)


def _with_status(findings: Sequence[LossFinding], status: Progression) -> list[LossFinding]:
    """Marks an eye's findings as possible or likely progression, to match its overall status.

    Findings of a large drop are left as they are. Returns nothing if none then has that status.
    """
    raised = [f if f.large_drop else replace(f, status=status) for f in findings]
    return raised if any(each.status is status for each in raised) else []


def _strongest_trends(series: Sequence[SeriesAnalysis], status: Progression) -> list[LossFinding]:
    """Lists an eye's findings, with an extra finding for each series that is clearly declining."""
    scores = {s: look.trend_z for s in series if s.look and (look := s.look(s.series.visits))}
    least = min(1.0, max(scores.values()))
    return [
        *(finding for each in series for finding in each.findings),
        *(
            each.describer.findings(Conclusion(status, None, each.series.visits))[0]
            for each, z in scores.items()
            if z >= least and each.describer
        ),
    ]


def _ranked(findings: Sequence[LossFinding], fast: Mapping[str, float]) -> tuple[LossFinding, ...]:
    """Sorts findings of loss, most serious first, and drops duplicates for a measure and region."""
    if {each.pattern for each in findings if each.measure == FIELD.name} == {LossPattern.DIFFUSE}:
        # If the whole fields show only diffuse loss, then a fall of MD is diffuse too.
        findings = [
            replace(f, pattern=LossPattern.DIFFUSE) if f.measure == MEAN_DEVIATION.name else f
            for f in findings
        ]

    def seriousness(f: LossFinding) -> tuple[float, ...]:
        return f.status.gravity, f.large_drop, f.pattern != LossPattern.DIFFUSE, speed_of(f, fast)

    kept: list[LossFinding] = []
    until: dict[tuple[object, ...], date] = {}
    for each in sorted(findings, key=seriousness, reverse=True):
        measure = FIELD.name if each.measure == MEAN_DEVIATION.name else each.measure
        if until.get(key := (measure, each.where, each.large_drop), date.min) < each.until:
            until[key] = each.until
            kept.append(each)
    return tuple(kept)
