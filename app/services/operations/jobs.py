"""Runs one background job, with retries, for both Celery and the server's built-in runner."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from sqlalchemy import select

from app.domain.errors import Unavailable
from app.domain.job import LEASE_S, MAX_ATTEMPTS, Claim, JobKind, request_id
from app.services.history import eye_job
from app.services.intake import import_jobs
from app.services.models import bundles, management, runs
from app.services.notify import deliveries
from app.services.operations import next_job
from app.services.runtime import processes
from app.services.runtime.context import Context
from app.storage import jobs
from app.storage.database import EVERY_CLINIC, Database
from app.storage.tables import Clinic

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Handler:
    """The functions that run one kind of job, and that record its failure after the last retry."""

    run: Callable[[Context, Claim], None]
    give_up: Callable[[Context, Claim, str], None]


def _train(context: Context, held: Claim) -> None:
    # Only the process that trains pays for the learning libraries.
    from app.services.models import training_job

    training_job.run(context, held)


_HANDLERS = {
    JobKind.TRAIN: _Handler(_train, runs.give_up),
    JobKind.IMPORT: _Handler(import_jobs.run, import_jobs.finish),
    JobKind.EYE: _Handler(eye_job.run, eye_job.give_up),
    JobKind.DELIVER: _Handler(deliveries.run, deliveries.give_up),
}


def renew(db: Database, held: Claim) -> bool:
    """Extends a worker's lease on a job. False if it was cancelled or another worker has it."""
    with db.write_lightly() as session:
        return jobs.renew(session, held)


def execute(context: Context, held: Claim) -> None:
    """Runs a job. Raises if the database is down, in which case the job is retried later."""
    caused_by, started = request_id.set(held.request_id), time.perf_counter()
    try:
        if held.tries > 1:
            log.warning("Job %s (%s) did not finish, and is being retried", held.job_id, held.kind)
        _attempt(context, held)
        facts = {"job_id": held.job_id, "subject_id": held.subject_id, "attempt": held.attempt}
        facts |= {"ms": round(1000 * (time.perf_counter() - started))}
        log.info("A %s job ran", held.kind, extra={"facts": facts})
    finally:
        request_id.reset(caused_by)


def _attempt(context: Context, held: Claim) -> None:
    if held.tries > MAX_ATTEMPTS:
        report_failure(context, held, "its worker stopped or ran out of time")
        return
    try:
        with _keeping_lease(context.db, held):
            _HANDLERS[held.kind].run(context, held)
    except Unavailable:
        # A full disk can take a claim and refuse the result, which is not the job's fault.
        with context.db.write(held.clinic_id) as session:
            jobs.excuse(session, held)
        raise
    except Exception:
        log.exception("Job %s failed on attempt %d", held.job_id, held.attempt)
        report_failure(context, held, "it met an internal error, which the server's log shows")


@contextmanager
def _keeping_lease(db: Database, held: Claim) -> Iterator[None]:
    """Renews a job's lease from a thread while the job runs, so that no other worker takes it."""
    ended = threading.Event()

    def keep() -> None:
        pause_s = LEASE_S / 4 if held.attempt else next_job.FRESH_S
        while not ended.wait(pause_s):
            pause_s = LEASE_S / 4
            with suppress(Unavailable):
                renew(db, held)

    threading.Thread(target=keep, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def report_failure(context: Context, held: Claim, cause: str) -> None:
    """Schedules a failed job's retry, or marks it as failed for good after the last attempt."""
    if held.tries >= MAX_ATTEMPTS:
        reason = f"The job was tried {MAX_ATTEMPTS} times, and {cause}."
        _HANDLERS[held.kind].give_up(context, held, reason)
        return
    with context.db.write(held.clinic_id) as session:
        jobs.postpone(session, held, delay_s=2 ** (held.tries - 1) - 1)


def refresh_after_upgrade(context: Context) -> None:
    """Queues a new progression analysis for every eye that an older method analysed."""
    with context.db.read(EVERY_CLINIC) as session:
        clinics = session.scalars(select(Clinic.id)).all()
    for clinic_id in clinics:
        with context.write(clinic_id, alone=True) as session:
            management.refresh_outdated_histories(session)


def warm_up() -> None:
    """Lowers a worker process's priority, and loads the shipped models before its first job."""
    processes.lower_priority()
    for name in bundles.SHIPPED:
        bundles.shipped(name)
