"""Runs a Celery worker, and regularly resends any job whose message Redis has lost."""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any
from uuid import UUID

from celery import Celery, signals

from app.domain.errors import Unavailable
from app.domain.job import DEADLINE_S, EYE_QUEUES, Queue, Ticket
from app.services.operations import jobs, next_job
from app.services.runtime import logs, processes
from app.services.runtime.context import Context
from app.settings import Settings
from app.storage.database import Database
from workers import broker
from workers.embedded import SLOW_LANES, EmbeddedRunner

log = logging.getLogger(__name__)

_CLAIM_S = 60
_SWEEP_S = 2.0
_SWEEP_BATCH = 8


def run(settings: Settings, queues: Sequence[Queue], concurrency: int) -> None:
    """Runs a Celery worker. Webhooks, training and imports run in separate processes beside it."""
    app, database_url = broker.celery_app(settings.broker_url or ""), settings.database
    side_process = _SideProcess(settings, queues)

    def notify(ticket: Ticket) -> None:
        broker.send(app, ticket)

    @cache
    def context() -> Context:
        # First called after the fork, so that no two processes share a connection.
        return Context.of(settings, Database(database_url), notify)

    @app.task(name=broker.TASK)  # type: ignore[untyped-decorator]
    def run_job(job_id: str, queue: str) -> None:
        # The alarm kills this process. Celery's own time limit is lost if the broker goes away
        # just as a job starts, and a hung job would then keep its lease for ever.
        signal.alarm(_CLAIM_S)
        try:
            if held := next_job.take_announced(context().db, UUID(job_id), Queue(queue)):
                signal.alarm(DEADLINE_S[held.kind])
                jobs.execute(context(), held)
                broker.announce_finished(app, held.sole_request)
                if held.attempt:
                    # Others may be waiting. The message goes round until it finds none.
                    notify(Ticket(UUID(job_id), Queue(queue)))
        except Unavailable as error:
            log.warning("Job %s cannot run yet, and will be retried: %s", job_id, error)
        finally:
            signal.alarm(0)

    def on_ready(sender: Any, **_: object) -> None:
        # Celery forks this process whenever it replaces a child. Had it a thread, the child could
        # inherit a lock that nobody will release. So the threads live in a process of their own.
        side_process.keep_alive()
        sender.timer.call_repeatedly(_SWEEP_S, side_process.keep_alive)
        log.info("The worker is ready, on the queues %s", ", ".join(queues))

    signals.worker_process_init.connect(lambda **_: processes.cap_memory(), weak=False)
    signals.worker_process_init.connect(lambda **_: release_inherited_sockets(), weak=False)
    signals.worker_ready.connect(on_ready, weak=False)
    signals.worker_shutdown.connect(lambda **_: side_process.stop(), weak=False)
    signals.setup_logging.connect(lambda **_: None, weak=False)
    jobs.warm_up()
    gc.freeze()
    app.worker_main(
        [
            "--quiet",
            "worker",
            f"--queues={','.join(map(broker.queue_name, queues))}",
            f"--concurrency={concurrency}",
            "--without-gossip",
            "--without-mingle",
            "--without-heartbeat",
        ]
    )


class _SideProcess:
    """A process that resends lost jobs to Celery, and runs webhook, training and import jobs."""

    def __init__(self, settings: Settings, queues: Sequence[Queue]) -> None:
        self._given = settings, queues, os.getpid()
        self._process: BaseProcess | None = None

    def keep_alive(self) -> None:
        if not (self._process and self._process.is_alive()):
            spawning = multiprocessing.get_context("spawn")
            self._process = spawning.Process(target=_run_side_process, args=self._given)
            self._process.start()

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.join()


def _run_side_process(settings: Settings, queues: Sequence[Queue], parent: int) -> None:
    logs.configure()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    app, db = broker.celery_app(settings.broker_url or ""), Database(settings.database)
    lanes = [lane for lane in SLOW_LANES if lane[0] in queues]
    with EmbeddedRunner(db, settings, lanes).running():
        while os.getppid() == parent:
            _sweep(app, db, queues)
            time.sleep(_SWEEP_S)


def release_inherited_sockets() -> None:
    """Points a forked worker's inherited sockets at /dev/null. The worker opens its own sockets.

    A socket stays in the parent's epoll set while any process holds it open. After a Redis restart,
    epoll would report the dead socket endlessly, and the parent would receive no more jobs. Closing
    the descriptors would be unsafe, because inherited Python objects may close them again later.
    """
    if sys.platform != "linux":
        return
    with Path(os.devnull).open("r+b") as null:
        for entry in list(Path("/proc/self/fd").iterdir()):
            if int(entry.name) > 2 and entry.is_socket():
                os.dup2(null.fileno(), int(entry.name))


def _sweep(app: Celery, db: Database, queues: Sequence[Queue]) -> None:
    """Resends the oldest overdue jobs of each queue to Celery. Sending a job twice is harmless."""
    try:
        short = [q for q in queues if q in EYE_QUEUES and broker.length(app, q) < _SWEEP_BATCH]
        for job in next_job.due(db, short)[: _SWEEP_BATCH * len(short)] if short else ():
            is_overdue = (datetime.now(UTC) - job.due_at).total_seconds() > _SWEEP_S
            if is_overdue and not broker.send(
                app, Ticket(job.unclaimed.job_id, job.unclaimed.queue)
            ):
                break
    except Unavailable as error:
        log.warning("Lost jobs cannot be resent yet: %s", error)
    except Exception:
        log.exception("Resending lost jobs failed")
