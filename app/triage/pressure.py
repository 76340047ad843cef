"""The triage rules on intraocular pressure.

An abnormal pressure counts even if it may have been filed under the wrong patient.
"""

from collections.abc import Iterator, Sequence
from statistics import median

from app.domain.triage import Concern
from app.reports.wording import day
from app.triage.case import Case, of_last_visit
from app.triage.record import ExamFacts, EyeRecord
from app.triage.rules import Rule, Sign

_EMERGENCY_MMHG, _VERY_HIGH_MMHG, _HARMFUL_MMHG, _LOW_MMHG = 45, 35, 30, 5
_HIGH_MMHG = 24
"""The pressure that counts as high in an eye with no target (NICE NG81's referral threshold)."""

_HIGH_IF_SEVERE_MMHG = 22
_RISE_MMHG, _LEAST_RISEN_MMHG, _USUAL_DAYS = 8, 16, 2 * 365
_REOPENING_MMHG = 3
"""A pressure change of this size puts a reviewed eye with no target back on the worklist."""


def latest(record: EyeRecord) -> ExamFacts | None:
    """The exam with the highest pressure at the eye's last pressure check."""
    return max(of_last_visit(_pressures(record)), key=_mmhg, default=None)


def signs(case: Case) -> Iterator[Sign]:
    if (highest := latest(case.record)) is None:
        return
    yield from _high_pressure_signs(case, highest)
    if _mmhg(lowest := min(of_last_visit(_pressures(case.record)), key=_mmhg)) <= _LOW_MMHG:
        operated = [when for when in case.care.operations if when <= lowest.day]
        after = f" The eye had surgery on {day(max(operated))}." if operated else ""
        is_known = _was_reviewed_alike(case, Concern.LOW_PRESSURE, lowest, _REOPENING_MMHG / 2)
        yield Rule.LOW_PRESSURE.on(lowest, f"{_reading(lowest)}.{after}", reviewed=is_known)


def is_a_hazard(exam: ExamFacts) -> bool:
    return exam.iop_mmhg is not None and not _LOW_MMHG < exam.iop_mmhg < _VERY_HIGH_MMHG


def _high_pressure_signs(case: Case, exam: ExamFacts) -> Iterator[Sign]:
    mmhg, target, usual = _mmhg(exam), case.care.target_iop_mmhg, _usual_mmhg(case, exam)
    has_risen = usual is not None and mmhg >= max(usual + _RISE_MMHG, _LEAST_RISEN_MMHG)
    evidence = _reading(exam) + (f", up from {usual:g}" if has_risen else "")
    evidence += f"; the target is {target:g}." if target else "."
    evidence += " The field has severe loss." if case.has_severe_loss else ""
    if mmhg >= _VERY_HIGH_MMHG:
        rule = Rule.PRESSURE_EMERGENCY if mmhg > _EMERGENCY_MMHG else Rule.VERY_HIGH_PRESSURE
        yield rule.on(exam, evidence)
    if has_risen:
        is_known = _was_reviewed_alike(case, Concern.PRESSURE_RISE, exam, _REOPENING_MMHG)
        yield Rule.PRESSURE_RISE.on(exam, evidence, reviewed=is_known)
    is_harmful = mmhg >= (_HIGH_IF_SEVERE_MMHG if case.has_severe_loss else _HARMFUL_MMHG)
    if (mmhg > target) if target else (is_harmful or mmhg >= _HIGH_MMHG):
        # A target that is missed again needs a new decision, and so does a harmful pressure.
        is_known = not (target or is_harmful)
        is_known &= _was_reviewed_alike(case, Concern.HIGH_PRESSURE, exam, _REOPENING_MMHG)
        rule = Rule.HARMFUL_PRESSURE if is_harmful else Rule.HIGH_PRESSURE
        yield rule.on(exam, evidence, reviewed=is_known)


def _usual_mmhg(case: Case, exam: ExamFacts) -> float | None:
    """An eye's usual pressure before an exam: the lowest median of three consecutive visits.

    The last two years' visits are used, and never fewer than three. After an operation, only later
    visits count.
    """
    earlier = [e for e in _pressures(case.record) if e.day < exam.day and not e.may_be_anothers]
    earlier = [each for each in earlier if _mmhg(each) > _LOW_MMHG]
    operated = max((when for when in case.care.operations if when < exam.day), default=None)
    earlier = [each for each in earlier if operated and each.day > operated] or earlier
    by_day = {each.day: _mmhg(each) for each in sorted(earlier, key=lambda e: (e.day, _mmhg(e)))}
    recent = sum((exam.day - when).days <= _USUAL_DAYS for when in by_day)
    if not (values := [*by_day.values()][-max(recent, 3) :]):
        return None
    return round(min(median(values[i : i + 3]) for i in range(max(len(values) - 2, 1))), 1)


def _was_reviewed_alike(case: Case, concern: Concern, exam: ExamFacts, within: float) -> bool:
    """True if a clinician reviewed a pressure close to this one, and it has stayed close since."""
    for earlier in reversed([each for each in _pressures(case.record) if each.day <= exam.day]):
        if abs(_mmhg(earlier) - _mmhg(exam)) >= within:
            return False
        if case.is_reviewed(concern, earlier):
            return concern is not Concern.HIGH_PRESSURE or _mmhg(earlier) >= _HIGH_MMHG
    return False


def _pressures(record: EyeRecord) -> Sequence[ExamFacts]:
    return [exam for exam in record.exams if exam.iop_mmhg is not None]


def _mmhg(exam: ExamFacts) -> float:
    return exam.iop_mmhg or 0


def _reading(exam: ExamFacts) -> str:
    return f"Pressure {exam.iop_mmhg:g} mmHg on {day(exam.day)}"
