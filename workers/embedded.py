"""Runs background jobs in supervised child processes, without Celery or Redis."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from uuid import UUID

from app.domain.errors import Unavailable
from app.domain.job import DEADLINE_S, EYE_QUEUES, Claim, JobKind, Queue, Ticket
from app.services.history import triaging
from app.services.operations import jobs, next_job
from app.services.runtime import spool
from app.services.runtime.context import Context
from app.services.runtime.processes import Child, ChildFailed, lower_priority
from app.settings import Settings
from app.storage.database import Database

log = logging.getLogger(__name__)

Lanes = Sequence[Sequence[Queue]]
"""For each worker process, the job queues that it serves, the most urgent first."""

SLOW_LANES: Lanes = ((Queue.WEBHOOKS,), (Queue.TRAINING,), (Queue.IMPORTS,))
# The first lane is kept quick: it takes no long history, and backfill only while all is quiet.
ALL_LANES: Lanes = (EYE_QUEUES, EYE_QUEUES, *SLOW_LANES)

_QUIET_S = 2.0
_POLL_S, _RECALL_S = 1.0, 60.0
_NICENESS_OF_LONG_JOBS = {JobKind.TRAIN: 19, JobKind.IMPORT: 5}


class EmbeddedRunner:
    def __init__(self, db: Database, settings: Settings, lanes: Lanes = ALL_LANES) -> None:
        self._context = Context.of(settings, db, self.notify)
        self._settings, self._lanes = settings, lanes
        self.after_scoring: Callable[[str], None] = lambda request_id: None
        self._stopping = threading.Event()
        self._wakers = [threading.Event() for _ in lanes]
        self._idle: set[threading.Event] = set()
        self._running: set[UUID] = set()
        self._choosing, self._busy_until = threading.Lock(), 0.0
        self._threads = [
            threading.Thread(target=self._supervise, args=lane, daemon=True)
            for lane in zip(lanes, self._wakers, strict=True)
        ]
        self._threads.append(threading.Thread(target=self._do_periodic_work, daemon=True))

    @contextmanager
    def running(self) -> Iterator[None]:
        """Runs background jobs during the `with` block. On exit, running jobs finish first."""
        for thread in self._threads:
            thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            for waker in self._wakers:
                waker.set()
            for thread in self._threads:
                thread.join()

    def notify(self, ticket: Ticket) -> None:
        """Wakes the preferred worker thread for a new job.

        If that thread is busy, every thread that can run the job is woken.
        """
        lanes = zip(self._lanes, self._wakers, strict=True)
        wakers = [waker for queues, waker in lanes if ticket.queue in queues]
        is_idle = wakers and wakers[-1] in self._idle and not wakers[-1].is_set()
        for waker in wakers[-1:] if is_idle and ticket.queue is not Queue.BACKFILL else wakers:
            waker.set()

    def _supervise(self, queues: Sequence[Queue], waker: threading.Event) -> None:
        # Training and imports are rare and take much memory, so each gets a process of its own.
        # The webhooks' process waits for the first delivery, which in many clinics never comes.
        resident = Child(jobs.warm_up) if Queue.SCORING in queues else None
        while not self._stopping.is_set():
            self._idle.discard(waker)
            waker.clear()
            try:
                if held := self._claim(queues, queues == EYE_QUEUES and waker is self._wakers[0]):
                    if held.kind not in _NICENESS_OF_LONG_JOBS:
                        resident = resident or Child(lower_priority)
                    with nullcontext(resident) if resident else _own_child(held.kind) as child:
                        added = self._run(child, held)
                    self._idle.add(waker)
                    for ticket in added:
                        self.notify(ticket)
                    continue
            except Unavailable as error:
                log.warning("Background jobs cannot run yet: %s", error)
            except Exception:
                log.exception("A job could not be run")
            self._idle.add(waker)
            waker.wait(_POLL_S)
        if resident:
            resident.stop()

    def _do_periodic_work(self) -> None:
        """Each minute, updates the worklist for newly overdue eyes and deletes stray uploads."""
        while not self._stopping.is_set():
            spool.clear_abandoned()
            try:
                triaging.sweep(self._context)
            except Unavailable as error:
                log.warning("Overdue eyes cannot be checked yet: %s", error)
            except Exception:
                log.exception("Overdue eyes could not be queued")
            self._stopping.wait(_RECALL_S)

    def _claim(self, queues: Sequence[Queue], is_quick: bool) -> Claim | None:
        db = self._context.db
        if is_quick and time.monotonic() < self._busy_until:
            queues = [each for each in queues if each is not Queue.BACKFILL]
        with self._choosing if queues[0] in EYE_QUEUES else nullcontext():
            due = next_job.due(db, queues, is_quick)
            free = (job for job in due if job.unclaimed.job_id not in self._running)
            if held := next(filter(None, (next_job.take(db, job) for job in free)), None):
                self._running.add(held.job_id)
                if held.queue in (Queue.SCORING, Queue.HISTORY):
                    self._busy_until = time.monotonic() + _QUIET_S
            return held

    def _run(self, child: Child, held: Claim) -> list[Ticket]:
        """Runs a job in a child process, and returns the follow-up jobs that it queued."""
        try:
            added = child.call(
                _execute, self._settings, held,
                deadline_s=DEADLINE_S[held.kind], still_wanted=lambda: self._still_wanted(held),
            )  # fmt: skip
        except ChildFailed as failure:
            log.error("Job %s failed, because its worker process %s", held.job_id, failure)
            jobs.report_failure(self._context, held, f"its worker {failure}")
            return []
        finally:
            with self._choosing:
                self._running.discard(held.job_id)
        if held.kind is JobKind.EYE:
            self.after_scoring(held.sole_request)
        return added

    def _still_wanted(self, held: Claim) -> bool:
        """Returns False if a running import or training job must stop, for example at shutdown."""
        if held.kind not in _NICENESS_OF_LONG_JOBS:
            return True
        if held.kind is JobKind.IMPORT:
            # It may have postponed itself, which a renewal would undo.
            return not self._stopping.is_set()
        return not self._stopping.is_set() and jobs.renew(self._context.db, held)


@contextmanager
def _own_child(kind: JobKind) -> Iterator[Child]:
    child = Child(partial(lower_priority, _NICENESS_OF_LONG_JOBS[kind]))
    try:
        yield child
    finally:
        child.stop()
        spool.clear_abandoned()


def _execute(settings: Settings, held: Claim) -> list[Ticket]:
    """Runs a job inside the child process, and returns the follow-up jobs that it queued."""
    added: list[Ticket] = []
    jobs.execute(Context.of(settings, _database(settings.database), added.append), held)
    return added


@cache
def _database(url: str) -> Database:
    return Database(url)
