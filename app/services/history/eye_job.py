"""The background job that scores an eye's new exams, recomputes its history and triages it.

It reads once, computes with no transaction open, and commits once. If the eye or the clinic's
models have changed in the meantime, it discards its work and runs again.
"""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from sqlalchemy import inspect, update
from sqlalchemy.orm.attributes import set_committed_value

from app.domain.errors import NotFound
from app.domain.events import EventType
from app.domain.exam import Kind, Status
from app.domain.job import MAX_ATTEMPTS, Claim, Queue
from app.services.exams import results, twins
from app.services.exams.scoring import Scorer
from app.services.history import histories, refresh, worklist
from app.services.history.triaging import PatientTriage
from app.services.models import catalog
from app.services.notify import events
from app.services.runtime.context import Context
from app.storage import exams, jobs, look_alikes, patients
from app.storage.base import now
from app.storage.database import Session
from app.storage.tables import Clinic, ExamRow, PatientEye

log = logging.getLogger(__name__)

_BATCH_S, _TIMES_THE_READING = 0.2, 4
"""How long a job scores one eye's exams before it lets other jobs run.

That is 0.2 seconds, or four times as long as the eye took to load if that is more.
"""

_FAILURE = (
    f"The exam could not be analysed in {MAX_ATTEMPTS} attempts. Each time, the analysis crashed, "
    "ran out of time, or met an internal error. The server's log has the details."
)


@dataclass(frozen=True, eq=False)
class _EyeAsRead:
    """An eye and its exams in memory, with the eye's and models' revision numbers when loaded."""

    eye: PatientEye
    scorer: Scorer
    revisions: tuple[int, int]


def run(context: Context, claim: Claim) -> None:
    started = time.monotonic()
    if (work := _read(context, claim)) is None:
        with context.write(claim.clinic_id) as session:
            jobs.end(session, claim)
        return
    scorer, waiting = work.scorer, work.scorer.waiting()
    until = time.monotonic() + max(_BATCH_S, _TIMES_THE_READING * (time.monotonic() - started))
    attempts = [exam.attempts for exam in waiting]
    one_at_a_time = bool(waiting) and (claim.tries > 1 or any(attempts))
    try:
        if one_at_a_time and not _score_one(context, claim, scorer, waiting):
            return
        for exam in () if one_at_a_time else scorer.in_turn():
            scorer.score(exam)
            if time.monotonic() > until or (exam.backfill and claim.queue != Queue.BACKFILL):
                break
    except NotFound:
        # An erasure has taken a file, or saved it anew. The next run sees which.
        with context.write(claim.clinic_id) as session:
            if jobs.end(session, claim):
                jobs.queue_eyes(session, [claim.subject_id], claim.queue)
        return
    left = scorer.waiting() if waiting else []
    # An exam that is being scored again would drop out for a moment, and take an alert with it.
    is_rescoring = any(exam.revision > 1 and not exam.result for exam in left)
    can_wait = is_rescoring or (left and claim.queue == Queue.BACKFILL)
    # The history may be what failed, so it spoils only the first of an exam's attempts alone.
    can_wait = can_wait or (one_at_a_time and min(attempts) > 1)
    history = None if can_wait else refresh.compute(scorer.rows, scorer.models, scorer.inputs)
    with context.write(claim.clinic_id) as session:
        _commit(session, claim, work, history, left)


def _read(context: Context, claim: Claim) -> _EyeAsRead | None:
    """Reads an eye, its exams and the clinic's models. None if the eye was erased or merged."""
    with context.db.read(claim.clinic_id) as session:
        rows, revision = exams.of_eye_for_scoring(session, claim.subject_id)
        if (eye := rows[0].eye if rows else session.get(PatientEye, claim.subject_id)) is None:
            return None
        if revision is None:
            # It had no exams a moment ago. One that has come since has asked for another run.
            revision = session.get_one(Clinic, claim.clinic_id).catalog_revision
        scorer = Scorer(context.db, rows, catalog.as_of(session, revision))
        return _EyeAsRead(eye, scorer, (eye.revision, revision))


def _score_one(context: Context, claim: Claim, scorer: Scorer, waiting: Sequence[ExamRow]) -> bool:
    """Scores a single exam after a job has crashed, so that a bad exam cannot fail other exams.

    The attempt is counted in the database first, in case scoring crashes again. Returns False if
    another worker has taken over the job.
    """
    exam = min(waiting, key=lambda each: (each.attempts, each.kind == Kind.TOPOGRAPHY))
    counts = {each: max(each.attempts, 1) for each in waiting if not each.attempts or each is exam}
    counts[exam] += 1
    with context.write(claim.clinic_id) as session:
        patients.lock(session, exam.eye.patient_id)
        if not jobs.note_progress(session, claim):
            return False
        for each, count in counts.items():
            own = update(ExamRow).filter_by(id=each.id, revision=each.revision)
            session.execute(own.values(attempts=count))
            set_committed_value(each, "attempts", count)
    if exam.attempts <= MAX_ATTEMPTS:
        scorer.score(exam)
    else:
        _fail(exam)
    return True


def _fail(exam: ExamRow) -> None:
    """Gives up scoring an exam. It is marked as failed, unless it has an earlier result to keep."""
    log.error("Exam %s was not scored. %s", exam.id, _FAILURE)
    exam.to_rescore, exam.attempts = False, MAX_ATTEMPTS + 1
    if not exam.result:
        exam.status, exam.failure = Status.FAILED, _FAILURE


def _commit(
    session: Session,
    claim: Claim,
    work: _EyeAsRead,
    history: refresh.Computed | None,
    left: Sequence[ExamRow],
) -> None:
    eye, rows, replaced = work.eye, work.scorer.rows, work.scorer.replaced
    failed = [row for row in rows if Status.FAILED in inspect(row).attrs.status.history.added]
    patients.lock(session, eye.patient_id)
    twins.lock(session, (row.result.fingerprint for row in rows if row.result))
    if not jobs.end(session, claim):
        return
    session.add(eye)
    triage = PatientTriage(session, eye.patient_id)
    if not (triage.clinic and eye.id in triage.eyes):
        return
    if (eye.revision, triage.clinic.catalog_revision) != work.revisions:
        jobs.queue_eyes(session, [eye.id], claim.queue)
        return
    session.add_all(rows)
    others = results.store(session, rows, replaced)
    for exam in failed:
        events.about_exam(session, EventType.EXAM_FAILED, exam)
    eye.revision += bool(replaced or failed)
    if history:
        others |= _note_look_alikes(session, eye)
        refresh.store(session, triage, eye, rows, history)
    jobs.queue_eyes(session, others - {eye.id}, Queue.HISTORY)
    if left or not history:
        is_fresh = any(not (exam.backfill or exam.result) for exam in left) or not history
        jobs.queue_eyes(
            session, [eye.id] * max(len(left), 1), claim.queue if is_fresh else Queue.BACKFILL
        )


def _note_look_alikes(session: Session, eye: PatientEye) -> set[UUID]:
    """Flags an eye whose patient may be registered twice, under similar record numbers.

    If the flag changes, returns the eyes of the possible duplicate patients, to be checked again.
    """
    alike = look_alikes.near(session, eye.patient_id)
    if (is_twice := any(each.may_be_one for each in alike) or None) == eye.on_record_twice:
        return set()
    eye.on_record_twice = is_twice
    return look_alikes.eyes_of(session, alike)


def give_up(context: Context, claim: Claim, reason: str) -> None:
    """Gives up analysing an eye after repeated failures, and schedules a retry for the next day.

    Meanwhile, triage uses the last stored analysis, so urgent findings still reach the worklist.
    """
    log.error("The history of eye %s was not refreshed. %s", claim.subject_id, reason)
    with context.write(claim.clinic_id) as session:
        eye = patients.lock_eye(session, claim.subject_id)
        if not (jobs.end(session, claim) and eye):
            return
        rows = exams.of_eye(session, eye.id)
        for exam in (row for row in rows if not Status(row.status).ended):
            if exam.attempts:
                _fail(exam)
                events.about_exam(session, EventType.EXAM_FAILED, exam)
            else:
                # It may have come after the attempts that failed.
                exam.attempts = 1
                jobs.queue_eyes(session, [eye.id], claim.queue)
        try:
            with session.begin_nested():
                _triage_by_the_last_history(session, eye, rows)
        except Exception:
            log.exception("Eye %s could not be triaged from its last stored history", eye.id)


def _triage_by_the_last_history(session: Session, eye: PatientEye, rows: Sequence[ExamRow]) -> None:
    history, triage = histories.view(session, eye, rows), PatientTriage(session, eye.patient_id)
    record = histories.record_now(session, rows, history)
    norms = catalog.serving(session).field_norms()
    worklist.update(session, triage, eye, rows, record, history.series, norms.model)
    if entry := triage.entries.get(eye.id):
        entry.changes_on = now().date() + timedelta(1)
