"""A few child processes that do the API's heavy work, each task under a deadline."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from queue import LifoQueue
from typing import TypeVar

from app.domain.errors import PapillaError
from app.services.runtime.processes import Child, ChildDied, ChildFailed, give_way

_PROCESSES = 2
_Answer = TypeVar("_Answer")


class Pool:
    """`failure` words a `ChildFailed`. With no `prepare`, a process starts when it is needed."""

    def __init__(
        self, failure: Callable[[ChildFailed], PapillaError], prepare: Callable[[], object] | None
    ) -> None:
        self._failure, self._threads = failure, ThreadPoolExecutor(_PROCESSES)
        self._idle: LifoQueue[Child | None] = LifoQueue()
        for _ in range(_PROCESSES):
            self._idle.put(Child(prepare) if prepare else None)

    def stop(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        for _ in range(_PROCESSES):
            if child := self._idle.get():
                child.stop()

    async def run(
        self, task: Callable[..., _Answer], *arguments: object, deadline_s: float = 20
    ) -> _Answer:
        work = self._threads.submit(copy_context().run, self._run, task, arguments, deadline_s)
        return await asyncio.wrap_future(work)

    def _run(
        self, task: Callable[..., _Answer], arguments: tuple[object, ...], deadline_s: float
    ) -> _Answer:
        child = self._idle.get()
        try:
            child = child or Child(give_way)
            try:
                return child.call(task, *arguments, deadline_s=deadline_s)
            except ChildDied:
                # A process can be killed from outside; only a second death is the task's doing.
                return child.call(task, *arguments, deadline_s=deadline_s)
        except ChildFailed as failure:
            raise self._failure(failure) from None
        finally:
            self._idle.put(child)
