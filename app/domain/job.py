"""The kinds of background job, their queues and their deadlines."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from enum import StrEnum
from uuid import UUID

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
"""The id of the current HTTP request, which its jobs, log lines and audit events all carry."""


class JobKind(StrEnum):
    EYE = "history"
    """The job that scores an eye's new exams, then updates its history and the worklist."""
    DELIVER = "deliver"
    TRAIN = "train"
    IMPORT = "import"


class Queue(StrEnum):
    """The job queues, the most urgent first."""

    SCORING = "scoring"
    HISTORY = "history"
    BACKFILL = "backfill"
    WEBHOOKS = "webhooks"
    TRAINING = "training"
    IMPORTS = "imports"


EYE_QUEUES = Queue.SCORING, Queue.HISTORY, Queue.BACKFILL

DEADLINE_S = {
    JobKind.EYE: 60,
    JobKind.DELIVER: 30,
    JobKind.TRAIN: 12 * 3600,
    JobKind.IMPORT: 3600,
}
"""Each kind of background job's time limit in seconds, after which its process is killed."""

LEASE_S = 12
"""How many seconds a worker holds a job before it must renew its claim.

If the worker dies, another can take the job after this long.
"""

MAX_ATTEMPTS = 5


@dataclass(frozen=True)
class Ticket:
    """A message that wakes a worker, naming a job that is ready and its queue."""

    job_id: UUID
    queue: Queue


@dataclass(frozen=True)
class Claim:
    """A worker's hold on a background job. The hold ends when another attempt at the job starts."""

    job_id: UUID
    kind: JobKind
    attempt: int  # 0 if the worker runs the job without reserving it in the database.
    clinic_id: UUID
    subject_id: UUID
    revision: int  # For an eye's job, the number of new exams and edits to process.
    queue: Queue
    request_id: str | None
    tries: int  # The attempts so far, except any that a database outage interrupted.

    @property
    def sole_request(self) -> str:
        """The id of the HTTP request that queued this job, or "" if several requests did."""
        return (self.request_id or "") if self.revision == 1 else ""


Notify = Callable[[Ticket], None]
"""A function that wakes a worker. If a wake-up is lost, the job still waits in the database."""
