"""Limits on a key's requests and on a clinic's backlog. Each API process counts for itself."""

import time
from collections import Counter
from dataclasses import dataclass, field
from uuid import UUID

from app.domain.access import Caller
from app.domain.errors import TooMany
from app.domain.job import Queue
from app.storage import jobs
from app.storage.database import Session

WINDOW_S = 10


@dataclass
class Throttle:
    requests_per_s: int = 500
    backlog: int = 100_000
    _window: int = 0
    _requests: Counter[UUID] = field(default_factory=Counter)
    _waiting: dict[tuple[UUID | None, Queue], tuple[float, int]] = field(default_factory=dict)

    def count_request(self, caller: Caller) -> None:
        if (window := int(time.monotonic() / WINDOW_S)) != self._window:
            self._window, self._requests = window, Counter()
        self._requests[caller.actor_id] += 1
        if self._requests[caller.actor_id] > self.requests_per_s * WINDOW_S:
            raise TooMany(
                "rate_limited", f"The key is over {self.requests_per_s} requests a second."
            )

    def count_exams(self, session: Session, queue: Queue, arriving: int = 1) -> None:
        """Refuses exams if their own queue is full, so backfill cannot shut out today's."""
        key = session.clinic_id, queue
        counted_at, waiting = self._waiting.get(key, (-1.0, 0))
        if time.monotonic() - counted_at > 1:
            counted_at, waiting = time.monotonic(), jobs.count(session, queue)
        is_full = waiting >= self.backlog
        self._waiting[key] = counted_at, waiting + (0 if is_full else arriving)
        if is_full:
            raise TooMany("backlog_full", f"{self.backlog} of the clinic's exams are waiting.")
