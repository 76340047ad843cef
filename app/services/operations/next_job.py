"""Chooses the next background job: the most urgent queue first, with clinics taking turns.

A worker normally claims a job by marking its row. That prevents duplicate work, and counts the
attempt even if the worker dies. For speed, a newly queued job is run without a claim. If two
workers then run it, only one can store results.
"""

import time
from collections.abc import Sequence
from uuid import UUID

from app.domain.job import Claim, Queue
from app.storage import jobs
from app.storage.base import now
from app.storage.database import EVERY_CLINIC, Database
from app.storage.jobs import Due

FRESH_S = 0.25
"""The age in seconds up to which a job is run at once, without a claim in the database.

Skipping the claim saves time, and no other worker will have picked up so new a job.
"""

_FRESH_QUEUES = Queue.SCORING, Queue.HISTORY

_last_served_at: dict[UUID, float] = {}
"""When this process last took a job from each clinic, so that clinics can take turns."""


def due(db: Database, queues: Sequence[Queue], quick: bool = False) -> list[Due]:
    """Lists each clinic's next few background jobs, in the order in which to run them."""
    with db.read(EVERY_CLINIC) as session:
        found = jobs.due(session, queues, quick)

    def place(job: Due) -> tuple[object, ...]:
        own = job.unclaimed
        return queues.index(own.queue), _last_served_at.get(own.clinic_id, 0), job.due_at

    return sorted(found, key=place)


def take(db: Database, job: Due) -> Claim | None:
    """Claims a background job for this worker. Returns None if another worker was quicker."""
    _last_served_at[job.unclaimed.clinic_id] = time.monotonic()
    return job.unclaimed if _is_young(job, FRESH_S) else claim(db, job.unclaimed.job_id)


def take_announced(db: Database, job_id: UUID, queue: Queue) -> Claim | None:
    """Picks a job for a worker that a Celery message has woken.

    If the message is fresh, the worker runs the job that it names. Otherwise the worker takes the
    oldest waiting job, leaving fresh jobs to the workers woken for them.
    """
    with db.read(EVERY_CLINIC) as session:
        own = jobs.one_due(session, job_id)
    if own and _is_young(own, FRESH_S):
        return take(db, own)
    waiting = [job for job in due(db, [queue]) if not _is_young(job, 2 * FRESH_S)]
    return next(filter(None, (take(db, job) for job in (*waiting, own) if job)), None)


def claim(db: Database, job_id: UUID) -> Claim | None:
    with db.write_lightly() as session:
        return jobs.claim(session, job_id)


def _is_young(job: Due, seconds: float) -> bool:
    """True for a scoring or progression job that was queued moments ago and has not been tried."""
    is_untried = job.unclaimed.queue in _FRESH_QUEUES and not job.unclaimed.attempt
    return is_untried and (now() - job.created_at).total_seconds() < seconds
