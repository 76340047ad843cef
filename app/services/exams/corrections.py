"""Correcting and excluding exams. Each change is recorded with who made it, when and why."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from sqlalchemy import select

from app.analysis import kinds
from app.analysis.kinds.topography import Topography
from app.domain import names
from app.domain.access import Caller, Scope
from app.domain.errors import Conflict, InvalidInput
from app.domain.events import EventType
from app.domain.exam import Exam, Kind, Page
from app.domain.inputs.corrections import Review
from app.domain.inputs.filing import Filing, Remarks, acquisition_time
from app.domain.inputs.layers import with_partners
from app.domain.job import Queue
from app.formats.grids.height_maps import require_readable
from app.services.access import audit
from app.services.exams import identity, layers, lookup, ownership, twins
from app.services.notify import events
from app.services.runtime.context import Context
from app.storage import exams, jobs, patients
from app.storage.base import Json
from app.storage.database import Session
from app.storage.tables import Change, ExamRow, Misfiling, Patient, PatientAlias, PatientEye

_NOT_SCORED = {"excluded", "baseline", "noisy", "label", "operator", "patient_name", "sex"}
# Sending an input on the left withdraws those on the right, which say the same another way.
_REPLACES = {
    "pixel_um": ("pixel_x_um", "pixel_y_um"),
    "unit": ("um_per_count",),
    "um_per_count": ("unit",),
    "age_years": ("birth_date",),
    "birth_date": ("age_years",),
}


@dataclass(frozen=True)
class Changed:
    """One change to an exam. `key` is the name of the person or API key that made it."""

    at: datetime
    key: str
    reason: str
    before: dict[str, Any]
    after: dict[str, Any]


def apply(context: Context, caller: Caller, exam_id: UUID, review: Review) -> Exam:
    if review.model_fields_set & {"baseline", "noisy", "label"}:
        caller.require(Scope.REVIEW)
    _try_on_the_file(context, caller, exam_id, review)
    with context.write(caller.clinic_id, alone=True) as session:
        exam = exams.require(session, exam_id)
        ownership.require_may_correct(session, caller, ExamRow.id == exam_id)
        before, eye_before = layers.state_of(exam), exam.eye
        if sent := review.corrections():
            _correct(session, caller, exam, _with_confirmation(exam, sent))
        for name, value in review.judgements().items():
            setattr(exam, name, value)
        exam.withdrawn = None if "excluded" in review.judgements() else exam.withdrawn
        if changed := layers.record_change(session, caller, exam, review.reason, before):
            jobs.mark_changed(
                session, {eye_before, exam.eye}, Queue.HISTORY, twins.eyes_to_mark(session, [exam])
            )
            if set(changed) <= _NOT_SCORED:
                twins.mark(session, [exam])
                events.about_exam(session, EventType.EXAM_AMENDED, exam, changed)
            else:
                layers.score_again(session, [exam], Queue.SCORING)
            identity.refresh(session, {eye_before.patient, exam.eye.patient})
        else:
            audit.record(session, caller, "exam.read", [exam.eye.patient_id], exam_id)
        return lookup.view(session, caller, exams.require(session, exam_id))


def exclude(session: Session, caller: Caller, rows: Sequence[ExamRow], reason: str) -> None:
    """Excludes many exams from their eyes' histories, in a transaction that locks the clinic."""
    for exam in rows:
        before, exam.excluded = layers.state_of(exam), True
        changed = layers.record_change(session, caller, exam, reason, before)
        events.about_exam(session, EventType.EXAM_AMENDED, exam, changed)
    eyes = {exam.eye for exam in rows}
    jobs.mark_changed(session, eyes, Queue.HISTORY, twins.eyes_to_mark(session, rows))
    twins.mark(session, rows)
    identity.refresh(session, {eye.patient for eye in eyes})


def changes(context: Context, caller: Caller, exam_id: UUID) -> Page[Changed]:
    with lookup.reading(context, caller, "changes.read", exam_id) as (session, _):
        return Page(items=changes_of(session, exam_id))


def changes_of(session: Session, exam_id: UUID) -> list[Changed]:
    rows = session.scalars(select(Change).filter_by(exam_id=exam_id).order_by(Change.created_at))
    return [Changed(c.created_at, c.actor.label, c.reason, c.before, c.after) for c in rows]


def _try_on_the_file(context: Context, caller: Caller, exam_id: UUID, review: Review) -> None:
    """Refuses a correction that changes nothing, or that makes the exam's file unreadable."""
    with context.db.read(caller.clinic_id) as session:
        inputs = _corrected(exams.require(session, exam_id), review.corrections())
    if not review.judgements() and not review.corrections():
        raise InvalidInput("invalid_fields", "Send a value to correct, not just a reason.")
    if isinstance(inputs, Topography) and review.corrections().keys() - Filing.model_fields.keys():
        with lookup.file_on_disk(context, caller, exam_id) as path:
            context.readers.run(require_readable, path, inputs)


def _corrected(exam: ExamRow, sent: Json) -> kinds.Inputs:
    withdrawn = {other for name in sent if sent[name] for other in _REPLACES.get(name, ())}
    kept = {name: value for name, value in exams.stated(exam).items() if name not in withdrawn}
    if isinstance(sent.get("values"), dict):
        named = {str(name).strip().lower(): value for name, value in sent["values"].items()}
        sent = sent | {"values": kept.get("values", {}) | named}
    return kinds.inputs(kept | sent)


def _with_confirmation(exam: ExamRow, sent: Json) -> Json:
    """Records whether a correction confirms which eye (left or right) a disc scan shows.

    Stating the same eye again confirms it. Changing the eye cancels any earlier confirmation.
    """
    if exam.kind != Kind.TOPOGRAPHY or "eye" not in sent:
        return sent
    if _corrected(exam, sent).eye != exam.eye.side:
        return {"eye_confirmed": None} | sent
    return sent | {"eye_confirmed": True} if sent.keys() <= {"eye", "label"} else sent


def _correct(session: Session, caller: Caller, exam: ExamRow, sent: Json) -> None:
    inputs, filed_as = _corrected(exam, sent), _identity(exam)
    corrected = inputs.stored() | inputs.model_dump(mode="json", include=set(Remarks.model_fields))
    # Where a point lies depends on the eye, so a new eye fixes the layout that went with it.
    named = list(sent)
    named += ["orientation"] if inputs.eye != exam.eye.side and "points" in corrected else []
    named += ["birth_date"] if sent.get("age_years") else []
    own = {n: corrected.get(n) for n in with_partners(named) - exams.filing_of(exam).keys()}
    if own.pop("values", None) is not None:
        # Only those that differ, so that senders can still amend the others.
        differing = corrected["values"].items() ^ exam.inputs["values"].items()
        own["values"] = {name: corrected["values"].get(name) for name, _ in sorted(differing)}
    number = was_under = layers.filed_under(session, exam)
    if "patient_id" in sent:
        known = patients.find_number(session, inputs.patient_id)
        # Within one patient it keeps its number, so that undoing a merge still returns it.
        if not (known and known.patient_id == was_under.patient_id):
            number = known or patients.add(session, inputs.patient_id)
    if number.patient_id != was_under.patient_id and _is_the_same_person(session, exam, number):
        own[layers.CARRIED] = layers.details_to_carry(session, exam)
    _refile(session, caller, exam, inputs, number)
    layers.correct(session, exam, number, own)
    layers.rebuild(session, exam)
    same = select(ExamRow).filter_by(**_identity(exam)).where(ExamRow.id != exam.id)
    if _identity(exam) != filed_as and (other := session.scalar(same.limit(1))):
        remedy = "Restore it, and exclude" if other.excluded else "Exclude"
        raise Conflict(
            "duplicate_exam",
            f"Exam {other.id} already has the same data, eye and time. {remedy} this one instead.",
        )


def _is_the_same_person(session: Session, exam: ExamRow, to: PatientAlias) -> bool:
    """True if an exam that is moving to another patient may keep its name and birth date.

    It may if those details match the new patient's. If the new patient has none, it may if they
    clash with the old patient's. If neither patient has any, it may if all the new patient's exams
    came from the old one.
    """
    old, new = exam.eye.patient, session.get_one(Patient, to.patient_id)
    own, theirs = (exam.patient_name, exam.birth_date), (new.name, new.birth_date)
    if not any(own) or names.are_apart(own, theirs):
        return False
    if any(a and b for a, b in zip(own, theirs, strict=True)):
        return True
    stated = old.stated or {}
    claims = {
        (r.patient_name, r.birth_date) for r in exams.of_patient(session, old.id) if r is not exam
    }
    claims |= {(stated.get("name"), old.birth_date if "birth_date" in stated else None)}
    if claims := claims - {(None, None)}:
        return all(names.are_apart(own, claim) for claim in claims)
    moved = select(Misfiling.exam_id).join(PatientEye).filter_by(patient_id=old.id)
    return {row.id for row in exams.of_patient(session, new.id)} <= set(session.scalars(moved))


def _refile(
    session: Session, caller: Caller, exam: ExamRow, to: Filing, number: PatientAlias
) -> None:
    """Moves an exam to its corrected patient, eye and time."""
    if (acquired_at := acquisition_time(to.acquired_at, caller.timezone)) != exam.acquired_at:
        exam.acquired_at, exam.acquired_on = acquired_at.astimezone(UTC), acquired_at.date()
    if number.patient_id != exam.eye.patient_id:
        layers.note_misfiling(session, exam)
    if (eye := patients.eye_of(session, number.patient_id, to.eye)) is not exam.eye:
        if (caller.today - exam.acquired_on).days <= 365:
            # Whoever discharged this patient had not seen the exam.
            eye.patient.discharged_at = None
        # They were judgements about its place in another eye's history.
        exam.eye, exam.noisy, exam.baseline = eye, None, False


def _identity(exam: ExamRow) -> Json:
    return {"eye": exam.eye, "acquired_at": exam.acquired_at, "content_sha256": exam.content_sha256}
