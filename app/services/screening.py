"""Reading an upload before it is accepted, outside the API's own process."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from pebble import ProcessExpired

from app.domain.errors import InvalidInput
from app.domain.fields import ScanFields
from app.formats.height_maps import read_height_map
from app.services import processes

_PROCESSES = 2
_DEADLINE_S = 20

_Answer = TypeVar("_Answer")


class Screener:
    def __init__(self) -> None:
        self._pool = processes.pool(_PROCESSES, _ready)

    async def start(self) -> None:
        await asyncio.wrap_future(self._pool.schedule(_ready))

    def stop(self) -> None:
        self._pool.stop()
        self._pool.join()

    async def require_readable(self, path: Path, fields: ScanFields) -> None:
        await self._run(_read, path, fields)

    async def _run(
        self, task: Callable[[Path, ScanFields], _Answer], path: Path, fields: ScanFields
    ) -> _Answer:
        future = self._pool.schedule(task, [path, fields], timeout=_DEADLINE_S)
        try:
            answer: _Answer = await asyncio.wrap_future(future)
        except (TimeoutError, MemoryError, ProcessExpired):
            raise InvalidInput(
                "unreadable_file",
                f"Reading the file took over {_DEADLINE_S} seconds or too much memory, or stopped "
                "its reader.",
            ) from None
        return answer


def _ready() -> None:
    """Unpickling this function makes a new process import the readers."""


def _read(path: Path, fields: ScanFields) -> None:
    read_height_map(path.read_bytes(), fields)
