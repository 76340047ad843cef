"""Stores each incoming exam as a new exam, a duplicate of a stored one, or a revision of one."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TypeVar
from uuid import UUID, uuid4

from app.analysis import kinds
from app.analysis.measurements.measurement import Measurement
from app.domain.access import Caller
from app.domain.errors import Conflict, InvalidInput
from app.domain.exam import Exam, Status
from app.domain.inputs.devices import Instance
from app.domain.inputs.filing import Remarks, acquisition_time, trimmed
from app.domain.inputs.imports import Outcome
from app.domain.inputs.layers import OF_THE_PATIENT, without_derived_age
from app.domain.job import Queue
from app.services.access import audit, keys
from app.services.exams import identity, layers, lookup
from app.services.intake import repeats
from app.services.runtime.context import Context
from app.storage import exams, files, jobs, patients
from app.storage.base import Json
from app.storage.database import Session
from app.storage.new_exams import NewExams
from app.storage.register import Register
from app.storage.tables import ExamRow, IdempotencyKey, PatientAlias, SentExam, Submission

_Answer = TypeVar("_Answer")
_REMARKS = set(Remarks.model_fields)


@dataclass(frozen=True)
class Arrival:
    """One incoming exam, checked and ready to be stored."""

    inputs: kinds.Inputs
    path: Path | None = None
    sha256: str = ""  # A hash of the file. For DICOM, of its numeric data only.
    instance: Instance | None = None
    amends: bool = False  # The values replace those of a stored exam taken at the same time.
    key: str = ""  # The request's Idempotency-Key header.
    # A person typed the exam in, so it is compared only with stored exams as they are now, after
    # corrections.
    is_typed: bool = False

    @cached_property
    def stored(self) -> Json:
        return self.inputs.stored()

    @cached_property
    def content_sha256(self) -> str:
        return self.inputs.content_sha256 if isinstance(self.inputs, Measurement) else self.sha256

    @cached_property
    def request_sha256(self) -> str:
        sent = self.inputs.model_dump(mode="json", exclude_unset=True, exclude={"backfill"})
        sent["patient_id"] = trimmed(sent["patient_id"])
        return keys.digest((self.sha256 or self.content_sha256) + json.dumps(sent, sort_keys=True))

    def as_row(self, timezone: str) -> SentExam:
        """Builds the database row that records this upload. Fields sent as null are stored too."""
        inputs = self.inputs
        # A null clears a stored value, while an omitted field keeps it.
        cleared = {
            n: None for n in inputs.model_fields_set - _REMARKS if getattr(inputs, n) is None
        }
        stated = inputs.model_dump(mode="json", include=_REMARKS, exclude_none=True)
        return SentExam(
            request_sha256=self.request_sha256,
            side=inputs.eye,
            acquired_at=acquisition_time(inputs.acquired_at, timezone),
            time_as_sent=inputs.acquired_at.isoformat(),
            content_sha256=self.content_sha256,
            amends=self.amends,
            inputs=cleared | self.stored | without_derived_age(stated),
        )


@dataclass(frozen=True)
class Receipt:
    exam: Exam
    outcome: Outcome


@dataclass(frozen=True)
class Taken:
    """The exam that an upload was stored as. `is_new` means created in this transaction."""

    exam_id: UUID
    patient_id: UUID
    acquired_at: datetime
    outcome: Outcome
    is_new: bool = False

    @classmethod
    def of(cls, exam: ExamRow, outcome: Outcome, is_new: bool = False) -> "Taken":
        return cls(exam.id, exam.eye.patient_id, exam.acquired_at, outcome, is_new)


class _NeedsClinicLock(Exception):
    """Raised when a resent exam turns out to have moved to another patient.

    The upload then restarts with the whole clinic locked.
    """


def submit(context: Context, caller: Caller, arrivals: Sequence[Arrival]) -> list[Receipt]:
    """Stores exams with their files and scoring jobs, in one all-or-nothing transaction."""
    queue = Queue.BACKFILL if arrivals[0].inputs.backfill else Queue.SCORING

    def receipts(session: Session, taken: Sequence[Taken]) -> list[Receipt]:
        rows = ((exams.require(session, each.exam_id), each.outcome) for each in taken)
        return [Receipt(lookup.view(session, caller, row), outcome) for row, outcome in rows]

    with context.db.read(caller.clinic_id) as session:
        context.throttle.count_exams(session, queue, len(arrivals))
    return store(context, caller, arrivals, queue, receipts)


def store(
    context: Context,
    caller: Caller,
    arrivals: Sequence[Arrival],
    queue: Queue,
    answer: Callable[[Session, Sequence[Taken]], _Answer],
    *,
    dry_run: bool = False,
    alone: bool = False,
) -> _Answer:
    def attempt(alone: bool) -> _Answer:
        # Made first, so that other writers do not wait for it.
        rows = [arrival.as_row(caller.timezone) for arrival in arrivals]
        with context.write(caller.clinic_id, alone=alone) as session:
            taken = _Intake(session, caller, queue, alone).take(arrivals, rows) if rows else []
            answered = answer(session, taken)
            if dry_run:
                session.tickets.clear()
                session.at_the_end.clear()
                session.rollback()
            return answered

    if not alone and len({arrival.inputs.patient_id for arrival in arrivals}) <= 1:
        with suppress(_NeedsClinicLock):
            return attempt(alone=False)
    return attempt(alone=True)


class _Intake:
    """Stores the exams of one request, skipping exact duplicates.

    Possible duplicates are loaded for all the exams at once, and new exams are saved together.
    """

    def __init__(self, session: Session, caller: Caller, queue: Queue, alone: bool) -> None:
        self._session, self._caller, self._queue, self._alone = session, caller, queue, alone
        self._made: set[UUID] = set()

    def take(self, arrivals: Sequence[Arrival], rows: Sequence[SentExam]) -> list[Taken]:
        session, first = self._session, arrivals[0]
        key = {"actor_id": self._caller.actor_id, "key_sha256": keys.digest(first.key)}
        if first.key and (
            seen := self._find_by_idempotency_key(key, rows[0], first.inputs.patient_id)
        ):
            taken = {0: Taken.of(seen, Outcome.UNCHANGED)}
        else:
            if not self._alone:
                patients.lock_number(session, first.inputs.patient_id)
            taken, waiting = {}, dict(enumerate(zip(arrivals, rows, strict=True)))
            while waiting:
                taken |= self._store_round(waiting)
                waiting = {i: each for i, each in waiting.items() if i not in taken}
            if first.key:
                own = {"request_sha256": first.request_sha256, "exam_id": taken[0].exam_id}
                session.add(IdempotencyKey(**key, **own))
        audit.record(session, self._caller, "exam.sent", [t.patient_id for t in taken.values()])
        return [taken[i] for i in sorted(taken)]

    def _find_by_idempotency_key(
        self, key: Mapping[str, object], sent: SentExam, number: str
    ) -> ExamRow | None:
        """Finds the exam that was sent earlier with the same Idempotency-Key, if any."""
        session = self._session
        session.lock(f"request {key}")
        if (seen := session.first(IdempotencyKey, **key)) is None:
            return None
        exam = exams.require(session, seen.exam_id)
        # A request's hash can change with the version, so it is also compared with what was stored.
        if seen.request_sha256 == sent.request_sha256 or repeats.has_same_inputs(
            sent, patients.find_number(session, number), layers.of(session, exam, SentExam)
        ):
            return exam
        detail = "This Idempotency-Key was used for a different upload. Use a new key."
        raise InvalidInput("idempotency_key_reused", detail)

    def _store_round(self, waiting: Mapping[int, tuple[Arrival, SentExam]]) -> dict[int, Taken]:
        """Stores a batch of exams.

        If two may be the same exam, the second waits for the next call.
        """
        people = Register(self._session, {a.inputs.patient_id for a, _ in waiting.values()})
        known = ((sent, people.find(a.inputs.patient_id)) for a, sent in waiting.values())
        earlier = repeats.Earlier(
            self._session, [(s, n.patient_id if n else None) for s, n in known]
        )
        new, taken = NewExams(self._session, people), {}
        for i, (arrival, sent) in waiting.items():
            number = people.find(arrival.inputs.patient_id)
            if number and new.may_hold(sent, number):
                continue
            if exam := self._find_original(earlier, arrival, sent, number):
                layered = earlier.sent[exam.id]
                restores = exam.excluded and bool(exam.withdrawn or arrival.is_typed)
                outcome = Outcome.UNCHANGED
                if number:
                    outcome = self._apply_repeat(exam, layered, sent, number, restores)
                taken[i] = Taken.of(exam, outcome, exam.id in self._made)
            else:
                taken[i] = self._create(
                    new, arrival, sent, number or people.add(arrival.inputs.patient_id)
                )
        new.save(self._queue)
        made = ((t.patient_id, waiting[i][0].inputs) for i, t in taken.items() if t.is_new)
        identity.follow(self._session, made, self._queue)
        return taken

    def _find_original(
        self,
        earlier: repeats.Earlier,
        arrival: Arrival,
        sent: SentExam,
        number: PatientAlias | None,
    ) -> ExamRow | None:
        session, instance, kind = self._session, arrival.instance, arrival.inputs.kind
        patient_id = number.patient_id if number else None
        if arrival.is_typed:
            return repeats.find_current(earlier, sent, patient_id)
        exam = repeats.find(session, self._caller, earlier, kind, sent, patient_id)
        if instance and instance.uid and not exam:
            exam = repeats.find_by_dicom_uid(session, instance.uid, sent, number, arrival.path)
            earlier.sent |= {exam.id: layers.of(session, exam, SentExam)} if exam else {}
        if instance and exam:
            repeats.drop_descriptive_fields(sent, instance, earlier.sent[exam.id][0])
        return exam

    def _create(
        self, new: NewExams, arrival: Arrival, sent: SentExam, number: PatientAlias
    ) -> Taken:
        inputs, instance = arrival.inputs, arrival.instance
        if instance:
            number.issuer = number.issuer or instance.issuer
        columns = {name: getattr(inputs, name) for name in _REMARKS}
        columns |= {"kind": inputs.kind, "inputs": arrival.stored}
        columns["instance_uid"] = (instance.uid or None) if instance else None
        # A file is erased with its exam, so each has a submission of its own.
        own = self._new_submission(arrival.path) if arrival.path else self._submission_id
        self._made.add(exam_id := new.add(columns, sent, number, own))
        at = sent.acquired_at.astimezone(UTC)
        return Taken(exam_id, number.patient_id, at, Outcome.CREATED, is_new=True)

    def _apply_repeat(
        self,
        exam: ExamRow,
        earlier: list[SentExam],
        sent: SentExam,
        number: PatientAlias,
        restores: bool,
    ) -> Outcome:
        """Handles an exam that is sent again: applies new values, and retries failed scoring.

        With `restores`, an excluded exam is brought back, and reported as newly created.
        """
        if exam.eye.patient_id != number.patient_id and not self._alone:
            raise _NeedsClinicLock
        sent.number, sent.position, changed = number, len(earlier), list[str]()
        was, now = (
            layers.merged_inputs(each, number.patient_id) for each in (earlier, [*earlier, sent])
        )
        if restores or now != was or not repeats.is_known(sent, earlier):
            before = layers.state_of(exam)
            if restores:
                exam.excluded, exam.withdrawn = False, None
                # What only the discarded copy said may be why it was discarded.
                sent.inputs = dict.fromkeys(was) | sent.inputs
            sent.exam_id, sent.submission_id = exam.id, self._submission_id
            self._session.add(sent)
            earlier.append(sent)
            layers.rebuild(self._session, exam)
            if sent.amends and sent.inputs["values"].items() - exam.inputs["values"].items():
                detail = "An upload cannot override a reviewer's correction. Use PATCH instead."
                raise Conflict("not_corrected", detail)
            reason = "The exam was sent again."
            changed = layers.record_change(self._session, self._caller, exam, reason, before)
        if set(changed) <= {"patient_name", "sex"} and exam.status != Status.FAILED:
            if changed:
                identity.refresh(self._session, [exam.eye.patient])
                jobs.mark_changed(self._session, [exam.eye], Queue.HISTORY)
            return Outcome.UNCHANGED
        layers.score_again(self._session, [exam], self._queue)
        if restores or set(changed) & set(OF_THE_PATIENT):
            identity.refresh(self._session, [exam.eye.patient], self._queue)
        return Outcome.CREATED if restores else Outcome.REVISED

    @cached_property
    def _submission_id(self) -> UUID:
        return self._new_submission(None)

    def _new_submission(self, path: Path | None) -> UUID:
        row = {"actor_id": self._caller.actor_id, "file_bytes": path and path.stat().st_size}
        self._session.insert_all(Submission, [row | {"id": (own := uuid4())}])
        if path:
            files.store(self._session, own, path)
        return own
