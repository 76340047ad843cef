"""The events that webhooks deliver. They hold Papilla's own ids and codes, and no patient data."""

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
    """The JSON body of a webhook request."""

    type: EventType
    timestamp: datetime
    data: EventData


@dataclass(frozen=True)
class ListedEvent(Payload):
    """An event in the API's list of past events.

    Its `id` is the `webhook-id` header of its deliveries. Send its `cursor` to list the events
    after it.
    """

    id: UUID
    cursor: str


class DeliveryStatus(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"
