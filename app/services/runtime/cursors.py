"""Places in a list that is ordered by time and then id."""

import base64
from datetime import UTC, datetime
from uuid import UUID

from app.domain.errors import InvalidInput


def at(time: datetime, row_id: UUID) -> str:
    return base64.urlsafe_b64encode(f"{time.isoformat()} {row_id}".encode()).decode().rstrip("=")


def place(cursor: str) -> tuple[datetime, UUID]:
    try:
        time, row_id = base64.urlsafe_b64decode(cursor + "==").decode().split()
        return datetime.fromisoformat(time).astimezone(UTC), UUID(row_id)
    except (ValueError, OverflowError):
        raise invalid() from None


def invalid() -> InvalidInput:
    return InvalidInput("invalid_cursor", "cursor must be a `next` that Papilla gave.")
