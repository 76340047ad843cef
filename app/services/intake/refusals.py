"""Counts the uploads from devices that Papilla refused, so that the worklist can warn of them."""

from datetime import timedelta
from uuid import UUID

from app.storage import counters
from app.storage.base import now
from app.storage.database import Database

_COUNTED_FOR = timedelta(days=3)


def count_one(db: Database, clinic_id: UUID) -> None:
    counters.add(db, _keys(clinic_id)[now().weekday()], 1, now() + _COUNTED_FOR)


def recent(db: Database, clinic_id: UUID) -> int:
    """How many files were refused, wholly or in part, in about the last three days."""
    return counters.total(db, _keys(clinic_id))


def _keys(clinic_id: UUID) -> list[str]:
    return [f"refused files {clinic_id} {weekday}" for weekday in range(7)]
