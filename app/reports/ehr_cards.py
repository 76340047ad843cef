"""What an EHR's card says of an eye."""

import re
from collections.abc import Iterator, Sequence
from uuid import UUID

from app.domain.results import NOTICE, OTHER_PATIENT
from app.domain.worklist import OF_LOSS, Concern, Reason
from app.reports import course, losses, presenters, wording
from app.reports.cds_messages import Card, Link
from app.reports.views import EyeView

_URGENT = (
    Concern.LIKELY_PROGRESSION,
    Concern.LARGE_DROP,
    Concern.CLINICIAN_REVIEW,
    Concern.OUTSIDE_NORMAL_LIMITS,
)


def _calls_for_action(reason: Reason) -> bool:
    """Whether a reason merits a card. Borderline results and doubts about usable scans do not.

    A fifth of healthy eyes are borderline or worse, and a tenth of sound scans are doubted.
    """
    if reason.concern in (Concern.RETAKE, Concern.CHECK_FILING):
        codes = [each.code for each in reason.exam.quality.findings] if reason.exam.quality else []
        return not reason.exam.is_assessed or OTHER_PATIENT in codes
    return reason.concern in (*_URGENT, *OF_LOSS, Concern.HIGH_PRESSURE)


def grouped(eye: EyeView, reasons: Sequence[Reason]) -> list[list[Reason]]:
    """Groups reasons into cards, so that no warning carries a finding of an unvalidated model."""
    due = list(filter(_calls_for_action, reasons))
    groups = ([g for g in due if _is_unvalidated(eye, g) is k] for k in (False, True))
    return [group for group in groups if group]


def card(uuid: UUID, eye: EyeView, reasons: Sequence[Reason], url: str) -> Card:
    """Builds a card. The most urgent reason gives the summary and the indicator."""
    first = reasons[0]
    unvalidated = _is_unvalidated(eye, first)
    summary = f"{wording.EYES[eye.history.eye]}: {wording.CONCERNS[first.concern].lower()}"
    summary += f", {wording.day(first.exam.day)}" + " (unvalidated model)" * unvalidated
    # A kind's losses are told once, under its most urgent concern.
    told = {
        (g.exam.kind if g.concern in OF_LOSS and not g.earlier else g.key): g for g in reasons[::-1]
    }
    shown = (reason for reason in reasons if reason in told.values())
    points = dict.fromkeys(f"- {_plain(' '.join(_words(eye, reason)))}" for reason in shown)
    return Card(
        uuid=uuid,
        summary=summary,
        detail="\n".join([*points, "", NOTICE]),
        indicator="warning"
        if first.concern in _URGENT and not (unvalidated or first.earlier)
        else "info",
        links=[Link(label="Open in Papilla", url=url)],
    )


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
    exam = eye.exams[reason.exam.id]
    yield f"{wording.CONCERNS[reason.concern]}."
    if reason.earlier:
        yield course.earlier(reason)
    elif reason.concern in OF_LOSS:
        yield from losses.sentences(eye.history.progression, reason.exam.kind)
    else:
        yield f"{wording.KINDS[exam.kind]}, {wording.day(exam.acquired_at)}."
    if reason.concern is Concern.OUTSIDE_NORMAL_LIMITS:
        yield from wording.explanation(exam)
        if exam.quality and exam.quality.may_be_misfiled:
            yield "The exam may be misfiled, and so be another eye's."
    elif reason.concern is Concern.HIGH_PRESSURE:
        yield f"{wording.headline(exam)}."
    elif reason.concern in wording.ASKED and exam.quality:
        yield from (
            f.detail for f in exam.quality.findings if f.action is wording.ASKED[reason.concern]
        )
    yield from [wording.UNVALIDATED] * _is_unvalidated(eye, reason)


def _plain(text: str) -> str:
    """Escapes Markdown, since a card's detail may hold a device's name."""
    return re.sub(r"([\\`*_\[\]<>~&@:])", r"\\\1", text)
