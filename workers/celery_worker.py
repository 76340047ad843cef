"""A Celery worker, with the sweep that resends what the broker lost."""

import gc
import logging
import os
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from uuid import UUID

from celery import Celery, signals

from app.domain.errors import Unavailable
from app.domain.job import Queue, Ticket
from app.services.operations import jobs
from app.services.runtime import processes
from app.services.runtime.context import Context
from app.settings import Settings
from app.storage.database import Database
from workers import broker
from workers.embedded import SLOW_LANES, EmbeddedRunner

log = logging.getLogger(__name__)

_SWEEP_S = 2.0
_SWEEP_BATCH = 100


def run(settings: Settings, queues: Sequence[Queue], concurrency: int) -> None:
    """Runs a worker. Slow kinds of job get separate processes, so as not to block Celery's."""
    app, database_url = broker.celery_app(settings.broker_url or ""), settings.database
    lanes = [lane for lane in SLOW_LANES if lane[0] in queues]
    beside = ExitStack()

    def notify(ticket: Ticket) -> None:
        broker.send(app, ticket)

    @cache
    def context() -> Context:
        # First called after the fork, so that no two processes share a connection.
        return Context.of(settings, Database(database_url), notify)

    @app.task(name=broker.TASK)  # type: ignore[untyped-decorator]
    def run_job(job_id: str) -> None:
        try:
            if held := jobs.claim(context().db, UUID(job_id)):
                jobs.execute(context(), held)
        except Unavailable as error:
            log.warning("Job %s is waiting: %s", job_id, error)

    def on_ready(**_: object) -> None:
        sweep = threading.Thread(target=_sweep, args=(app, database_url, queues), daemon=True)
        sweep.start()
        beside.enter_context(EmbeddedRunner(Database(database_url), settings, lanes).running())
        log.info("The worker is ready, on the queues %s", ", ".join(queues))

    signals.worker_process_init.connect(lambda **_: processes.cap_memory(), weak=False)
    signals.worker_process_init.connect(lambda **_: release_inherited_sockets(), weak=False)
    signals.worker_ready.connect(on_ready, weak=False)
    signals.worker_shutdown.connect(lambda **_: beside.close(), weak=False)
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


def release_inherited_sockets() -> None:
    """Releases the sockets that a forked child inherited, as it opens connections of its own.

    A socket stays in the parent's epoll set while any process holds it. So after Redis restarts,
    the dead one would keep firing under a number that the new one has taken, and the worker would
    spin and hear no more jobs. The numbers stay in use, as inherited objects may yet close them.
    """
    if sys.platform != "linux":
        return
    with Path(os.devnull).open("r+b") as null:
        for entry in list(Path("/proc/self/fd").iterdir()):
            if int(entry.name) > 2 and entry.is_socket():
                os.dup2(null.fileno(), int(entry.name))


def _sweep(app: Celery, database_url: str, queues: Sequence[Queue]) -> None:
    """Keeps resending the overdue jobs at the head of each queue. A duplicate does nothing."""
    db = Database(database_url)
    while True:
        try:
            short = [each for each in queues if broker.length(app, each) < _SWEEP_BATCH]
            for ticket in jobs.due(db, short, _SWEEP_BATCH, overdue_s=_SWEEP_S):
                if not broker.send(app, ticket):
                    break
        except Unavailable as error:
            log.warning("The sweep is waiting: %s", error)
        except Exception:
            log.exception("The sweep failed")
        time.sleep(_SWEEP_S)
