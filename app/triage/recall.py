"""The date of an eye's next visit, and the triage rules on overdue visits.

The intervals lie within the ranges of NICE guideline NG81.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date, timedelta

from app.domain.history import Progression
from app.domain.triage import HAZARDS, OF_LOSS, Concern
from app.reports.wording import day
from app.triage import pressure
from app.triage.case import Case
from app.triage.rules import Rule, Sign

_UNCONTROLLED = {Concern.HIGH_PRESSURE, Concern.PRESSURE_RISE}
_UNSETTLED = {Concern.LIKELY_ARTEFACT, Concern.ACUITY_LOSS, Concern.CLINICIAN_REVIEW}
_MONTHS = {
    "severe": (6, 6),
    "glaucoma": (12, 6),
    "suspect": (15, 12),
    "ocular_hypertension": (18, 12),
    "none": (24, 24),
}
"""Months between visits for each diagnosis: first for a stable eye, then for any other."""

_MONTH = timedelta(365.25 / 12)
_MOST_BETWEEN_TESTS = timedelta(2 * 365)
_EARLY_VISIT = timedelta(30)


@dataclass(frozen=True)
class Recall:
    """The date of an eye's next visit, set by a clinician or suggested by Papilla.

    `months` is the interval that Papilla suggests, even if a clinician set the date.
    """

    due: date
    is_suggested: bool
    months: int


def next_visit(case: Case, concerns: Collection[Concern]) -> Recall | None:
    """When an eye is next due, or None if the patient is discharged.

    A date that a clinician set applies until the patient attends. Otherwise Papilla suggests one.
    """
    if case.care.discharged_at or not case.exams:
        return None
    months = _months(case, set(concerns))
    if case.care.next_due and not _has_attended(case, case.care.next_due):
        return Recall(case.care.next_due, False, months)
    visits = [exam for exam in case.exams if not exam.may_be_anothers] or case.exams
    due = visits[-1].day + months * _MONTH
    if tested := [exam.day for exam in visits if exam.parts]:
        # Pressure checks alone must not put off the next field or scan for ever.
        due = min(due, tested[-1] + _MOST_BETWEEN_TESTS)
    return Recall(due, True, months)


def signs(case: Case, recall: Recall, concerns: Collection[Concern]) -> Iterator[Sign]:
    if case.today <= recall.due:
        return
    last, highest = case.exams[-1], pressure.latest(case.record)
    whose = "as Papilla suggested" if recall.is_suggested else "as set by the clinic"
    evidence = f"Last seen on {day(last.day)}"
    evidence += f", at {highest.iop_mmhg:g} mmHg." if highest and highest.day == last.day else "."
    if recall.is_suggested and last.day + recall.months * _MONTH > recall.due:
        evidence += f" No field or scan since {day(recall.due - _MOST_BETWEEN_TESTS)}."
    evidence += f" The next visit was due on {day(recall.due)}, {whose}."
    risks = {*OF_LOSS, *HAZARDS, *_UNCONTROLLED} & set(concerns)
    is_at_risk = risks or case.has_severe_loss or case.why_only_eye
    rule = Rule.OVERDUE_AT_RISK if is_at_risk else Rule.OVERDUE
    yield rule.on(last, evidence, reviewed=case.today <= _quiet_until(case, recall))


def next_change(case: Case, recall: Recall) -> date | None:
    """The next day on which the eye will join the worklist because its visit is overdue."""
    last_days = (each for each in (recall.due, _quiet_until(case, recall)) if each >= case.today)
    return next((each + timedelta(1) for each in last_days), None)


def _quiet_until(case: Case, recall: Recall) -> date:
    """A review takes an overdue eye off the worklist for one follow-up interval. Returns its end.

    A review that sets a new due date needs no such pause.
    """
    reviewed_at, set_at = case.care.reviewed_at, case.care.due_set_at
    if not reviewed_at or reviewed_at.date() <= recall.due:
        return date.min
    if not recall.is_suggested and set_at and set_at >= reviewed_at:
        return date.min
    return reviewed_at.date() + recall.months * _MONTH


def _has_attended(case: Case, due: date) -> bool:
    """True if the patient has come for a booked visit. Coming a little early counts."""
    if (set_at := case.care.due_set_at) is None:
        return False
    early = min(_EARLY_VISIT, max((due - set_at.date()) / 4, timedelta(0)))
    own = (exam for exam in case.exams if not exam.may_be_anothers)
    return any(exam.received_at > set_at and exam.day >= due - early for exam in own)


def _months(case: Case, concerns: set[Concern]) -> int:
    is_losing, is_uncontrolled = bool(concerns & {*OF_LOSS}), bool(concerns & _UNCONTROLLED)
    if concerns & {*HAZARDS} or (is_losing and is_uncontrolled):
        return 1
    if is_uncontrolled or concerns & _UNSETTLED:
        return 3
    if is_losing:
        return 4
    group: str = case.care.facts.diagnosis or "suspect"
    if case.has_damage:
        group = "glaucoma"
    if case.has_severe_loss or (group == "glaucoma" and case.why_only_eye):
        group = "severe"
    return _MONTHS[group][case.record.status is not Progression.NO_CHANGE_DETECTED]
