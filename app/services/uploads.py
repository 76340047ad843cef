"""Taking in a topography: a new exam, a repeat of one, or a revision of one."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from app.domain.access import Caller
from app.domain.acquisition import acquisition_time
from app.domain.errors import Conflict, InvalidInput
from app.domain.exam import Exam, Kind, Status
from app.domain.fields import UploadFields
from app.domain.job import JobKind, Queue
from app.services.context import Context
from app.services.exams import view
from app.storage import exams, files, jobs, patients
from app.storage.base import now
from app.storage.tables import Change, ExamRow, IdempotencyKey

_DESCRIPTIVE = ("device", "external_id", "age_years")
_KEPT_IF_OMITTED = ("contour", "topography_sd_um", "no_data")


@dataclass(frozen=True)
class Receipt:
    exam: Exam
    is_repeat: bool


def accept(
    context: Context,
    caller: Caller,
    fields: UploadFields,
    path: Path,
    idempotency_key: str | None = None,
) -> Receipt:
    """Commit the bytes, the exam and its job together. The file must be known to be readable."""
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    request_sha256 = _sha256(sha256 + fields.model_dump_json())
    with context.write(caller.clinic_id) as session:
        patient = patients.lock_or_create(session, fields.patient_id)
        if idempotency_key and (seen := _replay(session, caller, idempotency_key, request_sha256)):
            return Receipt(view(seen), is_repeat=True)
        if sent_before := _corrected_since(session, request_sha256):
            return Receipt(view(sent_before), is_repeat=True)
        eye = patients.eye_of(session, patient, fields.eye)
        acquired_at = acquisition_time(fields.acquired_at, caller.timezone, now())
        exam = session.scalar(
            select(ExamRow).filter_by(eye_id=eye.id, acquired_at=acquired_at, file_sha256=sha256)
        )
        if exam is None:
            exam = ExamRow(
                eye=eye,
                key_id=caller.key_id,
                kind=Kind.TOPOGRAPHY,
                acquired_at=acquired_at,
                acquired_on=acquired_at.date(),
                backfill=fields.backfill,
                request_sha256=request_sha256,
                file_sha256=sha256,
                file_bytes=path.stat().st_size,
                **_stated(fields, earlier=None),
            )
            _add(session, exam, path)
            is_repeat = False
        else:
            is_repeat = not _revise(session, caller, exam, fields)
            if not is_repeat:
                exam.request_sha256 = request_sha256
        if idempotency_key:
            _remember(session, caller, idempotency_key, request_sha256, exam)
        session.flush()
        session.refresh(exam)
        return Receipt(view(exam), is_repeat)


def queue_scoring(session: Session, exam: ExamRow, *, backfill: bool) -> None:
    """The old result is withdrawn at once, since it no longer describes the exam."""
    exam.status, exam.result_id, exam.failure = Status.QUEUED, None, None
    session.flush()
    queue = Queue.BACKFILL if backfill else Queue.SCORING
    jobs.add(session, JobKind.SCORE, queue, exam.id, exam.revision)


def _corrected_since(session: Session, request_sha256: str) -> ExamRow | None:
    """A device that sends its upload again must not undo a reviewer's correction of it."""
    same = select(ExamRow).filter_by(request_sha256=request_sha256).where(ExamRow.revision > 1)
    return session.scalar(same.where(ExamRow.status != Status.FAILED).limit(1))


def _add(session: Session, exam: ExamRow, path: Path) -> None:
    session.add(exam)
    queue_scoring(session, exam, backfill=exam.backfill)
    with path.open("rb") as file:
        files.store(session, exam.id, file)


def _revise(session: Session, caller: Caller, exam: ExamRow, fields: UploadFields) -> bool:
    """False for a plain repeat. A failed exam is tried again."""
    after = _stated(fields, earlier=exam)
    before = {name: getattr(exam, name) for name in after}
    if after == before and exam.status != Status.FAILED:
        return False
    session.add(
        Change(
            exam_id=exam.id, key_id=caller.key_id, reason="Sent again.", before=before, after=after
        )
    )
    for name, value in after.items():
        setattr(exam, name, value)
    exam.revision += 1
    exam.eye.revision += 1
    queue_scoring(session, exam, backfill=fields.backfill)
    return True


def _stated(fields: UploadFields, earlier: ExamRow | None) -> dict[str, Any]:
    """The exam's columns. An optional field that a repeat omits keeps its value."""
    columns = {name: getattr(fields, name) for name in _DESCRIPTIVE}
    inputs = fields.stored()
    if earlier is not None:
        columns = {k: getattr(earlier, k) if v is None else v for k, v in columns.items()}
        omitted = set(_KEPT_IF_OMITTED) - fields.model_fields_set
        inputs = {k: v for k, v in earlier.inputs.items() if k in omitted} | inputs
    return {**columns, "inputs": inputs}


def _replay(session: Session, caller: Caller, key: str, request_sha256: str) -> ExamRow | None:
    seen = session.scalar(
        select(IdempotencyKey).filter_by(key_id=caller.key_id, key_sha256=_sha256(key))
    )
    if seen and seen.request_sha256 != request_sha256:
        raise InvalidInput(
            "idempotency_key_reused", "This Idempotency-Key was used for a different upload."
        )
    return exams.get(session, seen.exam_id) if seen else None


def _remember(
    session: Session, caller: Caller, key: str, request_sha256: str, exam: ExamRow
) -> None:
    session.add(
        IdempotencyKey(
            key_id=caller.key_id,
            key_sha256=_sha256(key),
            request_sha256=request_sha256,
            exam_id=exam.id,
        )
    )
    try:
        session.flush()
    except IntegrityError:
        raise Conflict(
            "idempotency_key_in_use", "Another upload with this Idempotency-Key arrived with it."
        ) from None


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
