"""`Prefer: wait=N` (RFC 7240)."""

import asyncio
import re
import time
from collections.abc import Callable

from fastapi.concurrency import run_in_threadpool

from app.domain.errors import Unavailable
from app.domain.exam import Exam

MAX_WAIT_S = 120


def preferred_wait_s(prefer: list[str]) -> int:
    wait = re.search(r'(?:^|,)\s*wait\s*=\s*"?(\d{1,9})', ",".join(prefer), re.IGNORECASE)
    return min(int(wait[1]), MAX_WAIT_S) if wait else 0


async def until_ended(exam: Exam, read: Callable[[], Exam], wait_s: float) -> Exam:
    """Polls ever more slowly, and holds no thread or connection in between."""
    started = time.monotonic()
    while not exam.status.ended and (waited := time.monotonic() - started) < wait_s:
        await asyncio.sleep(min(0.01 + waited / 8, 0.5, wait_s - waited))
        try:
            exam = await run_in_threadpool(read)
        except Unavailable:
            # The upload is committed, and the sender must hear that.
            break
    return exam
