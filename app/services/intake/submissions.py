"""Storing what was sent: as a new exam, as a repeat of one, or as a revision of one."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC
from functools import cached_property
from pathlib import Path

from app.analysis import kinds
from app.analysis.measurements.measurement import Measurement
from app.domain.access import Caller
from app.domain.errors import Conflict, InvalidInput
from app.domain.exam import Exam, Status
from app.domain.inputs.devices import Instance
from app.domain.inputs.filing import Remarks, acquisition_time, trimmed
from app.domain.inputs.imports import Outcome
from app.domain.job import JobKind, Queue
from app.services.access import audit, keys
from app.services.exams import layers, lookup
from app.services.intake import repeats
from app.services.runtime.context import Context
from app.storage import exams, files, jobs, patients
from app.storage.database import Session
from app.storage.tables import ExamRow, IdempotencyKey, PatientAlias, SentExam, Submission


@dataclass(frozen=True)
class Arrival:
    """One exam as it was sent. `sha256` is of the file at `path`, or of a DICOM file's numbers.

    One that `amends` replaces values of the exam of its time. `key` is an Idempotency-Key.
    """

    inputs: kinds.Inputs
    path: Path | None = None
    sha256: str = ""
    instance: Instance | None = None
    amends: bool = False
    key: str = ""

    @property
    def content_sha256(self) -> str:
        return self.inputs.content_sha256 if isinstance(self.inputs, Measurement) else self.sha256

    @cached_property
    def request_sha256(self) -> str:
        sent = self.inputs.model_dump(mode="json", exclude_unset=True, exclude={"backfill"})
        sent["patient_id"] = trimmed(sent["patient_id"])
        return keys.digest((self.sha256 or self.content_sha256) + json.dumps(sent, sort_keys=True))

    def as_row(self, timezone: str) -> SentExam:
        """The row that records what was sent. A null clears an input; an omitted one is kept."""
        inputs, remarks = self.inputs, set(Remarks.model_fields)
        cleared = {n: None for n in inputs.model_fields_set - remarks if getattr(inputs, n) is None}
        return SentExam(
            request_sha256=self.request_sha256,
            side=inputs.eye,
            acquired_at=acquisition_time(inputs.acquired_at, timezone),
            time_as_sent=inputs.acquired_at.isoformat(),
            content_sha256=self.content_sha256,
            amends=self.amends,
            inputs=cleared
            | inputs.stored()
            | inputs.model_dump(include=remarks, exclude_none=True),
        )


@dataclass(frozen=True)
class Receipt:
    exam: Exam
    outcome: Outcome


class _NeedsAnotherPatient(Exception):
    pass


def submit(
    context: Context,
    caller: Caller,
    arrivals: Sequence[Arrival],
    *,
    later: bool = False,
    dry_run: bool = False,
) -> list[Receipt]:
    """Commits all the exams with their files and jobs, or none. `later` queues them as backfill."""
    queue = Queue.BACKFILL if later or arrivals[0].inputs.backfill else Queue.SCORING

    def attempt(alone: bool) -> list[Receipt]:
        with context.write(caller.clinic_id, alone=alone) as session:
            if not later:
                context.throttle.count_exams(session, queue, len(arrivals))
            intake = _Intake(session, caller, queue, alone)
            taken = [intake.take(arrival) for arrival in arrivals]
            audit.record(session, caller, "exam.sent", [row.eye.patient_id for row, _ in taken])
            receipts = [Receipt(lookup.view(session, caller, row), how) for row, how in taken]
            if dry_run:
                session.tickets.clear()
                session.rollback()
            return receipts

    if len({arrival.inputs.patient_id for arrival in arrivals}) == 1:
        with suppress(_NeedsAnotherPatient):
            return attempt(alone=False)
    return attempt(alone=True)


class _Intake:
    """Stores one submission's exams, in one transaction. An exact repeat adds no row."""

    def __init__(self, session: Session, caller: Caller, queue: Queue, alone: bool) -> None:
        self._session, self._caller, self._queue, self._alone = session, caller, queue, alone
        self._submission = Submission(actor_id=caller.actor_id)

    def take(self, arrival: Arrival) -> tuple[ExamRow, Outcome]:
        session = self._session
        own = {"actor_id": self._caller.actor_id, "key_sha256": keys.digest(arrival.key)}
        if arrival.key:
            session.lock(f"request {own}")
            if seen := session.first(IdempotencyKey, **own):
                if seen.request_sha256 != arrival.request_sha256:
                    detail = "This Idempotency-Key was used for a different upload."
                    raise InvalidInput("idempotency_key_reused", detail)
                return exams.require(session, seen.exam_id), Outcome.UNCHANGED
        sent = arrival.as_row(self._caller.timezone)
        kind, number = arrival.inputs.kind, patients.lock_number(session, arrival.inputs.patient_id)
        if (exam := repeats.find(session, self._caller, kind, sent, number)) is None:
            exam, outcome = self._create(arrival, sent, number), Outcome.CREATED
        else:
            outcome = self._repeat(exam, sent, number) if number else Outcome.UNCHANGED
        if arrival.key:
            session.add(
                IdempotencyKey(**own, request_sha256=arrival.request_sha256, exam_id=exam.id)
            )
        return exam, outcome

    def _create(self, arrival: Arrival, sent: SentExam, number: PatientAlias | None) -> ExamRow:
        session, inputs, instance = self._session, arrival.inputs, arrival.instance
        number = number or patients.add(session, inputs.patient_id)
        if instance:
            repeats.refuse_known_instance(session, instance.uid)
            number.issuer = number.issuer or instance.issuer
        exam = ExamRow(
            eye=patients.eye_of(session, number.patient_id, inputs.eye),
            kind=inputs.kind,
            status=Status.QUEUED,
            result=None,
            acquired_at=sent.acquired_at.astimezone(UTC),
            acquired_on=sent.acquired_at.date(),
            content_sha256=sent.content_sha256,
            instance_uid=(instance.uid or None) if instance else None,
        )
        layers.set_inputs(exam, inputs)
        session.add(exam)
        session.flush()
        sent.number, sent.position = number, 0
        self._keep(exam, sent)
        jobs.add(session, JobKind.SCORE, self._queue, exam.id, exam.revision)
        if arrival.path:
            with arrival.path.open("rb") as file:
                files.store(session, self._submission, file)
        return exam

    def _repeat(self, exam: ExamRow, sent: SentExam, number: PatientAlias) -> Outcome:
        """Revises the exam if the repeat says something new. A failed one is tried again."""
        if exam.eye.patient_id != number.patient_id and not self._alone:
            raise _NeedsAnotherPatient
        earlier, before = layers.of(self._session, exam, SentExam), layers.state_of(exam)
        sent.number, sent.position = number, len(earlier)
        was, now = (layers.laid(each, number.patient_id) for each in (earlier, [*earlier, sent]))
        if now != was or not repeats.is_known(sent, earlier):
            self._keep(exam, sent)
            layers.rebuild(self._session, exam)
            if sent.amends and sent.inputs["values"].items() - exam.inputs["values"].items():
                raise Conflict("not_corrected", "A reviewer has corrected that value. Use PATCH.")
        changed = layers.record_change(self._session, self._caller, exam, "Sent again.", before)
        if not changed and exam.status != Status.FAILED:
            return Outcome.UNCHANGED
        layers.score_again(self._session, exam, self._queue)
        self._session.refresh(exam)
        return Outcome.REVISED

    def _keep(self, exam: ExamRow, sent: SentExam) -> None:
        sent.exam_id, sent.submission = exam.id, self._submission
        self._session.add(sent)
