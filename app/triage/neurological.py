"""The rules on loss that stops at the vertical midline. A field is read with its fellow's."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from app.analysis.fields.midline import MidlineSteps
from app.domain.eye import Eye
from app.domain.triage import Concern
from app.reports.wording import day
from app.triage.case import Case, blindness, fields_of
from app.triage.record import ExamFacts
from app.triage.rules import Rule, Sign

_PAIRED_DAYS, _SAME_VISIT_DAYS = 365, 30
_ONE_EYE_DB, _GROWN_DB = 12, 8
_CAUSES = re.compile(
    r"stroke|\bcva\b|cerebr|occipital|brain|intracranial|hemianop|quadrantanop|chiasm|pituitary|"
    r"prolactinoma|macroadenoma|meningioma|craniopharyngioma|glioma|optic tract|lobectomy|"
    r"head (injury|trauma)|\btbi\b|neurosurg"
)
_NOT_ESTABLISHED = re.compile(
    r"\?|\b(no|not|never|without|family|fhx?|mother|father|possible|suspected|query|risk|normal|"
    r"rule[ds]? out|r/o|exclude[ds]?|negative|retinal|eye stroke)\b"
)


@dataclass(frozen=True)
class _Pattern:
    exam: ExamFacts
    steps: MidlineSteps
    words: str


def signs(case: Case) -> Iterator[Sign]:
    if not (patterns := list(_patterns(case))):
        return
    last, fields = patterns[-1], [exam for exam, _ in fields_of(case.exams)]
    evidence = f"Field of {day(last.exam.day)}: {last.words}, and stops at the vertical midline."
    if patterns[0].exam.day < last.exam.day:
        evidence += f" It first showed on {day(patterns[0].exam.day)}."
    later = (e for e in fields if e.day > last.exam.day and e.parts == last.exam.parts)
    if is_gone := any(each.is_usable and not each.may_be_anothers for each in later):
        evidence += " The last field does not show it."
    known = [each for each in patterns if _is_known(case, each.exam, fields[0])]
    old = [each for each in patterns if each.exam.arrived_late]
    if not _has_grown(last, known) or (is_gone and not _has_grown(last, old)):
        yield Rule.KNOWN_MIDLINE_LOSS.on(last.exam, evidence)
    elif is_gone or not _has_grown(last, [*known, *old]):
        yield Rule.OLD_MIDLINE_LOSS.on(last.exam, evidence)
    else:
        yield Rule.NEW_MIDLINE_LOSS.on(last.exam, evidence)


def names_a_cause(other_disease: str) -> bool:
    """Whether the text states a disease of the brain, and does not just ask about or deny one."""
    clauses = re.split(r"[.,;\n]", other_disease.casefold())
    return any(_CAUSES.search(each) and not _NOT_ESTABLISHED.search(each) for each in clauses)


def _is_known(case: Case, exam: ExamFacts, first_field: ExamFacts) -> bool:
    """A named cause covers the fields that had arrived by then, and the eye's first field."""
    return case.is_reviewed(Concern.NEUROLOGICAL_PATTERN, exam) or any(
        exam.received_at < entered_at or exam.day == first_field.day
        for text, entered_at in case.care.other_diseases
        if names_a_cause(text)
    )


def _has_grown(now: _Pattern, earlier: Sequence[_Pattern]) -> bool:
    """Whether it is on another side or in another quadrant, or is much deeper than ever before."""

    def depths(each: _Pattern) -> list[float]:
        upper, lower = each.steps.upper_db, each.steps.lower_db
        return [max(db, 0) for db in (upper, lower, -upper, -lower)]

    deepest = [max(quadrant) for quadrant in zip(*map(depths, earlier), strict=True)]
    if not any(was and db for was, db in zip(deepest, depths(now), strict=False)):
        return True
    # A quadrant near the limit comes and goes between tests, so a new one must be deep too.
    pairs = zip(deepest, depths(now), strict=True)
    return any(db >= max(was + _GROWN_DB, _ONE_EYE_DB) for was, db in pairs)


def _patterns(case: Case) -> Iterator[_Pattern]:
    fellows = fields_of(case.fellow.exams)
    for exam, own in fields_of(case.exams):
        if own.steps == MidlineSteps():
            continue
        apart = [
            (abs((e.day - exam.day).days), f.steps) for e, f in fellows if e.parts == exam.parts
        ]
        nearest = min((days for days, _ in apart), default=_PAIRED_DAYS + 1)
        paired = (steps for days, steps in apart if days == nearest <= _PAIRED_DAYS)
        is_alone = nearest > _SAME_VISIT_DAYS or bool(blindness(case.fellow))
        both = (_in_both_eyes(case.side, own.steps, other) for other in paired)
        if words := next(filter(None, both), None) or _in_one_eye(own.steps, is_alone):
            yield _Pattern(exam, own.steps, words)


def _in_both_eyes(side: Eye, own: MidlineSteps, other: MidlineSteps) -> str | None:
    """Loss that is nasal in both eyes is left out, since glaucoma causes that."""
    for mine, theirs in ((own.upper_db, other.upper_db), (own.lower_db, other.lower_db)):
        depth = f"by {abs(mine):.0f} dB in this eye and {abs(theirs):.0f} in the other"
        if mine > 0 and theirs > 0:
            return f"loss is temporal in both eyes (bitemporal), {depth}"
        if mine * theirs < 0:
            lost = side if mine > 0 else side.fellow
            return f"loss is on the {lost.word} in both eyes (homonymous), {depth}"
    return None


def _in_one_eye(steps: MidlineSteps, is_alone: bool) -> str | None:
    """A temporal half always counts. A nasal half does unless the fellow's field speaks against."""
    if min(steps.upper_db, steps.lower_db) >= _ONE_EYE_DB:
        return "loss covers the temporal half of this eye's field"
    if is_alone and max(steps.upper_db, steps.lower_db) <= -_ONE_EYE_DB:
        return "loss covers the nasal half of this eye's field, with no other eye to compare"
    return None
