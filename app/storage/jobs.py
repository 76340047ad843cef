"""Job rows: adding, claiming under a lease, and ending."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta
from functools import cache
from uuid import UUID, uuid4

from sqlalchemy import Executable, Select, bindparam, case, delete, func, insert, select, update
from sqlalchemy.dialects import postgresql, sqlite

from app.domain.exam import Status
from app.domain.job import LEASE_S, Claim, JobKind, Queue, Ticket
from app.storage.base import now
from app.storage.database import Session
from app.storage.tables import ExamRow, Job, PatientEye
from app.storage.tables.jobs import IS_HISTORY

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
_END = delete(Job).filter_by(id=bindparam("job_id"), attempt=bindparam("own")).returning(Job.queue)
_DUE = (
    select(Job.id, Job.kind)
    .where(Job.queue == bindparam("queue"), Job.due_at <= bindparam("by"))
    .order_by(Job.due_at)
    .limit(bindparam("limit"))
)
_QUICK = _DUE.where(
    select(func.count()).where(ExamRow.eye_id == Job.subject_id).scalar_subquery() <= 40
)


def add(
    session: Session,
    kind: JobKind,
    queue: Queue,
    subject_id: UUID,
    revision: int = 0,
    due_at: datetime | None = None,
) -> None:
    """Adds a job, and a ticket that wakes a runner once it is committed."""
    job = Job(kind=kind, queue=queue, subject_id=subject_id, revision=revision, due_at=due_at)
    session.add(job)
    session.flush()
    if due_at is None:
        session.tickets.append(Ticket(job.id, kind, queue))


def add_scoring(session: Session, queue: Queue, exam_ids: Sequence[UUID]) -> None:
    """Queues new exams to be scored."""
    shared = {"kind": JobKind.SCORE, "queue": queue, "revision": 1}
    job_ids = {uuid4(): exam_id for exam_id in exam_ids}
    session.insert_all(Job, [shared | {"id": j, "subject_id": e} for j, e in job_ids.items()])
    session.tickets += [Ticket(job_id, JobKind.SCORE, queue) for job_id in job_ids]


def add_for_exams(session: Session, kind: JobKind, queue: Queue, exams: Select[ExamRow]) -> int:
    """Queues a job for each exam that has none waiting; returns how many. It wakes no runner."""
    waiting = select(Job.subject_id).filter_by(kind=kind, attempt=0)
    query = exams.with_only_columns(ExamRow.id, ExamRow.revision).where(ExamRow.id.not_in(waiting))
    shared = {"clinic_id": session.clinic_id, "kind": kind, "queue": queue}
    rows = [shared | {"subject_id": i, "revision": r} for i, r in session.execute(query)]
    if rows:
        session.execute(insert(Job), rows)
    return len(rows)


def mark_changed(
    session: Session, eyes: Collection[PatientEye], queue: Queue, others: Iterable[UUID] = ()
) -> None:
    """Marks the locked `eyes`' histories as outdated, and queues them with those of `others`."""
    for eye in eyes:
        eye.revision += 1
    refresh_histories(session, [*(eye.id for eye in eyes), *others], queue)


def refresh_histories(session: Session, eye_ids: Iterable[UUID], queue: Queue) -> None:
    """Queues the eyes' history jobs. An eye has at most one, rerun if the eye changes meanwhile.

    The rows are locked in order of id. Call this once in a transaction, before any event.
    """
    shared = {"clinic_id": session.clinic_id, "kind": JobKind.HISTORY, "queue": queue}
    if rows := [shared | {"id": uuid4(), "subject_id": each} for each in sorted(set(eye_ids))]:
        kept = session.connection().execute(_one_history_job(session.dialect), rows).scalars()
        new = set(kept) & {row["id"] for row in rows}
        session.tickets += [Ticket(job_id, JobKind.HISTORY, queue) for job_id in new]


@cache
def _one_history_job(dialect: str) -> Executable:
    """An upsert that adds a history job, or moves the existing one to the more urgent queue."""
    new = (postgresql.insert if dialect == "postgresql" else sqlite.insert)(Job)
    queue = case((new.excluded.queue == Queue.HISTORY, new.excluded.queue), else_=Job.queue)
    return new.on_conflict_do_update(
        index_elements=[Job.subject_id], index_where=IS_HISTORY, set_={"queue": queue}
    ).returning(Job.id)


def exists(session: Session, subject_id: UUID) -> bool:
    return session.scalar(select(Job.id).filter_by(subject_id=subject_id).limit(1)) is not None


def count(session: Session, queue: Queue) -> int:
    return session.scalars(select(func.count(Job.id)).where(Job.queue == queue)).one()


def due(
    session: Session, queues: Sequence[Queue], limit: int, overdue_s: float = 0, quick: bool = False
) -> list[Ticket]:
    """Each queue's longest-waiting jobs, of all clinics. `quick` leaves out long histories."""
    wanted = {"by": now() - timedelta(seconds=overdue_s), "limit": limit}
    return [
        Ticket(job_id, JobKind(kind), queue)
        for queue in queues
        for job_id, kind in session.connection().execute(
            _QUICK if quick else _DUE, wanted | {"queue": queue}
        )
    ]


def claim(session: Session, job_id: UUID) -> Claim | None:
    """Leases a job. None if it has ended, is not due, or is leased to another runner."""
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


def note_progress(session: Session, held: Claim) -> bool:
    """Forgives a long job its earlier attempts. False if the job is no longer the caller's."""
    own = update(Job).filter_by(id=held.job_id, attempt=held.attempt).returning(Job.id)
    return session.scalar(own.values(excused=held.attempt)) is not None


def end(session: Session, held: Claim) -> Queue | None:
    """Deletes the job and returns its queue. None if a later attempt has it: then write nothing."""
    queue = session.connection().scalar(_END, {"job_id": held.job_id, "own": held.attempt})
    return Queue(queue) if queue else None


def postpone(session: Session, held: Claim, delay_s: float) -> bool:
    """Makes the job due in `delay_s` seconds. False if the job is no longer the caller's."""
    moved = update(Job).filter_by(id=held.job_id, attempt=held.attempt).returning(Job.id)
    return session.scalar(moved.values(due_at=now() + timedelta(seconds=delay_s))) is not None


def renew(session: Session, held: Claim) -> bool:
    return postpone(session, held, LEASE_S)
