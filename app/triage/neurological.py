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
_SHARP_DB, _ONE_EYE_DB, _GROWN_DB = 9, 12, 8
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
    """`depth_db` is the step in the eye where it is smaller."""

    exam: ExamFacts
    steps: MidlineSteps
    depth_db: float
    words: str


def signs(case: Case) -> Iterator[Sign]:
    fields = fields_of(case.exams)
    # A slight step that the next field does not show was noise.
    shown = [p for p in _patterns(case) if p.depth_db >= _SHARP_DB or not _is_gone(p, case)]
    if not shown:
        return
    last, is_gone = shown[-1], _is_gone(shown[-1], case)
    evidence = f"Field of {day(last.exam.day)}: loss stops at the vertical midline. {last.words}."
    if shown[0].exam.day < last.exam.day:
        evidence += f" It first showed on {day(shown[0].exam.day)}."
    evidence += " The last field does not show it." * is_gone
    known = [found.steps for exam, found in fields if _is_known(case, exam, fields[0][0])]
    old = [found.steps for exam, found in fields if exam.arrived_late]
    is_new = _has_grown(last.steps, [*known, *old])
    if is_gone:
        rule = Rule.OLD_MIDLINE_LOSS if is_new else Rule.FORMER_MIDLINE_LOSS
    elif _has_grown(last.steps, known):
        rule = Rule.NEW_MIDLINE_LOSS if is_new else Rule.OLD_MIDLINE_LOSS
    else:
        rule = Rule.KNOWN_MIDLINE_LOSS
    yield rule.on(last.exam, evidence)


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


def _is_gone(pattern: _Pattern, case: Case) -> bool:
    """Whether a later reliable field of the same part has been taken."""
    exam = pattern.exam
    later = (e for e, _ in fields_of(case.exams) if e.day > exam.day and e.parts == exam.parts)
    return any(each.is_usable and not each.may_be_anothers for each in later)


def _has_grown(now: MidlineSteps, earlier: Sequence[MidlineSteps]) -> bool:
    """Whether it is on another side or in another quadrant, or is much deeper than ever before."""

    def depths(steps: MidlineSteps) -> list[float]:
        upper, lower = steps.upper_db, steps.lower_db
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
        if found := next(filter(None, both), None) or _in_one_eye(own.steps, is_alone):
            yield _Pattern(exam, own.steps, *found)


def _in_both_eyes(side: Eye, own: MidlineSteps, other: MidlineSteps) -> tuple[float, str] | None:
    """Loss that is nasal in both eyes is left out, since glaucoma causes that."""
    halves = (own.upper_db, other.upper_db), (own.lower_db, other.lower_db)
    fitting = [each for each in halves if all(each) and max(each) > 0]
    if not fitting:
        return None
    mine, theirs = max(fitting, key=lambda each: min(map(abs, each)))
    where = "temporal in both eyes (bitemporal)"
    if mine * theirs < 0:
        where = f"on the {(side if mine > 0 else side.fellow).word} in both eyes (homonymous)"
    steps = f"a step of {abs(mine):.0f} dB in this eye and {abs(theirs):.0f} in the other"
    return min(abs(mine), abs(theirs)), f"It is {where}, with {steps}"


def _in_one_eye(steps: MidlineSteps, is_alone: bool) -> tuple[float, str] | None:
    """A temporal half always counts. A nasal half counts if there is no fellow to compare."""
    if (db := min(steps.upper_db, steps.lower_db)) >= _ONE_EYE_DB:
        return db, "It covers the temporal half of this eye's field"
    if is_alone and (db := min(-steps.upper_db, -steps.lower_db)) >= _ONE_EYE_DB:
        return db, "It covers the nasal half of this eye's field, with no other eye to compare"
    return None
