"""Runs every triage rule on an eye, and sorts the findings by urgency."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from uuid import UUID

from app.domain.results import Action, Category
from app.domain.triage import OF_LOSS, PRIORITIES, Concern, Priority, Reason, rank_of
from app.reports.wording import CONCERNS, day
from app.triage import neurological, pressure, recall, results, worsening
from app.triage.case import Case
from app.triage.rules import Rule, Sign

PRIORITY_STEP = 10_000_000
"""What one level of priority adds to the worklist's sort key. It outweighs all other terms."""

_RULE_STEP = 100_000
_RANKS = {rule: len(Rule) - place for place, rule in enumerate(Rule)}
_RANKS[Rule.LARGE_DROP] = _RANKS[Rule.REPEATED_DROP] = _RANKS[Rule.LIKELY_PROGRESSION]
_ABOUT_THE_TEST = Rule.RETAKE, Rule.CHECK_FILING
_NOT_RAISED_IN_AN_ONLY_EYE = *_ABOUT_THE_TEST, Rule.HELD_LOSS, Rule.OVERDUE_AT_RISK
_AT_THE_MIDLINE = Rule.NEW_MIDLINE_LOSS, Rule.OLD_MIDLINE_LOSS, Rule.KNOWN_MIDLINE_LOSS
_NO_SOONER_VISIT = Rule.HELD_LOSS, Rule.POOR_ACUITY
_ONLY_IF_RECENT = Rule.RETAKE, Rule.ARTEFACT
_NEW_DAMAGE = (
    Rule.LIKELY_PROGRESSION, Rule.LARGE_DROP, Rule.REPEATED_DROP, Rule.POSSIBLE_PROGRESSION,
    Rule.SEVERE_AT_FIRST, Rule.FIRST_ABNORMAL,
)  # fmt: skip
_WITHOUT_GLAUCOMA = {
    "ocular_hypertension": "ocular hypertension", "suspect": "glaucoma suspect",
    "none": "no glaucoma",
}  # fmt: skip
_QUALITY_CONCERNS = {
    Action.CLINICIAN_REVIEW: Concern.CLINICIAN_REVIEW,
    Action.FIX_METADATA: Concern.CHECK_FILING,
    Action.RETAKE: Concern.RETAKE,
}


@dataclass(frozen=True)
class Triaged:
    """The result of triage for one eye: the reasons to look at the eye, the most urgent first."""

    reasons: list[Reason]
    keys: set[str]  # The findings that the next review will mark as reviewed.
    urgency: int  # Eyes with more come first on the worklist.
    recall: recall.Recall | None
    changes_on: date | None  # The next day on which the eye will be listed as overdue.
    why_only_eye: str | None


def triage(case: Case) -> Triaged:
    signs = [s for rules in (pressure, neurological, worsening, results) for s in rules.signs(case)]
    signs = list(_read_together(case, signs))
    current = {sign.concern for sign in signs if sign.rule not in _NO_SOONER_VISIT}
    keys = _covered_by_a_review(case, signs)
    if visit := recall.next_visit(case, current):
        signs += recall.signs(case, visit, current)
    reasons = _merged([_reason(case, sign) for sign in signs])
    changes_on = recall.next_change(case, visit) if visit else None
    return Triaged(reasons, keys, _urgency(case, reasons), visit, changes_on, case.why_only_eye)


def _read_together(case: Case, signs: Sequence[Sign]) -> Iterator[Sign]:
    """Adjusts an eye's triage findings in the light of each other, and flags new glaucoma.

    For example, progression gets a warning if the field also has a neurological pattern. Related
    findings are given the same explanation, so that the worklist shows them as one.
    """
    artefacts = {s.exam.id: s.evidence for s in signs if s.concern is Concern.LIKELY_ARTEFACT}
    midline = {s.exam.parts for s in signs if s.rule in _AT_THE_MIDLINE}
    lost = {s.exam.id: s.evidence for s in signs[::-1] if s.concern in OF_LOSS}
    explained = {s.exam.id: s.evidence for s in signs if s.rule in _AT_THE_MIDLINE[:2]}
    damage = []
    for sign in signs:
        is_at_the_midline = bool(sign.exam.visual_field) and sign.exam.parts in midline
        if sign.rule is Rule.ARTEFACT:
            yield replace(sign, evidence=artefacts[sign.exam.id])
        elif is_at_the_midline and sign.concern in OF_LOSS:
            note = "The field also has a neurological pattern, so this may not be glaucoma."
            yield replace(sign, evidence=f"{sign.evidence} {note}")
        elif is_at_the_midline and sign.rule in (Rule.SEVERE_AT_FIRST, Rule.FIRST_ABNORMAL):
            evidence = explained.get(sign.exam.id, sign.evidence)
            yield replace(sign, rule=Rule.FIRST_ABNORMAL, evidence=evidence)
        elif sign.rule is Rule.KNOWN_DAMAGE and lost.get(sign.exam.id):
            yield replace(sign, evidence=lost[sign.exam.id])
        elif sign.rule is not Rule.UNCONFIRMED_CHANGE or sign.exam.id not in lost:
            yield sign
            if sign.rule in _NEW_DAMAGE and not is_at_the_midline:
                damage.append(sign)
    if damage and (diagnosis := _WITHOUT_GLAUCOMA.get(case.care.facts.diagnosis or "")):
        first = max(damage, key=lambda sign: _RANKS[sign.rule])
        what = f"{CONCERNS[first.concern].lower()} on {day(first.exam.day)}"
        evidence = f"The diagnosis is {diagnosis}, and Papilla finds: {what}."
        yield Rule.CONVERTING.on(first.exam, evidence)


def _reason(case: Case, sign: Sign) -> Reason:
    rule, exam, evidence, priority = sign.rule, sign.exam, sign.evidence, sign.rule.priority
    title = rule.title.format(CONCERNS[sign.concern])
    if exam.may_be_anothers and rule not in _ABOUT_THE_TEST and sign.concern is not Concern.OVERDUE:
        evidence += " This exam may be another patient's, so check whose it is."
    if priority and case.why_only_eye and rule not in _ABOUT_THE_TEST:
        title = f"Only eye: {title[0].lower()}{title[1:]}"
        if rule not in _NOT_RAISED_IN_AN_ONLY_EYE:
            priority = PRIORITIES[min(rank_of(priority) + 1, rank_of(Priority.URGENT))]
    if (rule in _ONLY_IF_RECENT and exam.arrived_late) or _is_discharged_with(case, sign):
        priority = None
    reviewed = sign.reviewed or case.is_reviewed(sign.concern, exam)
    step = rule.next_step
    if priority is Priority.URGENT and rule.priority is not Priority.URGENT:
        step = step.replace("within weeks", "within days")
    return Reason(
        rule.code, (sign.concern,), priority, reviewed, title, evidence, step,
        exam.id, exam.kind, exam.day,
    )  # fmt: skip


def _is_discharged_with(case: Case, sign: Sign) -> bool:
    """Tells whether a finding stays off the worklist because the patient is discharged.

    Findings over a year old stay off. So do non-urgent findings uploaded before the discharge.
    """
    if (discharged_at := case.care.discharged_at) is None:
        return False
    is_old = (case.today - sign.exam.day).days > 365
    is_urgent = sign.rule.priority is Priority.URGENT
    return is_old or (sign.exam.received_at < discharged_at and not is_urgent)


def _merged(reasons: Sequence[Reason]) -> list[Reason]:
    """Sorts an eye's findings by urgency, and merges those with the same exam and explanation."""
    ordered = sorted(reasons, key=_order, reverse=True)
    merged: dict[tuple[UUID, str], Reason] = {}
    for each in ordered:
        first = merged.setdefault(key := (each.exam_id, each.evidence), each)
        concerns = tuple(dict.fromkeys([*first.concerns, *each.concerns]))
        # What is still open must not hide behind something that was reviewed.
        leading = each if each.is_open and not first.is_open else first
        merged[key] = replace(leading, concerns=(*dict.fromkeys([leading.concern, *concerns]),))
    return sorted(merged.values(), key=_order, reverse=True)


def _order(reason: Reason) -> tuple[int, bool, int, int, date]:
    rule = Rule[reason.rule.upper()]
    gravest_first = [rule.concern, *OF_LOSS, reason.concern]
    gravity = -gravest_first.index(reason.concern)
    return rank_of(reason.priority), reason.is_open, _RANKS[rule], gravity, reason.day


def _urgency(case: Case, reasons: Sequence[Reason]) -> int:
    """The eye's sort key on the worklist.

    Eyes are sorted by priority, then by the rank of their triage rule, then by risk. Risk combines
    the pressure with the likely loss of sight. Eyes with a very high pressure are sorted by
    pressure alone.
    """
    if (first := next((r for r in reasons if r.is_open), next(iter(reasons), None))) is None:
        return 0
    highest = pressure.latest(case.record)
    weight = ((highest and highest.iop_mmhg) or 15) / 100
    if first.concern is not Concern.VERY_HIGH_PRESSURE:
        weight = (case.record.harm + 2 * weight) / 3
    rank = _RANKS[Rule[first.rule.upper()]]
    return rank_of(first.priority) * PRIORITY_STEP + int((rank + weight) * _RULE_STEP)


def _covered_by_a_review(case: Case, signs: Sequence[Sign]) -> set[str]:
    """Lists the findings to mark as dealt with when a clinician reviews an eye.

    Earlier exams' findings are marked too, so that excluding the last exam does not bring them
    back.
    """
    keys = {sign.exam.key(sign.concern) for sign in signs}
    for exam in case.exams:
        own = [_QUALITY_CONCERNS[finding.action] for finding in exam.findings]
        if exam.category is Category.OUTSIDE_NORMAL_LIMITS:
            own.append(Concern.OUTSIDE_NORMAL_LIMITS)
        # So that a lower target, set at this review, does not put the eye back on the worklist.
        if exam.iop_mmhg:
            own.append(Concern.HIGH_PRESSURE)
        keys |= set(map(exam.key, own))
    for sign in (s for s in signs if s.concern in OF_LOSS and s.rule is not Rule.HELD_LOSS):
        for exam in (each for each in case.exams if each.kind is sign.exam.kind):
            keys.add(exam.key(Concern.POSSIBLE_PROGRESSION))
            if sign.concern is Concern.LIKELY_PROGRESSION or exam.day >= sign.exam.day:
                keys.add(exam.key(sign.concern))
    return keys
