"""Holds an upload's response until the exam is scored, as `Prefer: wait=N` asks (RFC 7240)."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from uuid import UUID

from fastapi.concurrency import run_in_threadpool

from app.domain.errors import Unavailable
from app.domain.exam import Exam
from app.domain.job import request_id
from app.services.exams import lookup
from app.storage.database import Database

MAX_WAIT_S = 120


def preferred_wait_s(prefer: list[str]) -> int:
    wait = re.search(r'(?:^|,)\s*wait\s*=\s*"?(\d{1,9})', ",".join(prefer), re.IGNORECASE)
    return min(int(wait[1]), MAX_WAIT_S) if wait else 0


class Watcher:
    """Lets many requests wait for their exams to be scored, polling for all with one query."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._waiting: dict[asyncio.Event, UUID] = {}
        self._by_request: dict[str | None, asyncio.Event] = {}
        self._polling: asyncio.Task[None] | None = None
        self._last_request_at, self._is_stopping = 0.0, False
        self._nudged: asyncio.Event | None = None
        self._least_pause_s = 0.0

    def nudge(self, queued_by: str) -> None:
        """Tells any upload request that is waiting for a score that a scoring job has ended.

        `queued_by` names the request that queued the job. Any thread may call this.
        """
        # Since jobs report their own ends, polls can be rarer.
        self._least_pause_s = 0.1
        if self._polling and not self._polling.done() and self._nudged:
            woken = self._by_request.get(queued_by, self._nudged)
            with suppress(RuntimeError):
                self._polling.get_loop().call_soon_threadsafe(woken.set)

    async def until_ended(self, exam: Exam, read: Callable[[], Exam], wait_s: float) -> Exam:
        """Returns the exam once it is scored or has failed, or unfinished after `wait_s`."""
        until = time.monotonic() + wait_s
        # The upload is committed, and the sender must hear that.
        with suppress(Unavailable):
            while not (exam.status.ended or self._is_stopping) and time.monotonic() < until:
                await self._until_woken(exam.id, until - time.monotonic())
                exam = await run_in_threadpool(read)
        return exam

    async def _until_woken(self, exam_id: UUID, wait_s: float) -> None:
        self._waiting[woken := asyncio.Event()], self._last_request_at = exam_id, time.monotonic()
        self._by_request[own := request_id.get()] = woken
        if self._polling is None or self._polling.done():
            self._polling = asyncio.create_task(self._poll(), context=Context())
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(woken.wait(), wait_s)
        finally:
            del self._waiting[woken], self._by_request[own]

    def release(self) -> None:
        """Answers all waiting uploads at shutdown, so clients hear their exams were stored."""
        self._is_stopping = True
        for ended in self._waiting:
            ended.set()

    async def _poll(self) -> None:
        self._nudged = nudged = asyncio.Event()
        while self._waiting:
            quiet_s = time.monotonic() - self._last_request_at
            pause_s = min(0.005 * len(self._waiting), 0.04) + min(quiet_s / 20, 0.2)
            with suppress(TimeoutError):
                async with asyncio.timeout(max(pause_s, self._least_pause_s)):
                    await nudged.wait()
            nudged.clear()
            if not (asked := dict(self._waiting)):
                return
            try:
                exam_ids = set(asked.values())
                unfinished = await run_in_threadpool(lookup.unfinished, self._db, exam_ids)
            except Unavailable:
                unfinished = set()
            for ended, exam_id in asked.items():
                if exam_id not in unfinished:
                    ended.set()
