"""What a page and its PDF say first: is the eye worse, where, how fast, and how sure is that?"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from app.domain.history import Course, History, LossFinding, Progression, Rate, Shortfall
from app.domain.results import GRAVEST_FIRST, Action, Category, Finding
from app.domain.worklist import Concern, Reason
from app.reports import course, losses, presenters, wording
from app.reports.input_names import reworded
from app.reports.measures import described, number, unit_sign
from app.reports.views import ExamView, EyeView

_MOST_PLACES = 4
_TONES = {
    **dict.fromkeys(
        ("outside_normal_limits", "likely", "likely_progression", "large_drop", "clinician_review"),
        "bad",
    ),
    **dict.fromkeys(
        ("borderline", "earlier", "possible", "possible_progression", "unconfirmed_change"), "doubt"
    ),
    "high_pressure": "doubt",
    **dict.fromkeys(("within_normal_limits", "no_change_detected"), "fine"),
}
_NEXT_STEPS = {
    Action.RETAKE: "Take the test again, today if the patient is still here.",
    Action.FIX_METADATA: "Check the patient, eye and scale, and correct them on the exam's page.",
    Action.CLINICIAN_REVIEW: "Examine the eye. Do not rely on this test, or just repeat it.",
}
_OF_A_TEST = *wording.ASKED, Concern.UNCONFIRMED_CHANGE, Concern.NOT_ASSESSED
_SWELLING = "Examine the disc promptly for swelling. Do not just repeat the scan."
_SIGNS = {"swollen_disc": "The disc may be swollen", "thick_rnfl": "The disc may be swollen"}


@dataclass(frozen=True)
class Glance:
    """A headline, then questions with their answers. `tone` is fine, doubt, bad or unknown."""

    tone: str
    headline: str
    answers: list[tuple[str, list[str]]]


def tone(code: str | None) -> str:
    """How grave a concern, status or category is."""
    return _TONES.get(code or "", "unknown")


def of_eye(eye: EyeView) -> Glance:
    history, (code, headline) = eye.history, eye_headline(eye)
    status = wording.PROGRESSIONS[history.progression.status]
    worse = [f"{status}."] * (status != headline)
    worse += [course.earlier(reason) for reason in eye.reasons if reason.earlier]
    current = [reason for reason in eye.reasons if not reason.earlier]
    # An exam is spoken of once, under its most urgent concern.
    doubted = {r.exam.id: r for r in current[::-1] if r.concern in _OF_A_TEST}
    latest = {(r.concern, r.exam.kind): r for r in current if r in doubted.values()}
    return _glance(
        code,
        headline,
        ("Worse?", [*worse, *course.reservations(history)]),
        ("Where", _places(history)),
        ("How fast", _rates(history)),
        ("How sure", _sureness(history)),
        ("To do", (text for reason in latest.values() for text in _asked(eye, reason))),
        ("Latest", _state(eye, current)),
        ("Outlook", course.outlook(history)),
    )


def eye_headline(eye: EyeView) -> tuple[str, str]:
    """The most urgent concern's headline, with the code of the gravest."""
    found, current = course.finding(eye), [reason for reason in eye.reasons if not reason.earlier]
    if found.code == Concern.CLINICIAN_REVIEW and current[0].exam.quality:
        signs = (_SIGNS[f.code] for f in current[0].exam.quality.findings if f.code in _SIGNS)
        return found.code, next(signs, found.headline)
    graver = next((r.concern for r in current if tone(r.concern) == "bad"), None)
    if graver and tone(found.code) != "bad":
        return graver, f"{found.headline}; {wording.CONCERNS[graver].lower()}"
    return found.code, found.headline


def of_exam(view: ExamView) -> Glance:
    findings = view.exam.quality.findings if view.exam.quality else ()
    details = [finding.detail for finding in findings]
    result = (each for each in wording.explanation(view.exam) if each not in details)
    return _glance(
        *exam_headline(view),
        ("Why", map(reworded, details)),
        ("To do", _next_steps(findings)),
        ("Result", map(reworded, result)),
        ("Caution", wording.cautions(view)),
    )


def exam_headline(view: ExamView) -> tuple[str, str]:
    """A code and a headline that never reassure more than anything else known of the exam."""
    exam, headline = view.exam, wording.headline(view.exam)
    if not (exam.assessment and exam.quality) or wording.reading(exam):
        return "", headline
    category, findings = exam.assessment.category, exam.quality.findings
    if sign := next((f for f in findings if f.action is Action.CLINICIAN_REVIEW), None):
        what = _SIGNS.get(sign.code, wording.CONCERNS[Concern.CLINICIAN_REVIEW])
        is_judged = category is not Category.CANNOT_ASSESS
        return Concern.CLINICIAN_REVIEW, f"{what}; {headline.lower()}" if is_judged else what
    if category is Category.CANNOT_ASSESS and findings:
        return category, f"{headline}: {wording.ACTIONS[findings[0].action].lower()}"
    if (rim := exam.rim) and _is_graver(rim.category, category):
        return (
            rim.category,
            f"{headline}, but rim area is {wording.CATEGORIES[rim.category].lower()}",
        )
    is_doubted = set(wording.cautions(view)) - {wording.UNVALIDATED}
    if category is Category.WITHIN_NORMAL_LIMITS and is_doubted:
        return Category.BORDERLINE, f"{headline}, but in doubt"
    return category, headline


def _glance(code: str, headline: str, *answers: tuple[str, Iterable[str]]) -> Glance:
    told = [(question, list(dict.fromkeys(sentences))) for question, sentences in answers]
    return Glance(tone(code), headline, [each for each in told if each[1]])


def _is_graver(category: Category, than: Category) -> bool:
    is_judged = Category.CANNOT_ASSESS not in (category, than)
    return is_judged and GRAVEST_FIRST.index(category) < GRAVEST_FIRST.index(than)


def _places(history: History) -> Iterator[str]:
    findings = history.progression.findings
    yield from (losses.in_brief(f, _grid(history, f)) for f in findings[:_MOST_PLACES])
    if more := len(findings[_MOST_PLACES:]):
        yield f"And {more} more."


def _grid(history: History, found: LossFinding) -> str:
    own = (s for s in history.series if s.measure == found.measure and s.status.shows_loss)
    return next(
        (course.other_grid(s) for s in own if {found.since, found.until} <= s.by_visit.keys()), ""
    )


def _rates(history: History) -> Iterator[str]:
    """The rate where the loss is gravest, and then that of each whole measure."""
    for first in history.progression.findings[:1]:
        if first.course is Course.STEP:
            yield "The loss came between two visits, so yearly rates understate it."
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
            yield f"{name}{until}: {pace}."


def _sureness(history: History) -> Iterator[str]:
    found = history.progression
    losing = [series for series in history.series if series.status.shows_loss]
    counted = losing if losing and found.status.shows_loss else presenters.main_series(history)
    days = {day for series in counted for day in series.by_visit}
    if len(days) < 2:
        yield from ["There is one usable visit so far."] * len(days)
        return
    span = f"{len(days)} visits, {min(days):%b %Y} to {max(days):%b %Y}."
    sure = {Progression.LIKELY: "Confirmed. ", Progression.POSSIBLE: "Not yet confirmed. "}
    yield " ".join([sure.get(found.status, "") + span, *losses.certainty(found, found.findings)])
    yield from course.limits(history)


def _asked(eye: EyeView, reason: Reason) -> Iterator[str]:
    """Why a test needs a retake, a check or a look at the eye, and what to do."""
    exam, action = eye.exams[reason.exam.id], wording.ASKED.get(reason.concern)
    about = f"{wording.KINDS[exam.kind]}, {wording.day(reason.exam.day)}:"
    findings = [f for f in exam.quality.findings if f.action is action] if exam.quality else []
    if findings:
        yield f"{about} {reworded(findings[0].detail)}"
        yield from _next_steps(findings)
    elif reason.concern is Concern.CHECK_FILING:
        yield f"{about} It may be another eye's or patient's. {_NEXT_STEPS[Action.FIX_METADATA]}"
    elif reason.concern is Concern.UNCONFIRMED_CHANGE:
        yield f"{about} It is unlike the visits before it. Repeat it to see whether that lasts."
    elif reason.concern in (Concern.RETAKE, Concern.NOT_ASSESSED):
        why = exam.assessment.reasons[:1] if exam.assessment else wording.explanation(exam)
        says_so = any("not scored" in each for each in why)
        yield " ".join([about, *["It was not judged."] * (not says_so), *map(reworded, why)])


def _next_steps(findings: Iterable[Finding]) -> list[str]:
    """A sign of disease comes first, and is not put down to a bad scan."""
    steps = {f.action: _NEXT_STEPS[f.action] for f in findings}
    if any(finding.code in _SIGNS for finding in findings):
        steps[Action.CLINICIAN_REVIEW] = _SWELLING
    order = Action.CLINICIAN_REVIEW, Action.FIX_METADATA, Action.RETAKE
    return [steps[action] for action in order if action in steps]


def _state(eye: EyeView, reasons: Sequence[Reason]) -> Iterator[str]:
    """The latest field, the results that are not normal, and the pressure, each with its date."""
    for view in (each for each in eye.latest if each.is_usable):
        if (field := view.exam.visual_field) and field.md_db is not None:
            named = "no defect" if field.stage == "none" else field.stage
            stage = f", Hodapp stage: {named}" * bool(field.stage)
            yield f"{field.grid}, {view.day:%b %Y}: MD {field.md_db:z.1f} dB{stage}."
    for concern in (Concern.OUTSIDE_NORMAL_LIMITS, Concern.BORDERLINE):
        if kinds := [reason.exam.kind for reason in reasons if reason.concern is concern]:
            yield f"{wording.CONCERNS[concern]}: {losses.listed(kinds)}."
    if (entry := eye.entry) and entry.iop_mmhg and eye.pressures:
        is_high = any(reason.concern is Concern.HIGH_PRESSURE for reason in reasons)
        name, when = "High pressure" if is_high else "Pressure", eye.pressures[0].acquired_at
        target = f", target {entry.target_iop_mmhg:g}" if entry.target_iop_mmhg else ""
        yield f"{name}, {when:%b %Y}: {number(entry.iop_mmhg)} mmHg{target}."
