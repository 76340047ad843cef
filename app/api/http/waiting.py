"""`Prefer: wait=N` (RFC 7240)."""

import asyncio
import re
import time
from contextlib import suppress
from contextvars import Context
from uuid import UUID

from fastapi.concurrency import run_in_threadpool

from app.domain.errors import Unavailable
from app.services.exams import lookup
from app.storage.database import Database

MAX_WAIT_S = 120


def preferred_wait_s(prefer: list[str]) -> int:
    wait = re.search(r'(?:^|,)\s*wait\s*=\s*"?(\d{1,9})', ",".join(prefer), re.IGNORECASE)
    return min(int(wait[1]), MAX_WAIT_S) if wait else 0


class Watcher:
    """Waits for exams to end, with one query for all requests and no thread or connection each."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._waiting: dict[asyncio.Event, UUID] = {}
        self._polling: asyncio.Task[None] | None = None
        self._last_came, self._is_stopping = 0.0, False
        self._nudged: asyncio.Event | None = None
        self._least_pause_s = 0.0

    def nudge(self) -> None:
        """Says, from any thread, that an exam has just been scored. Polls can then be rarer."""
        self._least_pause_s = 0.1
        if self._polling and not self._polling.done() and self._nudged:
            with suppress(RuntimeError):
                self._polling.get_loop().call_soon_threadsafe(self._nudged.set)

    async def until_ended(self, exam_id: UUID, wait_s: float) -> None:
        if self._is_stopping:
            return
        self._waiting[ended := asyncio.Event()], self._last_came = exam_id, time.monotonic()
        if self._polling is None or self._polling.done():
            self._polling = asyncio.create_task(self._poll(), context=Context())
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), wait_s)
        finally:
            del self._waiting[ended]

    def release(self) -> None:
        """Ends every wait at shutdown, so that each sender hears that its upload is stored."""
        self._is_stopping = True
        for ended in self._waiting:
            ended.set()

    async def _poll(self) -> None:
        """Polls the awaited exams: often just after a request comes, and then ever more slowly."""
        self._nudged = nudged = asyncio.Event()
        while self._waiting:
            quiet_s = time.monotonic() - self._last_came
            pause_s = min(0.005 * len(self._waiting), 0.04) + min(quiet_s / 20, 0.2)
            with suppress(TimeoutError):
                async with asyncio.timeout(max(pause_s, self._least_pause_s)):
                    await nudged.wait()
            nudged.clear()
            asked = dict(self._waiting)
            try:
                going = await run_in_threadpool(lookup.unfinished, self._db, set(asked.values()))
            except Unavailable:
                going = set()
            for ended, exam_id in asked.items():
                if exam_id not in going:
                    ended.set()
