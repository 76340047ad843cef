"""Child processes with a deadline and a memory limit, for work that a bad file could derail.

The standard library's pools cannot kill one overdue task. Pebble's processes share one channel,
which hangs if one is killed in the middle of a message. Here each process has its own pipe.
"""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from queue import LifoQueue
from typing import Any, TypeVar

from app.domain.errors import NO_ROOM, PapillaError, Unavailable
from app.domain.job import request_id
from app.services.runtime import logs

log = logging.getLogger(__name__)

_START_S, _KILLED = 120, -9
_POOL_SIZE = 2
_MEMORY_CAP_BYTES = 2 * 2**30
"""A child process's memory limit. The largest allowed height map needs only a fraction of it."""

_Answer = TypeVar("_Answer")


class ChildFailed(Exception):
    """A task in a child process failed. The message says how, as in `ran out of memory`."""


class ChildDied(ChildFailed):
    pass


class ChildKilled(ChildDied):
    """A child process was killed from outside, so its task is not to blame."""


class Child:
    """A child process that runs one task at a time, and is restarted if it dies or times out."""

    def __init__(self, prepare: Callable[[], object]) -> None:
        self._prepare, self._is_ready = prepare, False
        self._start()

    def call(
        self,
        task: Callable[..., _Answer],
        *arguments: object,
        deadline_s: float,
        still_wanted: Callable[[], bool] = lambda: True,
    ) -> _Answer:
        """Runs `task` in the child process.

        A `PapillaError` from the task is raised again here. Any other failure raises `ChildFailed`.
        """
        if not self._process.is_alive():
            self._replace()
        try:
            self._wait_until_ready()
            self._pipe.send((task, arguments, request_id.get()))
            deadline = time.monotonic() + deadline_s
            while not self._pipe.poll(min(deadline_s, 1)):
                if (late := time.monotonic() > deadline) or not still_wanted():
                    self._replace()
                    raise ChildFailed("ran out of time" if late else "was stopped")
            answer: _Answer | Exception = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join(1)
            died = ChildKilled if self._process.exitcode == _KILLED else ChildDied
            self._replace()
            raise died("stopped") from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _start(self) -> None:
        self._is_ready = False
        # Forking a process that has threads can copy a held lock.
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end, self._prepare), daemon=True)
        self._process.start()
        far_end.close()

    def _wait_until_ready(self) -> None:
        """Waits for the child process to start. That time is not part of the task's deadline."""
        if not self._is_ready:
            if not self._pipe.poll(_START_S):
                raise EOFError
            self._is_ready = self._pipe.recv()

    def _replace(self) -> None:
        self.stop()
        self._start()


class Pool:
    """A pool of child processes that keeps heavy or risky work out of the API process."""

    def __init__(self, error: type[PapillaError], code: str, name: str) -> None:
        self._error, self._code, self._name = error, code, name
        self._idle: LifoQueue[Child | None] = LifoQueue()
        for _ in range(_POOL_SIZE):
            self._idle.put(None)

    def reset(self, prepare: Callable[[], object] | None = None) -> None:
        """Stops the pool's processes. New ones start on demand, or at once with `prepare`."""
        for child in [self._idle.get() for _ in range(_POOL_SIZE)]:
            if child:
                child.stop()
            self._idle.put(Child(prepare) if prepare else None)

    def run(self, task: Callable[..., _Answer], *given: object, deadline_s: float = 20) -> _Answer:
        child = self._idle.get()
        try:
            child = child or Child(lower_priority)
            try:
                return child.call(task, *given, deadline_s=deadline_s)
            except ChildDied:
                # A process can be killed from outside; only a second death is the task's doing.
                return child.call(task, *given, deadline_s=deadline_s)
        except ChildKilled:
            raise Unavailable("interrupted", f"The {self._name} was stopped. Try again.") from None
        except ChildFailed as failure:
            raise self._error(self._code, f"The {self._name} {failure}.") from None
        finally:
            self._idle.put(child)


def lower_priority(niceness: int = 10) -> None:
    """Lowers this process's priority, so that answering requests comes first on busy cores."""
    if hasattr(os, "nice"):
        os.nice(niceness)


def reduce_garbage_collection() -> None:
    """Runs the garbage collector less often, since this process creates few reference cycles."""
    gc.freeze()
    gc.set_threshold(20_000)


def cap_memory() -> None:
    if sys.platform == "linux":
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if hard == resource.RLIM_INFINITY or hard > _MEMORY_CAP_BYTES:
            resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_CAP_BYTES, hard))


def _serve(pipe: "Connection[Any, Any]", prepare: Callable[[], object]) -> None:
    # Ctrl-C and systemd reach the whole process group; the parent decides when children stop.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    # An import reads its files in children of its own, which also exit with their parent.
    multiprocessing.current_process().daemon = False
    logs.configure()
    cap_memory()
    prepare()
    reduce_garbage_collection()
    pipe.send(True)
    while True:
        try:
            task, arguments, caused_by = pipe.recv()
        except EOFError:
            return
        request_id.set(caused_by)
        pipe.send(_attempt(task, arguments))


def _attempt(task: Callable[..., object], arguments: tuple[object, ...]) -> object:
    try:
        return task(*arguments)
    except PapillaError as error:
        return error
    except MemoryError:
        return ChildFailed("ran out of memory")
    except Exception as error:
        if getattr(error, "errno", None) in NO_ROOM:
            return Unavailable(
                "storage_unavailable", "The server's disk is full. Tell its operator."
            )
        log.exception("A task in a child process failed")
        return ChildFailed("met an internal error, which the server's log shows")


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        os._exit(1)
