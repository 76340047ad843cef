"""The triage rules on single exams: abnormal results, swelling, artefacts and poor quality."""

from collections.abc import Iterator, Sequence

from app.domain.results import SWOLLEN, Action, Category, Verdict
from app.domain.triage import HAZARDS, OF_LOSS, Concern
from app.reports.input_names import reworded
from app.reports.wording import KINDS, SIGNS_OF_SWELLING, day
from app.triage import pressure
from app.triage.case import Case, exams_between, has_worsened, is_severe
from app.triage.record import ExamFacts
from app.triage.rules import Rule, Sign

_MUCH_WORSE_STEPS, _THICKER_STEPS = 2, 2
_RECENT_DAYS = 92
_ANOTHER_EYE = "This test is unlike the eye's other tests. It may be from another eye or patient."
_UNLIKE_EARLIER = "This result is unlike the eye's earlier tests."
_TWICE = "This patient seems to be on record twice, under two ids."


def signs(case: Case) -> Iterator[Sign]:
    for exam in case.latest_results:
        if exam.category is Category.OUTSIDE_NORMAL_LIMITS:
            yield _abnormal(case, exam)
        elif exam.category is Category.BORDERLINE:
            yield Rule.BORDERLINE.on(exam, _dated(exam, exam.result))
    for exam in case.exams:
        yield from _artefact_or_thickening(case, exam)
        if exam.may_be_anothers or exam.looks_like_another_eye:
            faults = [each.detail for each in exam.asking_for(Action.FIX_METADATA)]
            yield Rule.CHECK_FILING.on(exam, _dated(exam, [*faults, _ANOTHER_EYE][0]))
    if case.record.on_record_twice and case.exams:
        yield Rule.CHECK_FILING.on(case.exams[0], _TWICE)
    for kind in dict.fromkeys(exam.kind for exam in case.exams):
        own = [exam for exam in case.exams if exam.kind is kind]
        yield from _other_disease(own)
        yield from _earlier_hazard(case, own)
        yield from _quality_signs([exam for exam in own if exam.day == own[-1].day])


def _dated(exam: ExamFacts, detail: str) -> str:
    return f"{KINDS[exam.kind]}, {day(exam.day)}: {reworded(detail)}"


def _abnormal(case: Case, exam: ExamFacts) -> Sign:
    """Classifies an abnormal result as new damage, known damage or a likely artefact.

    The clinic knows of damage that a clinician has reviewed. It is assumed to know of damage in an
    exam uploaded over a year late, unless its diagnosis (ocular hypertension) says otherwise.
    """
    concern, evidence = Concern.OUTSIDE_NORMAL_LIMITS, _dated(exam, exam.result)
    alike = [each for each in case.same_part_up_to(exam) if each.is_assessed]
    known = [each for each in alike if case.is_reviewed(concern, each)]
    if case.care.facts.diagnosis == "ocular_hypertension":
        evidence += " The diagnosis so far is ocular hypertension. This result may mean glaucoma."
    elif not known:
        archived = [each for each in case.same_part_up_to(exam) if case.is_from_an_archive(each)]
        known = [each for each in archived if each.is_assessed] or archived
        if not any(each.category is Category.OUTSIDE_NORMAL_LIMITS for each in known):
            known = []
    if known and not has_worsened(exams_between(known[-1], alike, exam), _MUCH_WORSE_STEPS):
        return Rule.KNOWN_DAMAGE.on(exam, evidence)
    if exam.is_a_likely_artefact:
        return Rule.ARTEFACT.on(exam, "", concern)
    if known:
        is_alike = known[-1].levels.keys() & exam.levels.keys()
        how = "is much worse than" if is_alike else "cannot be compared with"
        evidence += f" This result {how} the result of {day(known[-1].day)}."
    is_grave = is_severe(exam) and not any(map(is_severe, known))
    return (Rule.SEVERE_AT_FIRST if is_grave else Rule.FIRST_ABNORMAL).on(exam, evidence)


def _artefact_or_thickening(case: Case, exam: ExamFacts) -> Iterator[Sign]:
    if not (exam.doubt and exam.doubt.may_hide_loss):
        return
    evidence = _dated(exam, exam.doubt.detail)
    if exam.doubt.is_an_artefact:
        is_seen = any(case.is_reviewed(c, exam) for c in (Concern.OUTSIDE_NORMAL_LIMITS, *OF_LOSS))
        for concern in (Concern.LIKELY_ARTEFACT, Concern.RETAKE):
            yield Rule.ARTEFACT.on(exam, evidence, concern, reviewed=is_seen)
        return
    seen = [
        each for each in case.same_part_up_to(exam) if case.is_reviewed(Concern.THICKENING, each)
    ]
    between = [each for each in case.same_part_up_to(exam) if seen and each.day >= seen[-1].day]
    # With the exams in reverse, a worsening is a gain in thickness since then.
    is_known = bool(seen) and not any(has_worsened([exam, e], _THICKER_STEPS) for e in between)
    rule = Rule.SWELLING if exam.doubt.code == SWOLLEN else Rule.THICKENING
    yield rule.on(exam, evidence, reviewed=is_known)


def _other_disease(exams: Sequence[ExamFacts]) -> Iterator[Sign]:
    """Finds a swollen or unusually shaped disc. A later unusable scan does not hide the finding."""
    informative = [e for e in exams if e.is_usable or e.asking_for(Action.CLINICIAN_REVIEW)]
    for exam in (each for each in informative if each.day == informative[-1].day):
        for finding in exam.asking_for(Action.CLINICIAN_REVIEW)[:1]:
            evidence = _dated(exam, finding.detail)
            if _swelling(exam):
                yield Rule.SWELLING.on(exam, evidence)
            yield Rule.ODD_DISC.on(exam, evidence)


def _earlier_hazard(case: Case, exams: Sequence[ExamFacts]) -> Iterator[Sign]:
    """Finds a recent extreme pressure or swollen disc that had gone by the last visit."""
    hazards = [each for each in exams if pressure.is_a_hazard(each) or _swelling(each)]
    sound = [each for each in exams if each.is_usable and not each.may_be_anothers]
    for exam in (each for each in hazards[-1:] if sound and not each.arrived_late):
        if 0 < (sound[-1].day - exam.day).days <= _RECENT_DAYS:
            what = _swelling(exam) or f"{exam.iop_mmhg:g} mmHg."
            is_seen = any(case.is_reviewed(concern, exam) for concern in HAZARDS)
            yield Rule.EARLIER_HAZARD.on(exam, _dated(exam, what), reviewed=is_seen)


def _swelling(exam: ExamFacts) -> str | None:
    gross = (each for each in exam.findings if each.severity is Verdict.UNUSABLE)
    return next((each.detail for each in gross if each.code in SIGNS_OF_SWELLING), None)


def _quality_signs(visit: Sequence[ExamFacts]) -> Iterator[Sign]:
    """Finds the exams of one visit that were misfiled, need a retake or could not be assessed.

    No retake is requested if another attempt at the same visit succeeded.
    """
    for exam in visit:
        for finding in exam.asking_for(Action.FIX_METADATA)[:1]:
            yield Rule.CHECK_FILING.on(exam, _dated(exam, finding.detail))
        if exam.unconfirmed:
            yield Rule.UNCONFIRMED_CHANGE.on(exam, _dated(exam, _UNLIKE_EARLIER))
    last = visit[-1]
    if all(exam.asking_for(Action.RETAKE) or not exam.category for exam in visit):
        faults = [each.detail for each in last.asking_for(Action.RETAKE)]
        yield Rule.RETAKE.on(last, _dated(last, [*faults, last.result][0]))
    elif not any(exam.is_assessed or not exam.parts for exam in visit):
        yield Rule.NOT_ASSESSED.on(last, _dated(last, last.result))
