"""Reading an upload, or judging its quality, outside the API's own process."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from typing import TypeVar

from app.analysis.topography.scoring import analyse
from app.domain.errors import InvalidInput
from app.domain.fields import ScanFields
from app.domain.results import Quality
from app.formats.height_maps import read_height_map
from app.services import bundles
from app.services.processes import Child, ChildDied, ChildFailed

_PROCESSES = 2
_DEADLINE_S = 20

_Answer = TypeVar("_Answer")


class Screener:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_PROCESSES)
        self._idle: SimpleQueue[Child] = SimpleQueue()
        for _ in range(_PROCESSES):
            self._idle.put(Child(bundles.topography))

    def stop(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        for _ in range(_PROCESSES):
            self._idle.get().stop()

    async def require_readable(self, path: Path, fields: ScanFields) -> None:
        await asyncio.wrap_future(self._threads.submit(self._run, _read, path, fields))

    async def quality(self, path: Path, fields: ScanFields) -> Quality:
        return await asyncio.wrap_future(self._threads.submit(self._run, _quality, path, fields))

    def _run(self, task: Callable[..., _Answer], path: Path, fields: ScanFields) -> _Answer:
        child = self._idle.get()
        try:
            try:
                return child.call(task, path, fields, deadline_s=_DEADLINE_S)
            except ChildDied:
                # A process can be killed from outside; only a second death is the file's doing.
                return child.call(task, path, fields, deadline_s=_DEADLINE_S)
        except ChildFailed as failure:
            detail = f"The file could not be read: its reader {failure}."
            raise InvalidInput("unreadable_file", detail) from None
        finally:
            self._idle.put(child)


def _quality(path: Path, fields: ScanFields) -> Quality:
    bundle = bundles.topography()
    return analyse(read_height_map(path.read_bytes(), fields), bundle.model, bundle.info).quality


def _read(path: Path, fields: ScanFields) -> None:
    read_height_map(path.read_bytes(), fields)
