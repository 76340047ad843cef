"""The text of the CDS Hooks cards that an EHR shows when a patient's chart is opened."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal
from uuid import UUID, uuid4

from app.domain.results import NOTICE, OTHER_PATIENT
from app.domain.triage import OF_LOSS, Concern, Priority, Reason, rank_of
from app.reports import glance, presenters, wording
from app.reports.cds_messages import Card, Link
from app.reports.views import EyeView

_FROM_A_MODEL = Concern.OUTSIDE_NORMAL_LIMITS, Concern.CLINICIAN_REVIEW, Concern.CHECK_FILING


def most_urgent(eyes: Sequence[EyeView]) -> Reason | None:
    """The patient's most urgent unreviewed triage finding, or None if none deserves an EHR card."""
    due = (reason for eye in eyes for reason in _card_reasons(eye))
    return max(due, key=lambda reason: rank_of(reason.priority), default=None)


def card(uuid: UUID, eyes: Sequence[EyeView], link: Link) -> Card:
    seen = [(eye, _card_reasons(eye)) for eye in eyes if eye.history.exams]
    seen.sort(key=lambda each: -rank_of(each[1][0].priority if each[1] else None))
    summaries = (
        *(" ".join(_summary(*each, rates) for each in seen) for rates in (True, False)),
        f"{_summary(*seen[0], False)} See the other eye too.",
    )
    points = (f"- {_escaped(' '.join(dict.fromkeys(_detail(*each))))}" for each in seen)
    return Card(
        uuid=uuid,
        summary=next((each for each in summaries if len(each) < 140), summaries[-1][:139]),
        detail="\n".join([*points, "", NOTICE]),
        indicator=_indicator([(eye, reason) for eye, reasons in seen for reason in reasons]),
        links=[link],
    )


def under_a_former_number(found: Card | None) -> Card:
    """A CDS Hooks card to warn that some exams are filed under a former record number.

    If the former record already has a card (`found`), the warning is added to that card instead.
    """
    advice = "Merge the two records in Papilla, so that its trends include every exam."
    summary = "Papilla has exams under this patient's former record number"
    if found is None:
        return Card(uuid=uuid4(), summary=summary, detail=advice, indicator="info")
    return found.model_copy(update={"detail": f"{summary}. {advice}\n\n{found.detail}"})


def doubt(detail: str) -> Card:
    return Card(
        uuid=uuid4(),
        summary="Papilla's record may be another patient's",
        detail=detail,
        indicator="info",
    )


def _card_reasons(eye: EyeView) -> list[Reason]:
    """An eye's unreviewed triage findings that are worth showing in the EHR.

    Minor quality warnings on a usable scan are left out, because one good scan in ten gets such a
    warning.
    """

    def is_minor(reason: Reason) -> bool:
        exam = eye.exams[reason.exam_id]
        is_noisy = any(each.noisy for each in eye.history.exams if each.id == exam.id)
        if reason.concern not in (Concern.RETAKE, Concern.CHECK_FILING) or not exam.quality:
            return False
        codes = [finding.code for finding in exam.quality.findings]
        return exam.quality.usable and not is_noisy and OTHER_PATIENT not in codes

    return [reason for reason in eye.reasons if reason.is_open and not is_minor(reason)]


def _indicator(due: Sequence[tuple[EyeView, Reason]]) -> Literal["info", "warning", "critical"]:
    """The severity of a CDS Hooks card. An urgent finding makes the card "critical".

    An abnormal result, or a need to be seen soon, makes the card a "warning". A finding is ignored
    for "warning" if it depends on a model that is not validated on the exam's device.
    """
    if any(reason.priority is Priority.URGENT for _, reason in due):
        return "critical"
    warns = any(glance.tone_of(r) == "bad" and not _is_unvalidated(eye, r) for eye, r in due)
    return "warning" if warns else "info"


def _summary(eye: EyeView, reasons: Sequence[Reason], with_rate: bool) -> str:
    side = f"{eye.history.eye.word.capitalize()} eye"
    if not reasons:
        state = "reviewed" if _was_reviewed(eye) else glance.eye_headline(eye)[1].lower()
        return f"{side}: {state}."
    first = reasons[0]
    rates = _rates(eye)[:1] if with_rate and first.concern in OF_LOSS else []
    what = ", ".join([first.title.lower(), *rates])
    side = f"Urgent, {side.lower()}" if first.priority is Priority.URGENT else side
    return f"{side}: {what}{' (unvalidated model)' if _is_unvalidated(eye, first) else ''}."


def _was_reviewed(eye: EyeView) -> bool:
    return any(reason.reviewed and reason.priority for reason in eye.reasons)


def _rates(eye: EyeView) -> list[str]:
    """An eye's yearly changes in MD and RNFL, in words, with the worse loss first."""
    if not (entry := eye.entry):
        return []
    forms = {
        "MD {:+z.1f} dB a year": entry.md_db_per_year,
        "RNFL {:+z.1f} µm a year": entry.rnfl_um_per_year,
    }
    in_rnfl = any(each.measure == "rnfl" for each in eye.history.progression.findings[:1])
    rates = [form.format(rate) for form, rate in forms.items() if rate is not None]
    return rates[::-1] if in_rnfl else rates


def _detail(eye: EyeView, reasons: Sequence[Reason]) -> Iterator[str]:
    yield f"{wording.EYES[eye.history.eye]}:"
    if not reasons:
        yield f"{glance.eye_headline(eye)[1]}{', already reviewed' * _was_reviewed(eye)}."
    yield from glance.reasons_in_full(reasons)
    yield from glance.reasons_with_no_priority(
        r for r in eye.reasons if reasons and glance.tone_of(r) == "known"
    )
    if any(_is_unvalidated(eye, reason) for reason in eye.reasons):
        yield "An unvalidated model was used, so its result is less certain."
    if rates := _rates(eye):
        yield f"{'; '.join(rates)}."


def _is_unvalidated(eye: EyeView, reason: Reason) -> bool:
    """Tells whether a finding depends on a model that is not validated on the exam's device.

    Among findings of progression, only those from disc topography depend on such a model.
    """
    if reason.concern in OF_LOSS:
        if not presenters.of(kind := reason.kind).trend_needs_a_model:
            return False
        used = (e for s in eye.history.series if s.kind is kind for e in s.exam_ids)
        return any(wording.is_unvalidated(eye.exams[each]) for each in used if each in eye.exams)
    exam = eye.exams[reason.exam_id]
    has_model = bool(exam.assessment and exam.assessment.model)
    return has_model and reason.concern in _FROM_A_MODEL and wording.is_unvalidated(exam)


def _escaped(text: str) -> str:
    """Escapes Markdown in a card's text, which may hold users' words such as a device's name."""
    return re.sub(r"([\\`*_\[\]<>~&@:])", r"\\\1", text)
