"""The triage rules on field loss that stops at the vertical midline, as after a stroke.

Each field is read together with the other eye's field that is nearest in time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from app.analysis.fields.midline import MidlineSteps
from app.domain.eye import Eye
from app.domain.triage import Concern
from app.reports.wording import day
from app.triage.case import Case, fields_of, why_blind
from app.triage.causes import causes_in
from app.triage.record import ExamFacts, FieldFacts
from app.triage.rules import Rule, Sign

_PAIRED_DAYS, _SAME_VISIT_DAYS = 365, 30
_SHARP_DB, _ONE_EYE_DB, _GROWN_DB = 9, 12, 8


@dataclass(frozen=True)
class _Shape:
    """A neurological pattern of field loss, with a sentence that describes it.

    `depth_db` is the step across the vertical midline. For a pattern in both eyes, it is the
    smaller step.
    """

    depth_db: float
    words: str
    is_bitemporal: bool = False


@dataclass(frozen=True)
class _Pattern:
    exam: ExamFacts
    steps: MidlineSteps
    shape: _Shape


def signs(case: Case) -> Iterator[Sign]:
    fields = _fields_with_points(case.exams)
    # A slight step that the next field does not show was noise.
    shown = [
        p for p in _patterns(case) if p.shape.depth_db >= _SHARP_DB or not _has_later_field(p, case)
    ]
    if not shown:
        return
    last, is_gone = shown[-1], _has_later_field(shown[-1], case)
    evidence = f"Field of {day(last.exam.day)}: loss stops at the vertical midline. "
    evidence += last.shape.words
    if shown[0].exam.day < last.exam.day:
        evidence += f" The loss first showed on {day(shown[0].exam.day)}."
    if is_gone:
        evidence += " The last field does not show this loss."
    known = _known_steps(case, shown)
    old = [found.steps for exam, found in fields if exam.arrived_late]
    is_new = _has_grown(last.steps, [*known, *old])
    if is_gone:
        rule = Rule.OLD_MIDLINE_LOSS if is_new else Rule.FORMER_MIDLINE_LOSS
    elif _has_grown(last.steps, known):
        rule = Rule.NEW_MIDLINE_LOSS if is_new else Rule.OLD_MIDLINE_LOSS
    else:
        rule = Rule.KNOWN_MIDLINE_LOSS
    yield rule.on(last.exam, evidence)


def _fields_with_points(exams: Sequence[ExamFacts]) -> list[tuple[ExamFacts, FieldFacts]]:
    """The visual fields that have thresholds. MD and PSD alone cannot show where a loss lies."""
    return [(exam, found) for exam, found in fields_of(exams) if found.has_points]


def _known_steps(case: Case, shown: Sequence[_Pattern]) -> list[MidlineSteps]:
    """Lists the field losses at the vertical midline that the clinic already knows of.

    A loss is known once a clinician reviews it, or records a brain disease that explains it. A
    disease from years before the loss appeared does not explain it.
    """
    fields = _fields_with_points(case.exams)
    without = (e.day.year for e, _ in fields if e.day < shown[0].exam.day and e.is_usable)
    absent_in = max(without, default=0)
    entered = [
        entered_at
        for text, entered_at in case.care.other_diseases
        for cause in causes_in(text)
        if (cause.year or absent_in) >= absent_in
        and (cause.may_be_at_the_chiasm or not shown[-1].shape.is_bitemporal)
    ]
    return [
        found.steps
        for exam, found in fields
        if case.is_reviewed(Concern.NEUROLOGICAL_PATTERN, exam)
        or any(exam.received_at < at or exam.day == fields[0][0].day for at in entered)
    ]


def _has_later_field(pattern: _Pattern, case: Case) -> bool:
    """Tells whether the area that showed `pattern` was tested again by a later, reliable field."""
    exam = pattern.exam
    later = (
        e for e, _ in _fields_with_points(case.exams) if e.day > exam.day and e.parts == exam.parts
    )
    return any(each.is_usable and not each.may_be_anothers for each in later)


def _has_grown(now: MidlineSteps, earlier: Sequence[MidlineSteps]) -> bool:
    """Tells whether loss at the midline is in a new quadrant, or is much deeper than before."""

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
    fellows = _fields_with_points(case.fellow.exams)
    for exam, own in _fields_with_points(case.exams):
        if own.steps == MidlineSteps():
            continue
        alike = ((e, f) for e, f in fellows if set(e.parts) & set(exam.parts))
        apart = [(abs((e.day - exam.day).days), f.steps) for e, f in alike]
        nearest = min((days for days, _ in apart), default=_PAIRED_DAYS + 1)
        paired = (steps for days, steps in apart if days == nearest <= _PAIRED_DAYS)
        is_only_eye = bool(why_blind(case.fellow))
        is_alone = nearest > _SAME_VISIT_DAYS or is_only_eye
        both = (_in_both_eyes(case.side, own.steps, other) for other in paired)
        if found := next(filter(None, both), None) or _in_one_eye(own.steps, is_alone, is_only_eye):
            yield _Pattern(exam, own.steps, found)


def _in_both_eyes(side: Eye, own: MidlineSteps, other: MidlineSteps) -> _Shape | None:
    """Finds homonymous or bitemporal loss in a pair of fields.

    Loss that is nasal in both eyes does not count, since glaucoma causes that.
    """
    halves = (own.upper_db, other.upper_db), (own.lower_db, other.lower_db)
    fitting = [each for each in halves if all(each) and max(each) > 0]
    if not fitting:
        return None
    mine, theirs = max(fitting, key=lambda each: min(map(abs, each)))
    where = "temporal in both eyes (bitemporal)"
    if mine * theirs < 0:
        where = f"on the {(side if mine > 0 else side.fellow).word} in both eyes (homonymous)"
    steps = f"{abs(mine):.0f} dB in this eye and {abs(theirs):.0f} dB in the other"
    words = f"The loss is {where}. The step at the midline is {steps}."
    return _Shape(min(abs(mine), abs(theirs)), words, is_bitemporal=mine * theirs > 0)


def _in_one_eye(steps: MidlineSteps, is_alone: bool, is_only_eye: bool) -> _Shape | None:
    """Finds a neurological pattern that shows in only one eye's field.

    Loss of the temporal half always counts. Loss of the nasal half counts if the other eye is
    untested. Loss of a temporal quadrant counts if the other eye is blind.
    """
    if (db := min(steps.upper_db, steps.lower_db)) >= _ONE_EYE_DB:
        return _Shape(db, "The loss covers the temporal half of this eye's field.")
    if is_alone and (db := min(-steps.upper_db, -steps.lower_db)) >= _ONE_EYE_DB:
        return _Shape(db, "The nasal half is lost, and the other eye has no field to compare.")
    if is_only_eye and (db := max(steps.upper_db, steps.lower_db)) >= _ONE_EYE_DB:
        words = "The loss is temporal and the other eye is blind, which points to the chiasm."
        return _Shape(db, words, is_bitemporal=True)
    return None
