"""Taking in a topography or a measurement: a new exam, a repeat of one, or a revision of one."""

import hashlib
import json
from dataclasses import dataclass
from datetime import UTC
from pathlib import Path
from typing import Any

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from app.domain.access import Caller
from app.domain.errors import Conflict, InvalidInput
from app.domain.exam import Exam, Kind, Status
from app.domain.inputs.devices import Instance
from app.domain.inputs.filing import acquisition_time
from app.domain.inputs.imports import Outcome
from app.domain.inputs.measurements import MeasurementFields
from app.domain.job import JobKind, Queue
from app.services.access import audit, keys
from app.services.exams.lookup import view
from app.services.runtime.context import Context
from app.storage import exams, files, jobs, patients
from app.storage.base import now
from app.storage.exams import Fields
from app.storage.tables import Change, ExamRow, IdempotencyKey, Patient, PatientAlias

_DESCRIPTIVE = ("device", "external_id", "age_years", "label")


@dataclass(frozen=True)
class Receipt:
    exam: Exam
    is_repeat: bool


@dataclass(frozen=True)
class Arrival:
    """`sha256` is that of the file at `path`, or of the values in it or in a measurement."""

    fields: Fields
    path: Path | None
    sha256: str
    instance: Instance | None = None

    @classmethod
    def of(cls, fields: Fields, path: Path | None = None) -> "Arrival":
        if isinstance(fields, MeasurementFields):
            return cls(fields, None, keys.digest(json.dumps(fields.content())))
        assert path
        with path.open("rb") as file:
            return cls(fields, path, hashlib.file_digest(file, "sha256").hexdigest())

    @property
    def request_sha256(self) -> str:
        sent = self.fields.model_dump(mode="json", exclude_unset=True, exclude={"backfill"})
        return keys.digest(self.sha256 + json.dumps(sent, sort_keys=True))


def accept(
    context: Context, caller: Caller, arrival: Arrival, idempotency_key: str | None = None
) -> Receipt:
    """Commit the bytes, the exam and its job together. A file must be known to be readable."""
    fields = arrival.fields
    with audit.changing(context, caller, "exam.sent") as session:
        context.throttle.count_exams(session, Queue.BACKFILL if fields.backfill else Queue.SCORING)
        patient = patients.lock_or_create(session, fields.patient_id)
        if idempotency_key and (seen := _replay(session, caller, idempotency_key, arrival)):
            return Receipt(view(session, caller, seen), is_repeat=True)
        exam, outcome = take_in(session, caller, patient, arrival, later=fields.backfill)
        if idempotency_key:
            _remember(session, caller, idempotency_key, arrival, exam)
        if outcome is Outcome.REVISED:
            session.flush()
            session.refresh(exam)
        return Receipt(view(session, caller, exam), outcome is Outcome.UNCHANGED)


def take_in(
    session: Session, caller: Caller, patient: Patient, arrival: Arrival, *, later: bool
) -> tuple[ExamRow, Outcome]:
    """The patient must be locked. An exam that is to be scored `later` waits for today's."""
    fields, request_sha256 = arrival.fields, arrival.request_sha256
    acquired_at = acquisition_time(fields.acquired_at, caller.timezone, now())
    # A device that sends its upload again must not undo a reviewer's correction of it.
    if exam := exams.first(
        session, ExamRow.request_sha256 == request_sha256, ExamRow.status != Status.FAILED
    ):
        return exam, Outcome.UNCHANGED
    eye = patients.eye_of(session, patient, fields.eye)
    identity = {
        "eye_id": eye.id,
        "acquired_at": acquired_at.astimezone(UTC),
        "content_sha256": arrival.sha256,
    }
    if exam := exams.first(session, *(getattr(ExamRow, k) == v for k, v in identity.items())):
        if not _revise(session, caller, exam, fields):
            return exam, Outcome.UNCHANGED
        exam.request_sha256 = request_sha256
        queue_scoring(session, exam, backfill=later)
        return exam, Outcome.REVISED
    if instance := arrival.instance:
        _refuse_known_instance(session, instance.uid)
        _remember_issuer(session, fields.patient_id, instance.issuer)
    exam = ExamRow(
        eye=eye,
        result=None,
        instance_uid=(instance.uid or None) if instance else None,
        **identity,
        **_stated(fields, earlier=None),
        key_id=caller.key_id,
        kind=fields.kind if isinstance(fields, MeasurementFields) else Kind.TOPOGRAPHY,
        acquired_on=acquired_at.date(),
        backfill=fields.backfill,
        request_sha256=request_sha256,
        file_bytes=arrival.path and arrival.path.stat().st_size,
    )
    session.add(exam)
    queue_scoring(session, exam, backfill=later)
    if arrival.path:
        with arrival.path.open("rb") as file:
            files.store(session, exam.id, file)
    return exam, Outcome.CREATED


def queue_scoring(session: Session, exam: ExamRow, *, backfill: bool) -> None:
    """The old result is withdrawn at once, since it no longer describes the exam."""
    exam.status, exam.result_id, exam.failure = Status.QUEUED, None, None
    session.flush()
    queue = Queue.BACKFILL if backfill else Queue.SCORING
    jobs.add(session, JobKind.SCORE, queue, exam.id, exam.revision)


def _refuse_known_instance(session: Session, uid: str) -> None:
    """Storing it again would leave one scan under two patients, eyes or dates."""
    if twin := session.scalar(select(ExamRow.id).filter_by(instance_uid=uid).limit(1)):
        raise Conflict(
            "duplicate_instance",
            f"This DICOM instance is already exam {twin}, with another patient, eye, time or "
            "content. Correct that exam instead.",
        )


def _remember_issuer(session: Session, number: str, issuer: str | None) -> None:
    alias = session.scalars(select(PatientAlias).filter_by(external_id=number)).one()
    alias.issuer = alias.issuer or issuer


def _revise(session: Session, caller: Caller, exam: ExamRow, fields: Fields) -> bool:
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
    return True


def _stated(fields: Fields, earlier: ExamRow | None) -> dict[str, Any]:
    """The exam's columns. An optional field that a repeat omits keeps its value."""
    columns = {name: getattr(fields, name) for name in _DESCRIPTIVE}
    inputs = fields.stored()
    if earlier is not None:
        columns = {k: getattr(earlier, k) if v is None else v for k, v in columns.items()}
        omitted = set(fields.KEPT_IF_OMITTED) - fields.model_fields_set
        inputs = {k: v for k, v in earlier.inputs.items() if k in omitted} | inputs
        if "values" in inputs:
            inputs["values"] = earlier.inputs["values"] | inputs["values"]
    return {**columns, "inputs": inputs}


def _replay(session: Session, caller: Caller, key: str, arrival: Arrival) -> ExamRow | None:
    seen = session.scalar(
        select(IdempotencyKey).filter_by(key_id=caller.key_id, key_sha256=keys.digest(key))
    )
    if seen and seen.request_sha256 != arrival.request_sha256:
        raise InvalidInput(
            "idempotency_key_reused", "This Idempotency-Key was used for a different upload."
        )
    return exams.get(session, seen.exam_id) if seen else None


def _remember(session: Session, caller: Caller, key: str, arrival: Arrival, exam: ExamRow) -> None:
    session.add(
        IdempotencyKey(
            key_id=caller.key_id,
            key_sha256=keys.digest(key),
            request_sha256=arrival.request_sha256,
            exam_id=exam.id,
        )
    )
    try:
        session.flush()
    except IntegrityError:
        raise Conflict(
            "idempotency_key_in_use", "Another upload with this Idempotency-Key arrived with it."
        ) from None
