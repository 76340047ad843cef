"""A reviewer's changes to an exam. Each is kept, with who made it, when and why."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from pydantic_core import to_jsonable_python
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.domain.access import Caller
from app.domain.errors import Conflict, InvalidInput
from app.domain.events import EventType
from app.domain.exam import Exam, Page
from app.domain.inputs.corrections import Review
from app.domain.inputs.filing import acquisition_time
from app.domain.inputs.parsing import is_plain
from app.services.access import audit
from app.services.exams.lookup import find, no_such_exam, view
from app.services.history import histories
from app.services.intake.uploads import Arrival, queue_scoring
from app.services.notify import events
from app.services.runtime.context import Context
from app.storage import exams, patients
from app.storage.base import now
from app.storage.tables import ApiKey, Change, ExamRow, Misfiling

_DESCRIPTIVE = ("device", "external_id", "age_years", "backfill")

# Sending a field on the left withdraws those on the right, which say the same another way.
_REPLACES = {
    "pixel_um": ("pixel_x_um", "pixel_y_um"),
    "unit": ("um_per_count",),
    "um_per_count": ("unit",),
}


@dataclass(frozen=True)
class Changed:
    """`key` is the start of the API key, as `papilla keys list` shows it."""

    at: datetime
    key: str
    reason: str
    before: dict[str, Any]
    after: dict[str, Any]


def corrected_fields(
    context: Context, caller: Caller, exam_id: UUID, review: Review
) -> exams.Fields:
    """The fields that the exam would have, so that its file can be tried with them first."""
    with context.db.read(caller.clinic_id) as session:
        return _corrected(find(session, exam_id), review)


def apply(context: Context, caller: Caller, exam_id: UUID, review: Review) -> Exam:
    with audit.changing(context, caller, "exam.changed", exam_id) as session:
        if isinstance(number := review.corrections().get("patient_id"), str) and is_plain(number):
            # In a fixed order, or refiling two swapped exams at once would deadlock.
            both = find(session, exam_id).eye.patient_id, patients.find_id(session, number)
            for patient_id in sorted(filter(None, both)):
                patients.lock(session, patient_id)
        if (exam := exams.lock(session, exam_id)) is None:
            raise no_such_exam()
        if not review.judgements() and not review.corrections():
            raise InvalidInput("invalid_fields", "Send something to change, beside the reason.")
        before, fields_before, eye_before = _state(exam), _fields(exam), exam.eye
        if review.corrections():
            _correct(session, caller, exam, _corrected(exam, review))
        for name, value in review.judgements().items():
            setattr(exam, name, value)
        after = _state(exam)
        if changed := [name for name in before | after if before.get(name) != after.get(name)]:
            was, now_is = ({name: state.get(name) for name in changed} for state in (before, after))
            record_change(session, caller, exam, review.reason, was, now_is)
            if _fields(exam) != fields_before:
                exam.revision += 1
                queue_scoring(session, exam, backfill=False)
            else:
                events.about_exam(session, EventType.EXAM_AMENDED, exam, changed)
            for eye in dict.fromkeys([eye_before, exam.eye]):
                histories.mark_changed(session, eye)
        session.flush()
        session.refresh(exam)
        return view(session, caller, exam)


def record_change(
    session: Session,
    caller: Caller,
    exam: ExamRow,
    reason: str,
    before: dict[str, Any],
    after: dict[str, Any],
) -> None:
    session.add(
        Change(exam_id=exam.id, key_id=caller.key_id, reason=reason, before=before, after=after)
    )


def changes(context: Context, caller: Caller, exam_id: UUID) -> Page[Changed]:
    with audit.reading(context, caller, "changes.read", exam_id) as session:
        query = select(Change, ApiKey.prefix).join(ApiKey).order_by(Change.created_at)
        rows = session.execute(query.where(Change.exam_id == find(session, exam_id).id))
        return Page(
            items=[Changed(c.created_at, key, c.reason, c.before, c.after) for c, key in rows]
        )


def _fields(exam: ExamRow) -> dict[str, Any]:
    """Those that its score rests on, or that say whose it is."""
    return {name: value for name, value in exams.stated(exam).items() if name != "label"}


def _state(exam: ExamRow) -> dict[str, Any]:
    judged = {name: getattr(exam, name) for name in Review.model_fields if name != "reason"}
    return dict(to_jsonable_python(_fields(exam) | judged))


def _corrected(exam: ExamRow, review: Review) -> exams.Fields:
    sent = review.corrections()
    withdrawn = {other for name in sent if sent[name] for other in _REPLACES.get(name, ())}
    kept = {name: value for name, value in _fields(exam).items() if name not in withdrawn}
    if isinstance(sent.get("values"), dict):
        sent["values"] = kept.get("values", {}) | sent["values"]
    return exams.fields_of(exam, kept | sent)


def _correct(session: Session, caller: Caller, exam: ExamRow, fields: exams.Fields) -> None:
    eye = patients.eye_of(session, patients.lock_or_create(session, fields.patient_id), fields.eye)
    acquired_at = acquisition_time(fields.acquired_at, caller.timezone, now())
    sha256 = exam.content_sha256 if exam.file_bytes else Arrival.of(fields).sha256
    if (eye.id, acquired_at, sha256) != (exam.eye_id, exam.acquired_at, exam.content_sha256):
        twin = select(ExamRow.id).filter_by(
            eye_id=eye.id, acquired_at=acquired_at, content_sha256=sha256
        )
        if twin_id := session.scalar(twin):
            raise Conflict(
                "duplicate_exam",
                f"Exam {twin_id} is already these data, eye and time. Exclude this one instead.",
            )
        if acquired_at != exam.acquired_at:
            exam.acquired_at, exam.acquired_on = acquired_at.astimezone(UTC), acquired_at.date()
        exam.content_sha256 = sha256
    if eye.patient_id != exam.eye.patient_id:
        session.add(Misfiling(exam_id=exam.id, filing=exam.filing, eye_id=exam.eye_id))
        exam.filing += 1
    if eye is not exam.eye:
        # They were judgements about its place in another eye's history.
        exam.eye, exam.noisy, exam.baseline = eye, None, False
    exam.inputs = fields.stored()
    for name in _DESCRIPTIVE:
        setattr(exam, name, getattr(fields, name))
