"""What Papilla tells subscribers. It holds our ids and codes, never a patient's id or values."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from uuid import UUID


class EventType(StrEnum):
    EXAM_COMPLETED = "exam.completed"
    EXAM_FAILED = "exam.failed"
    EXAM_AMENDED = "exam.amended"
    EXAM_QUALITY_FLAGGED = "exam.quality_flagged"
    EXAM_NOISY = "exam.noisy"
    EXAM_NOISY_CLEARED = "exam.noisy_cleared"
    PROGRESSION_DETECTED = "eye.progression_detected"
    PROGRESSION_WITHDRAWN = "eye.progression_withdrawn"
    LARGE_DROP = "eye.large_drop"
    URGENT = "eye.urgent"
    TEST = "webhook.test"


@dataclass(frozen=True)
class EventData:
    exam_id: UUID | None
    device: str | None
    codes: list[str]


@dataclass(frozen=True)
class Payload:
    """The body of a webhook."""

    type: EventType
    timestamp: datetime
    data: EventData


@dataclass(frozen=True)
class ListedEvent(Payload):
    """An event as listed. `id` is its `webhook-id`; send `cursor` back to list later events."""

    id: UUID
    cursor: str


class DeliveryStatus(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"
