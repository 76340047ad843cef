"""What an EHR's card says of an eye."""

import re
from collections.abc import Iterator, Sequence
from uuid import UUID

from app.domain.cds import Card, Link
from app.domain.exam import Kind
from app.domain.notice import NOTICE
from app.domain.results import Action
from app.domain.worklist import OF_LOSS, Concern, Ground
from app.reports import course, losses, wording
from app.reports.evidence import EyeEvidence

_URGENT = (
    Concern.LIKELY_PROGRESSION,
    Concern.LARGE_DROP,
    Concern.CLINICIAN_REVIEW,
    Concern.OUTSIDE_NORMAL_LIMITS,
)
_ASKS = {
    Concern.CLINICIAN_REVIEW: Action.CLINICIAN_REVIEW,
    Concern.RETAKE: Action.RETAKE,
    Concern.CHECK_FILING: Action.FIX_METADATA,
}


def _calls_for_action(ground: Ground) -> bool:
    """A fifth of healthy eyes are borderline or worse, and a tenth of sound scans are doubted."""
    if ground.concern in (Concern.RETAKE, Concern.CHECK_FILING):
        return not ground.exam.is_assessed
    return ground.concern in (*_URGENT, *OF_LOSS)


def grouped(eye: EyeEvidence, grounds: Sequence[Ground]) -> list[list[Ground]]:
    """A card each, so that a warning never carries a finding of an unvalidated model."""
    due = list(filter(_calls_for_action, grounds))
    groups = ([g for g in due if _is_unvalidated(eye, g) is k] for k in (False, True))
    return [group for group in groups if group]


def card(uuid: UUID, eye: EyeEvidence, grounds: Sequence[Ground], url: str) -> Card:
    """The most urgent ground gives the summary and the indicator."""
    first = grounds[0]
    unvalidated = _is_unvalidated(eye, first)
    summary = f"{wording.EYES[eye.history.eye]}: {wording.CONCERNS[first.concern].lower()}"
    summary += f", {wording.day(first.exam.day)}" + " (unvalidated model)" * unvalidated
    # A kind's losses are told once, under its most urgent concern.
    told = {
        (g.exam.kind if g.concern in OF_LOSS and not g.earlier else g.key): g for g in grounds[::-1]
    }
    shown = (ground for ground in grounds if ground in told.values())
    points = dict.fromkeys(f"- {_plain(' '.join(_words(eye, ground)))}" for ground in shown)
    return Card(
        uuid=uuid,
        summary=summary,
        detail="\n".join([*points, "", NOTICE]),
        indicator="warning"
        if first.concern in _URGENT and not (unvalidated or first.earlier)
        else "info",
        links=[Link(label="Open in Papilla", url=url)],
    )


def _is_unvalidated(eye: EyeEvidence, ground: Ground) -> bool:
    """A model decides which topographies count towards progression. Other trends need none."""
    if ground.concern in OF_LOSS:
        if ground.exam.kind is not Kind.TOPOGRAPHY:
            return False
        discs = (e for s in eye.history.series if s.kind is Kind.TOPOGRAPHY for e in s.exam_ids)
        return any(wording.is_unvalidated(eye.exams[each]) for each in discs if each in eye.exams)
    exam = eye.exams[ground.exam.id]
    has_model = bool(exam.assessment and exam.assessment.model)
    return has_model and ground.concern is not Concern.RETAKE and wording.is_unvalidated(exam)


def _words(eye: EyeEvidence, ground: Ground) -> Iterator[str]:
    exam = eye.exams[ground.exam.id]
    yield f"{wording.CONCERNS[ground.concern]}."
    if ground.earlier:
        yield course.earlier(ground)
    elif ground.concern in OF_LOSS:
        yield from losses.sentences(eye.history.progression, ground.exam.kind)
    else:
        yield f"{wording.KINDS[exam.kind]}, {wording.day(exam.acquired_at)}."
    if ground.concern is Concern.OUTSIDE_NORMAL_LIMITS:
        yield from wording.explanation(exam)
    elif ground.concern in _ASKS and exam.quality:
        yield from (f.detail for f in exam.quality.findings if f.action is _ASKS[ground.concern])
    yield from [wording.UNVALIDATED] * _is_unvalidated(eye, ground)


def _plain(text: str) -> str:
    """The detail is Markdown, and may hold a device's name."""
    return re.sub(r"([\\`*_\[\]<>~&@:])", r"\\\1", text)
