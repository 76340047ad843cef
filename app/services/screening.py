"""Reading an upload, or judging its quality, outside the API's own process."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from typing import TypeVar

from app.analysis.topography.quality.anatomy import AnatomyGate
from app.analysis.topography.scoring import screen
from app.domain.access import Caller
from app.domain.errors import InvalidInput
from app.domain.fields import ScanFields
from app.domain.imports import ImportFields
from app.domain.results import Quality
from app.formats.height_maps import read_height_map
from app.formats.measurement_tables import MeasurementTable, read_measurements
from app.services.catalog import Catalog
from app.services.context import Context
from app.services.processes import Child, ChildDied, ChildFailed

_PROCESSES = 2

_Answer = TypeVar("_Answer")


class Screener:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_PROCESSES)
        self._idle: SimpleQueue[Child] = SimpleQueue()
        for _ in range(_PROCESSES):
            self._idle.put(Child(_prepare))

    def stop(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        for _ in range(_PROCESSES):
            self._idle.get().stop()

    async def run(
        self, task: Callable[..., _Answer], *arguments: object, deadline_s: float = 20
    ) -> _Answer:
        return await asyncio.wrap_future(
            self._threads.submit(self._run, task, arguments, deadline_s)
        )

    def _run(
        self, task: Callable[..., _Answer], arguments: tuple[object, ...], deadline_s: float
    ) -> _Answer:
        child = self._idle.get()
        try:
            try:
                return child.call(task, *arguments, deadline_s=deadline_s)
            except ChildDied:
                # A process can be killed from outside; only a second death is the file's doing.
                return child.call(task, *arguments, deadline_s=deadline_s)
        except ChildFailed as failure:
            detail = f"The file could not be read: its reader {failure}."
            raise InvalidInput("unreadable_file", detail) from None
        finally:
            self._idle.put(child)


def gate_of(context: Context, caller: Caller) -> AnatomyGate:
    with context.db.read(caller.clinic_id) as session:
        return Catalog(session).topography().model.gate


def quality(path: Path, fields: ScanFields, gate: AnatomyGate) -> Quality:
    return screen(read_height_map(path.read_bytes(), fields), gate)[0]


def require_readable(path: Path, fields: ScanFields) -> None:
    read_height_map(path.read_bytes(), fields)


def read_table(path: Path, options: ImportFields) -> MeasurementTable:
    return read_measurements(path.read_bytes(), options)


def _prepare() -> None:
    """A child imports this module to find it, and so is ready before its first file."""
