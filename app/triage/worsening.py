"""The triage rules for a worsening eye: progression, sudden loss and falling acuity."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from math import inf
from statistics import median

from app.domain.acuity import in_words
from app.domain.history import Course, LossFinding, LossPattern, Progression
from app.domain.triage import Concern
from app.reports import losses
from app.reports.wording import KINDS, day
from app.triage.case import Case, exams_between, fields_of, has_worsened, is_severe, of_last_visit
from app.triage.record import ExamFacts, EyeRecord
from app.triage.rules import Rule, Sign

_CONCERNS = {
    Progression.LIKELY: Concern.LIKELY_PROGRESSION,
    Progression.POSSIBLE: Concern.POSSIBLE_PROGRESSION,
}
_FALLEN_DB, _MOST_BY_THE_LENS_DB, _FAST_DB, _YOUNG_YEARS = 4.5, 6, 2, 50
_ACUITY_LOSS, _MOST_BY_CATARACT, _SIGHT_LOST, _POOR_ACUITY = 0.3, 0.6, 1.0, 0.6
_OF_THE_LENS = {
    "cataract": "The cataract may explain this diffuse loss.",
    "clear": "The lens was clear, so this diffuse loss may be glaucoma.",
    "implant": "The eye has a lens implant, so check for a cloudy posterior capsule.",
}


@dataclass(frozen=True)
class Loss:
    """A worsening that an eye's fields or scans show, whether gradual or sudden.

    `exam` is the latest exam for a gradual loss, and the first affected exam for a sudden one.
    """

    concern: Concern
    exam: ExamFacts
    findings: Sequence[LossFinding] = ()


def losses_of(record: EyeRecord) -> Iterator[Loss]:
    used = [exam for exam in record.exams if exam.in_a_series]
    for kind in dict.fromkeys(each.kind for each in record.findings):
        own = [exam for exam in used if exam.kind is kind]
        findings, told_until = [each for each in record.findings if each.kind is kind], date.min
        for status, concern in _CONCERNS.items():
            alike = [each for each in findings if each.status is status]
            if (until := max((each.until for each in alike), default=date.min)) > told_until:
                yield from [Loss(concern, exam, alike) for exam in own if exam.day <= until][-1:]
                told_until = until
        for first in sorted({each.since for each in findings if each.large_drop}):
            drops = [each for each in findings if each.large_drop and each.since == first]
            yield from [Loss(Concern.LARGE_DROP, e, drops) for e in own if e.day == first][:1]
    if record.status.shows_loss and not record.findings and used:
        # A history that still waits to be computed again after an upgrade has only its status.
        yield Loss(_CONCERNS[record.status], used[-1])


def signs(case: Case) -> Iterator[Sign]:
    found = list(losses_of(case.record))
    yield from (_sign(case, loss) for loss in found)
    if not any(loss.exam.visual_field for loss in found):
        yield from _fallen_fields(case)
    if not found:
        yield from _steady_falls(case)
    by_id = {exam.id: exam for exam in case.exams}
    for concern, exam_id in case.record.held:
        if (exam := by_id.get(exam_id)) and not case.is_reviewed(concern, exam):
            flagged = f"{KINDS[exam.kind]}, {day(exam.day)}: a loss was flagged."
            yield Rule.HELD_LOSS.on(exam, f"{flagged} The loss no longer shows.", concern)
    yield from _acuity(case)


def _sign(case: Case, loss: Loss) -> Sign:
    exam, concern = loss.exam, loss.concern
    alike = [e for e in case.exams if e.kind is exam.kind and set(e.parts) & set(exam.parts)]
    last = next(each for each in reversed(alike) if each.in_a_series)
    is_diffuse = {each.pattern for each in loss.findings} == {LossPattern.DIFFUSE}
    notes = [
        *map(losses.in_brief, loss.findings[:1]),
        *([last.doubt.detail] if last.doubt and not last.doubt.may_hide_loss else []),
        *([_OF_THE_LENS[lens]] if is_diffuse and (lens := case.care.facts.lens) else []),
    ]
    evidence = " ".join(notes) or f"{KINDS[exam.kind]}, {day(exam.day)}."
    if _is_known(case, loss, alike, last):
        return Rule.KNOWN_LOSS.on(exam, evidence, concern)
    # A loss that showed before the doubtful test does not rest on it.
    showed_before = concern is Concern.LIKELY_PROGRESSION or any(
        each.course is Course.STEP and each.since < exam.day for each in loss.findings
    )
    if exam.is_a_likely_artefact and not showed_before:
        return Rule.ARTEFACT.on(exam, "", concern)
    if later := _later_and_better(alike, last):
        evidence += f" The test of {day(later.day)} does not show this loss."
        return Rule.CONTRADICTED_LOSS.on(exam, evidence, concern)
    if _is_in_the_past(loss, alike, last):
        return Rule.EARLIER_DROP.on(exam, evidence, concern)
    if _may_be_the_lens(case, last):
        return Rule.DIFFUSE_LOSS.on(exam, evidence, concern)
    if concern is Concern.LARGE_DROP and not any(each.awaits_a_repeat for each in loss.findings):
        return Rule.REPEATED_DROP.on(exam, evidence)
    return Rule[concern.name].on(exam, evidence)


def _is_known(case: Case, loss: Loss, alike: Sequence[ExamFacts], last: ExamFacts) -> bool:
    """True if the eye has not worsened since a clinician reviewed this loss."""
    if case.is_reviewed(loss.concern, loss.exam):
        return True
    # A newly confirmed loss needs a new review, unless it was reviewed as neurological.
    is_explained = any(case.is_reviewed(Concern.NEUROLOGICAL_PATTERN, each) for each in alike)
    is_news = loss.concern is Concern.LIKELY_PROGRESSION and not is_explained
    as_sure = loss.concern if is_news else Concern.POSSIBLE_PROGRESSION
    seen = [each for each in alike if case.is_reviewed(as_sure, each) and not each.noisy]
    if not (seen and last.levels) or any(each.since > seen[-1].day for each in loss.findings):
        return False
    return not has_worsened(exams_between(seen[-1], alike, last), steps=1)


def _later_and_better(alike: Sequence[ExamFacts], last: ExamFacts) -> ExamFacts | None:
    """Returns the eye's newest test if it is back at baseline, which casts doubt on a loss."""
    first, later = next(each for each in alike if each.in_a_series), alike[-1]
    is_left_out = later.unconfirmed and later.day > last.day and not later.may_be_anothers
    return later if is_left_out and later.levels and not has_worsened([first, later], 2) else None


def _is_in_the_past(loss: Loss, alike: Sequence[ExamFacts], last: ExamFacts) -> bool:
    """True if a sudden loss has not grown, and its exam was uploaded over a year late."""
    if not loss.findings or any(each.course is Course.TREND for each in loss.findings):
        return False
    began = max(each.since for each in loss.findings)
    first = next((each for each in alike if each.day == began), last)
    is_old = first.arrived_late and first.day < last.day and bool(last.levels)
    return is_old and not has_worsened(exams_between(first, alike, last), steps=1)


def _may_be_the_lens(case: Case, last: ExamFacts) -> bool:
    """Tells whether cataract could explain all of an eye's loss: diffuse, slow and slight.

    In a field with severe loss, a diffuse loss is taken to be glaucoma.
    """
    found, lens = case.record.findings, case.care.facts.lens
    may_be_cloudy = lens == "cataract" or (lens is None and not _is_young(case))
    return bool(found and may_be_cloudy and not is_severe(last)) and all(
        each.pattern is LossPattern.DIFFUSE
        and -each.change < _MOST_BY_THE_LENS_DB
        and (lens == "cataract" or (-each.per_year < _FAST_DB and not each.large_drop))
        for each in found
    )


def _is_young(case: Case) -> bool:
    return (case.record.age_years or inf) < _YOUNG_YEARS


def _steady_falls(case: Case) -> Iterator[Sign]:
    """Finds measurements that are falling faster than with ageing, but not yet significantly.

    Only patients under 50 go on the worklist for this, as they have more years ahead.
    """
    for exam in case.exams:
        if evidence := case.record.steady_falls.get(exam.id):
            seen = [
                e
                for e in case.same_part_up_to(exam)
                if case.is_reviewed(Concern.UNCONFIRMED_CHANGE, e)
            ]
            is_known = bool(seen) and not has_worsened([seen[-1], exam], steps=1)
            is_news = _is_young(case) and not is_known
            yield (Rule.FALLING_WHILE_YOUNG if is_news else Rule.FALLING).on(exam, evidence)


def _fallen_fields(case: Case) -> Iterator[Sign]:
    """Finds a field that is 4.5 dB or more below baseline, in case other tests missed it."""
    start = max((exam.day for exam in case.exams if exam.baseline), default=date.min)
    fields = [(e, f) for e, f in fields_of(case.exams) if e.is_usable and e.day >= start]
    for grid in dict.fromkeys(found.grid for _, found in fields):
        own = [(exam, found) for exam, found in fields if found.grid == grid]
        last, now = own[-1]
        first, then = next(pair for pair in own if pair[0].levels.keys() == last.levels.keys())
        if (fall_db := then.mean_db - now.mean_db) < _FALLEN_DB:
            continue
        evidence = (
            f"The field of {day(last.day)} is {fall_db:.1f} dB worse than that of "
            f"{day(first.day)}, though the tests vary too much to be sure of progression."
        )
        loss = Loss(Concern.POSSIBLE_PROGRESSION, last)
        if _is_known(case, loss, [exam for exam, _ in own], last):
            yield Rule.KNOWN_LOSS.on(last, evidence, loss.concern)
        elif last.is_a_likely_artefact:
            yield Rule.ARTEFACT.on(last, "", loss.concern)
        else:
            yield Rule.POSSIBLE_PROGRESSION.on(last, evidence)


def _acuity(case: Case) -> Iterator[Sign]:
    if not (tests := [each for each in case.exams if each.logmar is not None]):
        return
    last = max(of_last_visit(tests), key=_logmar)
    earlier = [each for each in tests if each.day < last.day and not each.may_be_anothers]
    now, usual = _logmar(last), _usual_acuity(case, earlier)
    evidence = f"Acuity is {in_words(now)} on {day(last.day)}"
    if usual is None or (loss := round(now - usual, 2)) < _ACUITY_LOSS:
        if now >= _POOR_ACUITY:
            yield Rule.POOR_ACUITY.on(last, f"{evidence}.")
        return
    rule, before = Rule.ACUITY_LOSS, earlier[-1]
    if round(now - _logmar(before), 2) >= _SIGHT_LOST and (last.day - before.day).days <= 365:
        rule = Rule.SIGHT_LOST
    elif case.care.facts.lens == "cataract" and loss < _MOST_BY_CATARACT:
        rule = Rule.ACUITY_LOSS_WITH_CATARACT
    yield rule.on(last, f"{evidence}, from {in_words(usual)}.")


def _usual_acuity(case: Case, tests: Sequence[ExamFacts]) -> float | None:
    """An eye's usual acuity in logMAR: the best median of three consecutive tests.

    The count starts afresh after a fall that a clinician reviewed, or that shows in a test uploaded
    over a year late.
    """
    values = list[float]()
    for test in tests:
        has_fallen = round(_logmar(test) - min(values, default=inf), 2) >= _ACUITY_LOSS
        is_known = case.is_reviewed(Concern.ACUITY_LOSS, test) or test.arrived_late
        values = [*([] if has_fallen and is_known else values), _logmar(test)]
    medians = (median(values[i : i + 3]) for i in range(max(len(values) - 2, 1)))
    return min(medians) if values else None


def _logmar(exam: ExamFacts) -> float:
    return exam.logmar or 0
