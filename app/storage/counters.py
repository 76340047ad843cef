"""Expiring counters in the database, which all of the service's processes share."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import case, delete, func, select
from sqlalchemy.dialects import postgresql, sqlite

from app.storage.base import now
from app.storage.database import EVERY_CLINIC, Database
from app.storage.tables import Counter


def add(db: Database, key: str, amount: int, expires_at: datetime) -> int:
    """Adds to a shared counter and returns its new value.

    `expires_at` is used only if the counter is new or has expired.
    """
    with db.write(EVERY_CLINIC) as session:
        insert = (sqlite if session.dialect == "sqlite" else postgresql).insert(Counter)
        is_live = Counter.expires_at > now()
        changes = {
            "count": case((is_live, Counter.count), else_=0) + amount,
            "expires_at": case((is_live, Counter.expires_at), else_=insert.excluded.expires_at),
        }
        first = insert.values(key=key, count=amount, expires_at=expires_at)
        added = first.on_conflict_do_update(index_elements=["key"], set_=changes)
        return int(session.scalars(added.returning(Counter.count)).one())


def total(db: Database, keys: Collection[str]) -> int:
    """Adds up the counters with these keys, ignoring any that have expired."""
    live = Counter.key.in_(keys), Counter.expires_at > now()
    with db.read(EVERY_CLINIC) as session:
        return session.scalar(select(func.sum(Counter.count)).where(*live)) or 0


def clear(db: Database, key: str) -> None:
    """Deletes a shared counter, and every counter that has expired."""
    with db.write(EVERY_CLINIC) as session:
        session.lock("counters")
        session.execute(delete(Counter).where((Counter.key == key) | (Counter.expires_at < now())))
