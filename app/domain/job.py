"""The kinds of background work, their queues and their deadlines."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from enum import StrEnum
from uuid import UUID

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
"""It ties a request to its jobs, its log lines and its audit events."""


class JobKind(StrEnum):
    SCORE = "score"
    RESCORE = "rescore"
    HISTORY = "history"
    DELIVER = "deliver"
    TRAIN = "train"


class Queue(StrEnum):
    """In order of urgency."""

    SCORING = "scoring"
    HISTORY = "history"
    BACKFILL = "backfill"
    WEBHOOKS = "webhooks"
    TRAINING = "training"


DEADLINE_S = {
    JobKind.SCORE: 30,
    JobKind.RESCORE: 30,
    JobKind.HISTORY: 60,
    JobKind.DELIVER: 15,
    JobKind.TRAIN: 12 * 3600,
}
"""After this long, the job's process is killed."""

LEASE_S = 12
"""A job renews its lease as it runs, so one whose worker has died returns this soon."""

MAX_ATTEMPTS = 5


@dataclass(frozen=True)
class Ticket:
    """What a runner needs to know to dispatch a job."""

    job_id: UUID
    kind: JobKind
    queue: Queue


@dataclass(frozen=True)
class Claim:
    """The right to finish a job, for as long as `attempt` is its latest.

    `tries` leaves out the attempts that an outage of the database cut short.
    """

    job_id: UUID
    kind: JobKind
    attempt: int
    clinic_id: UUID
    subject_id: UUID
    revision: int
    queue: Queue
    request_id: str | None
    tries: int


Notify = Callable[[Ticket], None]
"""Wakes a runner. It may lose the message, since the job's row is what counts."""
