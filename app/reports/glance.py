"""The summary box at the top of a page or PDF: the main result, its reasons and the next step."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from app.domain.history import Course, History, LossFinding, Progression, Rate, Shortfall
from app.domain.inputs.measurements import IOP
from app.domain.results import GRAVEST_FIRST, Action, Category, Finding
from app.domain.triage import OF_LOSS, Concern, Priority, Reason
from app.domain.visual_field import grid_in_words
from app.domain.worklist import Entry
from app.reports import course, losses, presenters, wording
from app.reports.input_names import reworded
from app.reports.measures import described, number, unit_sign
from app.reports.views import ExamView, EyeView

_MOST_PLACES = 4
_TONES = {
    "outside_normal_limits": "bad",
    "borderline": "doubt",
    **dict.fromkeys(("within_normal_limits", "no_change_detected"), "fine"),
}
_KNOWN = Concern.OUTSIDE_NORMAL_LIMITS, Concern.NEUROLOGICAL_PATTERN, *OF_LOSS
_OF_PROGRESSION = Concern.LIKELY_PROGRESSION, Concern.POSSIBLE_PROGRESSION
_ABOUT_THE_TEST = Concern.RETAKE, Concern.CHECK_FILING, Concern.NOT_ASSESSED
_HIDE_LOSS = Concern.THICKENING, Concern.LIKELY_ARTEFACT
_BEYOND_A_RESULT = (
    *_HIDE_LOSS, Concern.NEUROLOGICAL_PATTERN, Concern.VERY_HIGH_PRESSURE, Concern.LOW_PRESSURE,
    Concern.PRESSURE_RISE, Concern.HIGH_PRESSURE, Concern.ACUITY_LOSS,
)  # fmt: skip
_NEXT_STEPS = {
    Action.RETAKE: "Take the test again, today if the patient is still here.",
    Action.FIX_METADATA: "Check the patient, eye, units and pixel size, and correct them on "
    "the exam's page.",
    Action.CLINICIAN_REVIEW: "Examine the eye, and do not rely on this result. Repeating the test "
    "is not enough.",
}
_SWELLING = "Examine the disc promptly for swelling. Repeating the scan is not enough."


@dataclass(frozen=True)
class Glance:
    """The content of a summary box: a one-line result, then short questions and their answers."""

    tone: str  # The name of the box's colour.
    headline: str
    answers: list[tuple[str, list[str]]]
    # Explains the result. If set, a page shows it with `next_step`, and folds the answers away.
    lead: str = ""
    next_step: str = ""
    also: Sequence[Reason] = ()  # The triage findings that need action, except the most urgent.


def tone(code: str | None) -> str:
    """The style that colours an exam's result or a progression status, such as "bad" or "fine"."""
    return _TONES.get(code or "", "unknown")


def tone_of(reason: Reason) -> str:
    """The name of the CSS style that colours a triage finding by how serious it is.

    The colour is never a reassuring green, even for old and stable damage.
    """
    if reason.priority in (Priority.URGENT, Priority.SOON):
        return "bad"
    if reason.priority is None and reason.concern in _KNOWN:
        return "known"
    if reason.concern in _ABOUT_THE_TEST:
        return "unknown"
    return "bad" if reason.concern is Concern.OUTSIDE_NORMAL_LIMITS else "doubt"


def of_eye(eye: EyeView) -> Glance:
    history, (shade, headline) = eye.history, eye_headline(eye)
    worse = [f"{status_in_words(eye)}."] * (status_in_words(eye) != headline)
    whole = _glance(
        shade,
        headline,
        ("To do", reasons_in_full(eye.reasons)),
        ("Worse?", [*worse, *course.reservations(history)]),
        ("Where", _places(history)),
        ("How fast", _rates(history)),
        ("How sure", _sureness(history)),
        ("Noted", reasons_with_no_priority(eye.reasons)),
        ("Latest", _latest_values(eye)),
        ("This eye", _clinical_facts(eye)),
        ("Outlook", course.outlook(history, eye.today)),
    )
    also = [each for each in one_per_title(eye.reasons)[1:] if each.priority]
    return replace(whole, lead=_lead(eye), next_step=_next_step(eye), also=also)


def one_per_title(reasons: Iterable[Reason]) -> list[Reason]:
    """Keeps one triage finding for each title. Likely and possible progression count as one."""
    firsts: dict[str, Reason] = {}
    for each in reasons:
        firsts.setdefault("" if each.concern in _OF_PROGRESSION else each.title, each)
    return [*firsts.values()]


def _lead(eye: EyeView) -> str:
    """Returns one sentence on an eye's most urgent finding, or on progression if there is none."""
    first, history = next(iter(eye.reasons), None), eye.history
    if first and (first.priority or history.up_to_date):
        return first.evidence
    if reservation := next(course.reservations(history), None):
        return reservation
    if history.progression.status is Progression.NO_CHANGE_DETECTED:
        return f"No loss shows in {next(_sureness(history), 'the visits so far.')}"
    return f"{status_in_words(eye)}."


def _next_step(eye: EyeView) -> str:
    first, entry = next(iter(eye.reasons), None), eye.entry
    if first and first.priority:
        return first.next_step
    if entry and entry.next_due:
        return _next_visit(entry)
    return first.next_step if first else ""


def eye_headline(eye: EyeView) -> tuple[str, str]:
    """The colour and one-line result of an eye's summary box. Triage findings take precedence."""
    status, first = eye.history.progression.status, next(iter(eye.reasons), None)
    if first and first.priority:
        return tone_of(first), "Urgent: " * (first.priority is Priority.URGENT) + first.title
    if not eye.history.up_to_date:
        return "unknown", "Being brought up to date"
    if eye.entry and eye.entry.discharged:
        return "known", "Discharged"
    if first and first.rule == "known_damage":
        what = "Known glaucoma" if eye.facts.diagnosis == "glaucoma" else first.title
        return "known", what + ", unchanged" * (status is Progression.NO_CHANGE_DETECTED)
    if first:
        return tone_of(first), first.title
    if status is Progression.TOO_FEW_EXAMS and (exam := eye.gravest) and exam.assessment:
        return tone(exam.assessment.category), wording.headline(exam)
    return tone(status), wording.PROGRESSIONS[status]


def reasons_in_full(reasons: Iterable[Reason]) -> list[str]:
    return [f"{title}. {said}" for title, said in _grouped(reasons)]


def reasons_with_no_priority(reasons: Iterable[Reason]) -> list[str]:
    return [f"{each.title}. {each.evidence}" for each in reasons if not each.priority]


def in_one_paragraph(eye: EyeView) -> str:
    first = [said for _, said in _grouped(eye.reasons)[:1]]
    to_do = f"{eye_headline(eye)[1]}.", *first, *reasons_in_full(eye.reasons)[1:]
    course_so_far = f"{status_in_words(eye)}.", *course.explanation(eye.history)
    return " ".join(
        dict.fromkeys(
            [*to_do, *course_so_far, *reasons_with_no_priority(eye.reasons), *_clinical_facts(eye)]
        )
    )


def _grouped(reasons: Iterable[Reason]) -> list[tuple[str, str]]:
    """A heading and a paragraph for each triage finding that needs action. Repeats are merged."""
    evidence = defaultdict[tuple[str, str], list[str]](list)
    for each in (reason for reason in reasons if reason.priority):
        title = f"{each.title} ({each.priority}{', reviewed' * each.reviewed})"
        evidence[title, each.next_step].append(each.evidence)
    return [(title, " ".join([*said, step])) for (title, step), said in evidence.items()]


def triage_warnings(view: ExamView) -> list[Reason]:
    """The warnings to show beside a usable exam's glaucoma result, such as high pressure."""
    is_judged = view.exam.quality and view.exam.quality.usable
    return [r for r in view.reasons if r.concern in _BEYOND_A_RESULT and r.priority and is_judged]


def status_in_words(eye: EyeView) -> str:
    status = eye.history.progression.status
    if status is Progression.NO_CHANGE_DETECTED:
        if any(reason.concern in _HIDE_LOSS for reason in eye.reasons):
            return wording.PROGRESSIONS[Progression.TOO_FEW_EXAMS]
        if any(reason.concern is Concern.OVERDUE for reason in eye.reasons):
            return f"No progression was detected up to {eye.history.progression.as_of:%b %Y}"
    return wording.PROGRESSIONS[status]


def of_exam(view: ExamView) -> Glance:
    findings = view.exam.quality.findings if view.exam.quality else ()
    details = [finding.detail for finding in findings]
    result = (each for each in wording.explanation(view.exam) if each not in details)
    return _glance(
        *exam_headline(view),
        ("Why", map(reworded, details)),
        ("To do", [*reasons_in_full(triage_warnings(view)), *_next_steps(findings)]),
        ("Result", map(reworded, result)),
        ("Caution", wording.cautions(view)),
    )


def exam_headline(view: ExamView) -> tuple[str, str]:
    """The colour and one-line result of an exam's summary box, including any warning."""
    exam, headline = view.exam, wording.headline(view.exam)
    for first in triage_warnings(view)[:1]:
        own = headline if wording.reading(exam) else headline.lower()
        return tone_of(first), f"{first.title}; {own}"
    if not (exam.assessment and exam.quality) or wording.reading(exam):
        return "unknown", headline
    category, findings = exam.assessment.category, exam.quality.findings
    if sign := next((f for f in findings if f.action is Action.CLINICIAN_REVIEW), None):
        is_swollen = sign.code in wording.SIGNS_OF_SWELLING
        what = "The disc may be swollen" if is_swollen else "Needs a clinician's look"
        is_judged = category is not Category.CANNOT_ASSESS
        return "bad", f"{what}; {headline.lower()}" if is_judged else what
    if category is Category.CANNOT_ASSESS and findings:
        return "unknown", f"{headline}: {wording.ACTIONS[findings[0].action].lower()}"
    if (rim := exam.rim) and _is_graver(rim.category, category):
        return (
            tone(rim.category),
            f"{headline}, but rim area is {wording.CATEGORIES[rim.category].lower()}",
        )
    is_doubted = set(wording.cautions(view)) - {wording.UNVALIDATED}
    if category is Category.WITHIN_NORMAL_LIMITS and is_doubted:
        return "doubt", f"{headline}, but in doubt"
    return tone(category), headline


def _glance(shade: str, headline: str, *answers: tuple[str, Iterable[str]]) -> Glance:
    said = [(question, list(dict.fromkeys(sentences))) for question, sentences in answers]
    return Glance(shade, headline, [each for each in said if each[1]])


def _is_graver(category: Category, than: Category) -> bool:
    is_judged = Category.CANNOT_ASSESS not in (category, than)
    return is_judged and GRAVEST_FIRST.index(category) < GRAVEST_FIRST.index(than)


def _places(history: History) -> Iterator[str]:
    findings = history.progression.findings
    yield from (losses.in_brief(f, _grid(history, f)) for f in findings[:_MOST_PLACES])
    if more := len(findings[_MOST_PLACES:]):
        yield f"Further losses not listed here: {more}."


def _grid(history: History, found: LossFinding) -> str:
    own = (s for s in history.series if s.measure == found.measure and s.status.shows_loss)
    return next(
        (course.other_grid(s) for s in own if {found.since, found.until} <= s.by_visit.keys()), ""
    )


def _rates(history: History) -> Iterator[str]:
    """States how fast the eye's worst region is changing, and then each test's global rate."""
    for first in history.progression.findings[:1]:
        if first.course is Course.STEP:
            yield "The loss was sudden, so yearly rates understate its speed."
        elif first.where != "g":
            pace = losses.rate(Rate(first.per_year, first.low, first.high), unit_sign(first.unit))
            yield f"{losses.place(first)}{_grid(history, first)}: {pace}."
    main = sorted(presenters.main_series(history), key=lambda s: presenters.of(s.kind).position)
    for series in main:
        if rate := series.rates.get(series.followed or ""):
            name, unit = course.followed_name(series), described(series.followed or "")[1]
            is_old = history.exams[-1].acquired_at.date() - series.last_visit > timedelta(365)
            until = f", up to {series.last_visit.year}" * is_old
            at_floor = series.shortfall is Shortfall.AT_FLOOR and not series.status.shows_loss
            pace = "too low to give a rate" if at_floor else losses.rate(rate, unit)
            recent = () if at_floor else course.faster_recent_rate(series)
            yield " ".join([f"{name}{until}: {pace}.", *recent])


def _sureness(history: History) -> Iterator[str]:
    found = history.progression
    losing = [series for series in history.series if series.status.shows_loss]
    counted = losing if losing and found.status.shows_loss else presenters.main_series(history)
    days = {day for series in counted for day in series.by_visit}
    if len(days) < 2:
        if days:
            yield "There is one usable visit so far."
        return
    span = f"{len(days)} visits, {min(days):%b %Y} to {max(days):%b %Y}."
    sure = {Progression.LIKELY: "Confirmed. ", Progression.POSSIBLE: "Not yet confirmed. "}
    yield " ".join([sure.get(found.status, "") + span, *losses.certainty(found)])
    yield from course.detection_limits(history)


def _next_steps(findings: Iterable[Finding]) -> list[str]:
    """The advice for an exam that failed quality checks. Advice to examine the eye comes first."""
    steps = {f.action: _NEXT_STEPS[f.action] for f in findings}
    if any(finding.code in wording.SIGNS_OF_SWELLING for finding in findings):
        steps[Action.CLINICIAN_REVIEW] = _SWELLING
    order = Action.CLINICIAN_REVIEW, Action.FIX_METADATA, Action.RETAKE
    return [steps[action] for action in order if action in steps]


def latest_pressure(eye: EyeView) -> str:
    days = [(e.acquired_at and e.acquired_at.date(), e.values or {}) for e in eye.pressures]
    last, *_ = mmhg = [values[IOP] for day, values in days if day == days[0][0]]
    return f"{number(last)} mmHg" + f" ({number(max(mmhg))} earlier that day)" * (max(mmhg) > last)


def _latest_values(eye: EyeView) -> Iterator[str]:
    for view in (each for each in eye.latest if each.is_usable):
        if (field := view.exam.visual_field) and field.md_db is not None:
            named = "no defect" if field.stage == "none" else field.stage
            stage = f", Hodapp stage{'' if field.points else ' by MD'}: {named}" * bool(field.stage)
            grid = grid_in_words(field.grid)
            yield f"{grid}, {view.day:%b %Y}: MD {field.md_db:z.1f} dB{stage}."
    if eye.pressures:
        target = eye.entry and eye.entry.target_iop_mmhg
        aim = f", target {target:g}" if target else ""
        yield f"Pressure, {eye.pressures[0].acquired_at:%b %Y}: {latest_pressure(eye)}{aim}."
    for exam in eye.acuities[:1]:
        yield f"Acuity, {exam.acquired_at:%b %Y}: {wording.reading(exam)}."


def _clinical_facts(eye: EyeView) -> Iterator[str]:
    facts, entry = eye.facts, eye.entry
    if eye.why_only_eye:
        yield f"This is the patient's only eye: the other has {eye.why_only_eye}."
    stated = wording.DIAGNOSES.get(facts.diagnosis or ""), wording.LENSES.get(facts.lens or "")
    if any(stated):
        yield " ".join(f"{each}." for each in stated if each)
    if facts.other_disease:
        yield f"Other disease: {wording.shortened(' '.join(facts.other_disease.split()), 200)}"
    if entry and entry.discharged:
        yield "The patient is discharged."
    elif entry and entry.next_due and entry.next_due >= eye.today:
        yield _next_visit(entry)


def _next_visit(entry: Entry) -> str:
    suggested = ", as Papilla suggests" * entry.next_due_suggested
    return f"Next visit: {wording.day(entry.next_due)}{suggested}."
