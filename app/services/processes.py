"""Child processes with a deadline and a cap on memory, for work that a bad file could derail."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import wait

from pebble import ProcessPool

_MEMORY_CAP_BYTES = 2 * 2**30
"""On the data segment. The largest lawful map needs about a fifth of it."""


def pool(size: int, prepare: Callable[[], object]) -> ProcessPool:
    """A process that dies or overruns its task's timeout is replaced."""
    # Forking a process that has threads can copy a held lock.
    context = multiprocessing.get_context("spawn")
    return ProcessPool(size, initializer=_start, initargs=[prepare], context=context)


def cap_memory() -> None:
    if sys.platform == "linux":
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if hard == resource.RLIM_INFINITY or hard > _MEMORY_CAP_BYTES:
            resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_CAP_BYTES, hard))


def configure_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    for name in ("app", "workers"):
        logging.getLogger(name).setLevel(logging.INFO)
    # It warns of odd tags by quoting them, and tags can hold a patient's name.
    logging.getLogger("tifffile").disabled = True


def _start(prepare: Callable[[], object]) -> None:
    # Ctrl-C reaches the whole process group; the parent decides when children stop.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    configure_logging()
    cap_memory()
    prepare()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        os._exit(1)
