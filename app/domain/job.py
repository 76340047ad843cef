"""The kinds of background work, their queues and their deadlines."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from uuid import UUID


class JobKind(StrEnum):
    SCORE = "score"
    HISTORY = "history"
    DELIVER = "deliver"


class Queue(StrEnum):
    """In order of urgency."""

    SCORING = "scoring"
    HISTORY = "history"
    BACKFILL = "backfill"
    WEBHOOKS = "webhooks"


DEADLINE_S = {JobKind.SCORE: 30, JobKind.HISTORY: 60, JobKind.DELIVER: 15}
"""After this long, the job's process is killed."""

MAX_ATTEMPTS = 5


@dataclass(frozen=True)
class Ticket:
    """What a runner needs to know to dispatch a job."""

    job_id: UUID
    kind: JobKind
    queue: Queue


@dataclass(frozen=True)
class Claim:
    """The right to finish a job, for as long as `attempt` is its latest."""

    job_id: UUID
    kind: JobKind
    attempt: int
    clinic_id: UUID
    subject_id: UUID
    revision: int


Notify = Callable[[Ticket], None]
"""Wakes a runner. It may lose the message, since the job's row is what counts."""
