"""What an EHR's card says of a patient."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from uuid import UUID, uuid4

from app.domain.results import NOTICE, OTHER_PATIENT
from app.domain.worklist import OF_LOSS, Concern, Reason
from app.reports import course, glance, losses, presenters, wording
from app.reports.cds_messages import Card, Link
from app.reports.views import EyeView

_URGENT = (
    Concern.LIKELY_PROGRESSION,
    Concern.LARGE_DROP,
    Concern.CLINICIAN_REVIEW,
    Concern.OUTSIDE_NORMAL_LIMITS,
)


def calls_for_action(reason: Reason) -> bool:
    """Whether a reason merits a card. Borderline results and doubts about usable scans do not.

    A fifth of healthy eyes are borderline or worse, and a tenth of sound scans are doubted.
    """
    if reason.concern in (Concern.RETAKE, Concern.CHECK_FILING):
        codes = [each.code for each in reason.exam.quality.findings] if reason.exam.quality else []
        return not reason.exam.is_assessed or OTHER_PATIENT in codes
    return reason.concern in (*_URGENT, *OF_LOSS, Concern.HIGH_PRESSURE)


def card(uuid: UUID, eyes: Sequence[tuple[EyeView, Sequence[Reason]]], link: Link) -> Card:
    """One card for both eyes, given with their reasons. No unvalidated model makes it a warning."""
    seen = [(eye, reasons) for eye, reasons in eyes if eye.history.exams]
    warns = any(
        reason.concern in _URGENT and not (reason.earlier or _is_unvalidated(eye, reason))
        for eye, reasons in seen
        for reason in reasons
    )
    summaries = (" ".join(_summary(*each, rates) for each in seen) for rates in (True, False))
    points = (f"- {_plain(' '.join(dict.fromkeys(_detail(*each))))}" for each in seen)
    return Card(
        uuid=uuid,
        summary=next((each for each in summaries if len(each) < 140), "Both eyes need a look."),
        detail="\n".join([*points, "", NOTICE]),
        indicator="warning" if warns else "info",
        links=[link],
    )


def doubt(detail: str) -> Card:
    return Card(
        uuid=uuid4(),
        summary="Papilla's record may be another patient's",
        detail=detail,
        indicator="info",
    )


def _summary(eye: EyeView, reasons: Sequence[Reason], with_rate: bool) -> str:
    side = f"{eye.history.eye.word.capitalize()} eye"
    if not reasons:
        is_reviewed = any(map(calls_for_action, eye.reasons))
        return f"{side}: {'reviewed' if is_reviewed else course.finding(eye).headline.lower()}."
    first, rates = reasons[0], _rates(eye)[: with_rate and reasons[0].concern in OF_LOSS]
    what = ", ".join([wording.CONCERNS[first.concern].lower() + " earlier" * first.earlier, *rates])
    return f"{side}: {what}{' (unvalidated model)' * _is_unvalidated(eye, first)}."


def _rates(eye: EyeView) -> list[str]:
    """The field's and the RNFL's, with the one whose measure shows the gravest loss first."""
    if not (entry := eye.entry):
        return []
    forms = {
        "MD {:+z.1f} dB a year": entry.md_db_per_year,
        "RNFL {:+z.1f} µm a year": entry.rnfl_um_per_year,
    }
    in_rnfl = any(each.measure == "rnfl" for each in eye.history.progression.findings[:1])
    return [form.format(rate) for form, rate in forms.items() if rate is not None][
        :: -1 if in_rnfl else 1
    ]


def _detail(eye: EyeView, reasons: Sequence[Reason]) -> Iterator[str]:
    yield f"{wording.EYES[eye.history.eye]}:"
    if not reasons:
        is_reviewed = any(map(calls_for_action, eye.reasons))
        yield f"{glance.eye_headline(eye)[1]}{', already reviewed' * is_reviewed}."
    for reason in reasons:
        yield from _words(eye, reason)
    if rates := _rates(eye):
        yield f"{'; '.join(rates)}."


def _is_unvalidated(eye: EyeView, reason: Reason) -> bool:
    """Whether the reason rests on an unvalidated model. Of trends, only topography's use one."""
    if reason.concern in OF_LOSS:
        if not presenters.of(kind := reason.exam.kind).trend_needs_a_model:
            return False
        used = (e for s in eye.history.series if s.kind is kind for e in s.exam_ids)
        return any(wording.is_unvalidated(eye.exams[each]) for each in used if each in eye.exams)
    exam = eye.exams[reason.exam.id]
    has_model = bool(exam.assessment and exam.assessment.model)
    return has_model and reason.concern is not Concern.RETAKE and wording.is_unvalidated(exam)


def _words(eye: EyeView, reason: Reason) -> Iterator[str]:
    exam, concern = eye.exams[reason.exam.id], wording.CONCERNS[reason.concern]
    doubts = [", unvalidated model"] * _is_unvalidated(eye, reason)
    doubts += [", may be misfiled"] * bool(exam.quality and exam.quality.may_be_misfiled)
    if reason.earlier:
        yield course.earlier(reason)
    elif reason.concern in OF_LOSS:
        own = (each for each in eye.history.progression.findings if each.kind is exam.kind)
        yield f"{concern}{''.join(doubts)}."
        yield from map(losses.in_brief, islice(own, 1))
    else:
        what = wording.reading(exam) or wording.KINDS[exam.kind]
        yield f"{concern} ({what}, {wording.day(exam.acquired_at)}{''.join(doubts)})."
    asked = wording.ASKED.get(reason.concern)
    yield from (
        [f.detail for f in exam.quality.findings if f.action is asked][:1] if exam.quality else []
    )


def _plain(text: str) -> str:
    """Escapes Markdown, since a card's detail may hold a device's name."""
    return re.sub(r"([\\`*_\[\]<>~&@:])", r"\\\1", text)
