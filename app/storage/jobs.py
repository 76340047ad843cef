"""Job rows: adding, claiming under a lease, and ending."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from uuid import UUID

from sqlalchemy import Select, bindparam, delete, func, insert, select, update
from sqlalchemy.orm import Session

from app.domain.exam import Status
from app.domain.job import LEASE_S, Claim, JobKind, Queue, Ticket
from app.storage.base import now
from app.storage.tables import ExamRow, Job

# Built once, since every job passes through them.
_CLAIM = (
    update(Job)
    .where(Job.id == bindparam("job_id"), Job.due_at <= bindparam("now"))
    .values(attempt=Job.attempt + 1, due_at=bindparam("until"))
    .returning(*Job.__table__.columns)
)
_START = (
    update(ExamRow)
    .filter_by(id=bindparam("exam_id"), revision=bindparam("of"), status=Status.QUEUED)
    .values(status=Status.RUNNING)
)
_END = delete(Job).filter_by(id=bindparam("job_id"), attempt=bindparam("own"))
_DUE = (
    select(Job.id, Job.kind)
    .where(Job.queue == bindparam("queue"), Job.due_at <= bindparam("by"))
    .order_by(Job.due_at)
    .limit(bindparam("limit"))
)


def add(
    session: Session,
    kind: JobKind,
    queue: Queue,
    subject_id: UUID,
    revision: int = 0,
    due_at: datetime | None = None,
) -> None:
    """The job is listed in `added`, so that a runner can be woken once it is committed."""
    job = Job(kind=kind, queue=queue, subject_id=subject_id, revision=revision, due_at=due_at)
    session.add(job)
    session.flush()
    if due_at is None:
        added(session).append(Ticket(job.id, kind, queue))


def add_for_exams(session: Session, kind: JobKind, queue: Queue, exams: Select[ExamRow]) -> int:
    """Nobody is woken: runners poll, and sweep."""
    waiting = select(Job.subject_id).filter_by(kind=kind, attempt=0)
    query = exams.with_only_columns(ExamRow.id, ExamRow.revision).where(ExamRow.id.not_in(waiting))
    return add_many(session, kind, queue, session.execute(query).all())


def add_many(
    session: Session, kind: JobKind, queue: Queue, subjects: Sequence[Sequence[object]]
) -> int:
    """Each subject is an id and a revision."""
    shared = {"clinic_id": session.info["clinic"], "kind": kind, "queue": queue}
    for start in range(0, len(subjects), 1000):
        batch = subjects[start : start + 1000]
        session.execute(insert(Job), [shared | {"subject_id": i, "revision": r} for i, r in batch])
    return len(subjects)


def added(session: Session) -> list[Ticket]:
    tickets: list[Ticket] = session.info.setdefault("tickets", [])
    return tickets


def exists(session: Session, subject_id: UUID, *, unclaimed_in: Queue | None = None) -> bool:
    query = select(Job.id).filter_by(subject_id=subject_id).limit(1)
    if unclaimed_in:
        query = query.filter_by(queue=unclaimed_in, attempt=0)
    return session.scalar(query) is not None


def count(session: Session, queue: Queue) -> int:
    return session.scalars(select(func.count(Job.id)).where(Job.queue == queue)).one()


def due(
    session: Session, queues: Sequence[Queue], limit: int, overdue_s: float = 0
) -> list[Ticket]:
    """The longest-waiting jobs of each queue in turn, of every clinic."""
    wanted = {"by": now() - timedelta(seconds=overdue_s), "limit": limit}
    return [
        Ticket(job_id, JobKind(kind), queue)
        for queue in queues
        for job_id, kind in session.connection().execute(_DUE, wanted | {"queue": queue})
    ]


def claim(session: Session, job_id: UUID) -> Claim | None:
    """None if the job has ended, is not due, or is leased to another runner."""
    lease = {"job_id": job_id, "now": now(), "until": now() + timedelta(seconds=LEASE_S)}
    if (job := session.connection().execute(_CLAIM, lease).one_or_none()) is None:
        return None
    if job.kind == JobKind.SCORE:
        session.connection().execute(_START, {"exam_id": job.subject_id, "of": job.revision})
    return Claim(
        job_id, JobKind(job.kind), job.attempt, job.clinic_id, job.subject_id, job.revision,
        Queue(job.queue), job.request_id, job.attempt - job.excused,
    )  # fmt: skip


def excuse(session: Session, held: Claim) -> None:
    own = update(Job).filter_by(id=held.job_id, attempt=held.attempt)
    session.execute(own.values(excused=Job.excused + 1))


def end(session: Session, held: Claim) -> bool:
    """False if a later attempt has taken over; the caller must then write nothing."""
    ended = session.connection().execute(_END, {"job_id": held.job_id, "own": held.attempt})
    return ended.rowcount == 1


def postpone(session: Session, held: Claim, delay_s: float) -> bool:
    """False if the job is no longer the caller's."""
    moved = update(Job).filter_by(id=held.job_id, attempt=held.attempt).returning(Job.id)
    return session.scalar(moved.values(due_at=now() + timedelta(seconds=delay_s))) is not None


def renew(session: Session, held: Claim) -> bool:
    return postpone(session, held, LEASE_S)
