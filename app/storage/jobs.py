"""The table of background jobs: adding a job, claiming it for a limited time, and ending it."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from typing import Any
from uuid import UUID, uuid4

from sqlalchemy import (
    Executable,
    Row,
    Select,
    bindparam,
    case,
    delete,
    func,
    select,
    true,
    union_all,
    update,
)
from sqlalchemy.dialects import postgresql, sqlite

from app.domain.job import LEASE_S, Claim, JobKind, Queue, Ticket
from app.storage.base import now
from app.storage.database import Session
from app.storage.tables import Clinic, ExamRow, Job, PatientEye
from app.storage.tables.jobs import IS_HISTORY

_JOBS_PER_CLINIC, _QUICK_EXAMS = 4, 40

# Built once, since every job passes through them.
_IS_DUE = Job.id == bindparam("job_id"), Job.due_at <= bindparam("now")
_ONE = select(Job.__table__).where(*_IS_DUE)
_CLAIM = (
    update(Job)
    .where(*_IS_DUE)
    .values(attempt=Job.attempt + 1, due_at=bindparam("until"))
    .returning(*Job.__table__.columns)
)
_END = (
    delete(Job)
    .filter_by(id=bindparam("job_id"), attempt=bindparam("own"))
    .returning(Job.queue, Job.revision)
)


@dataclass(frozen=True)
class Due:
    """A background job that is ready to run, with the times at which it was queued and fell due."""

    unclaimed: Claim
    created_at: datetime
    due_at: datetime


def add(
    session: Session, kind: JobKind, queue: Queue, subject_id: UUID, due_at: datetime | None = None
) -> UUID:
    """Queues a background job and returns its id. A worker is woken after the commit."""
    session.add(job := Job(kind=kind, queue=queue, subject_id=subject_id, due_at=due_at))
    session.flush()
    if due_at is None:
        session.tickets.append(Ticket(job.id, queue))
    return job.id


def mark_changed(
    session: Session, eyes: Collection[PatientEye], queue: Queue, others: Iterable[UUID] = ()
) -> None:
    """Marks these eyes' progression analyses as outdated, and queues a job for each eye.

    The caller must have locked their patients. `others` lists eyes that need a job only to recheck
    their flags.
    """
    for eye in eyes:
        eye.revision += 1
    queue_eyes(session, {*(eye.id for eye in eyes), *others}, queue)


def queue_eyes(session: Session, eye_ids: Iterable[UUID], queue: Queue) -> None:
    """Queues a job for each eye, to score the eye's new exams and analyse its progression.

    Repeat an eye's id once per new exam, so that waiting exams can be counted. An eye has at most
    one job. If that job is already running, it will run again. Rows are locked in eye id order.
    """
    shared = {"clinic_id": session.clinic_id, "kind": JobKind.EYE, "queue": queue}
    asked = sorted(Counter(eye_ids).items())
    if rows := [shared | {"id": uuid4(), "subject_id": i, "revision": n} for i, n in asked]:
        kept = session.connection().execute(_upsert_eye_job(session.dialect), rows)
        # A woken runner goes on until the queue is empty, so a few tickets are enough.
        session.tickets += [Ticket(job_id, queue) for job_id in kept.scalars().all()[:8]]


@cache
def _upsert_eye_job(dialect: str) -> Executable:
    """Builds an upsert of an eye's job. An existing job can move only to a more urgent queue."""
    new = (postgresql.insert if dialect == "postgresql" else sqlite.insert)(Job)
    is_as_urgent = (Job.queue == Queue.SCORING) | (new.excluded.queue == Queue.BACKFILL)
    changes = {
        "queue": case((is_as_urgent, Job.queue), else_=new.excluded.queue),
        "revision": Job.revision + new.excluded.revision,
    }
    return new.on_conflict_do_update(
        index_elements=[Job.subject_id], index_where=IS_HISTORY, set_=changes
    ).returning(Job.id)


def waiting(session: Session, queue: Queue) -> int:
    """Returns how many new exams and edits are waiting to be analysed in one queue."""
    return session.scalar(select(func.sum(Job.revision)).where(Job.queue == queue)) or 0


def due(session: Session, queues: Sequence[Queue], quick: bool = False) -> list[Due]:
    """Returns each clinic's oldest due jobs in each queue.

    With `quick`, slow jobs are left out: those that analyse an eye with many exams.
    """
    found = session.connection().execute(
        _oldest_due(tuple(queues), quick, session.dialect), {"now": now()}
    )
    return [Due(_claim_of(job), job.created_at, job.due_at) for job in found]


def one_due(session: Session, job_id: UUID) -> Due | None:
    job = session.connection().execute(_ONE, {"job_id": job_id, "now": now()}).first()
    return Due(_claim_of(job), job.created_at, job.due_at) if job else None


@cache
def _oldest_due(queues: tuple[Queue, ...], quick: bool, dialect: str) -> Executable:
    own = Job.__table__.alias()

    def of(queue: Queue) -> Select[*tuple[Any, ...]]:
        first = select(own).filter_by(clinic_id=Clinic.id, queue=queue).correlate(Clinic)
        first = first.where(own.c.due_at <= bindparam("now"))
        if quick:
            exams = select(func.count()).where(ExamRow.eye_id == own.c.subject_id)
            first = first.where(exams.correlate(own).scalar_subquery() <= _QUICK_EXAMS)
        first = first.order_by(own.c.due_at).limit(_JOBS_PER_CLINIC)
        # Each database has one form in which it reads only these rows, and SQLite has no LATERAL.
        if dialect == "postgresql":
            return select(each := first.lateral()).select_from(Clinic).join(each, true())
        is_among_them = Job.id.in_(first.with_only_columns(own.c.id))
        return select(Job.__table__).select_from(Clinic).join(Job, is_among_them)

    return union_all(*map(of, queues))


def claim(session: Session, job_id: UUID) -> Claim | None:
    """Reserves a job for this worker. Returns None if the job is finished, not due, or reserved."""
    lease = {"job_id": job_id, "now": now(), "until": now() + timedelta(seconds=LEASE_S)}
    job = session.connection().execute(_CLAIM, lease).one_or_none()
    return _claim_of(job) if job else None


def _claim_of(job: Row[*tuple[Any, ...]]) -> Claim:
    return Claim(
        job.id, JobKind(job.kind), job.attempt, job.clinic_id, job.subject_id, job.revision,
        Queue(job.queue), job.request_id, max(job.attempt - job.excused, 1),
    )  # fmt: skip


def excuse(session: Session, claimed: Claim) -> None:
    """Records that a database outage interrupted a job, so no failed attempt is counted."""
    own = update(Job).filter_by(id=claimed.job_id, attempt=claimed.attempt)
    session.execute(own.values(excused=Job.excused + min(claimed.attempt, 1)))
    suspects = update(ExamRow).where(ExamRow.eye_id == claimed.subject_id, ExamRow.attempts > 1)
    session.execute(suspects.values(attempts=1))


def note_progress(session: Session, claimed: Claim) -> bool:
    """Resets a job's count of failed attempts. False if another worker has taken the job over."""
    own = update(Job).filter_by(id=claimed.job_id, attempt=claimed.attempt).returning(Job.id)
    return session.scalar(own.values(excused=claimed.attempt)) is not None


def end(session: Session, claimed: Claim) -> bool:
    """Deletes a finished job, and queues the eye again if its exams changed while the job ran.

    Returns False if another worker has taken over the job. The caller must then store no results.
    """
    job = (
        session.connection()
        .execute(_END, {"job_id": claimed.job_id, "own": claimed.attempt})
        .first()
    )
    if job and job.revision > claimed.revision:
        queue_eyes(
            session, [claimed.subject_id] * (job.revision - claimed.revision), Queue(job.queue)
        )
    return job is not None


def postpone(session: Session, claimed: Claim, delay_s: float) -> bool:
    """Delays a job by `delay_s` seconds. Returns False if another worker now has the job."""
    moved = update(Job).filter_by(id=claimed.job_id, attempt=claimed.attempt).returning(Job.id)
    return session.scalar(moved.values(due_at=now() + timedelta(seconds=delay_s))) is not None


def renew(session: Session, claimed: Claim) -> bool:
    return postpone(session, claimed, LEASE_S)
