"""Audit events of reads, stored in batches, so that a read never queues behind a write.

Each is logged at once, which covers the moment in which a killed process would lose it.
"""

import logging
import threading
from typing import Any

from sqlalchemy import insert

from app.domain.errors import Unavailable
from app.storage.database import EVERY_CLINIC, Database
from app.storage.tables import AuditEvent

log = logging.getLogger(__name__)

_DELAY_S, _MOST_WAITING = 0.25, 50_000


class ReadLog:
    def __init__(self, db: Database) -> None:
        self._db, self._storing, self._is_due = db, threading.Lock(), threading.Lock()
        self._waiting: list[dict[str, Any]] = []

    def add(self, rows: list[dict[str, Any]]) -> None:
        """Logs reads and queues them to be stored. If too many are waiting, it refuses the read."""
        if len(self._waiting) > _MOST_WAITING:
            raise Unavailable("database_unavailable", "The audit trail cannot be written.")
        facts = {name: rows[0][name] for name in ("actor_id", "action", "exam_id")}
        log.info("A read", extra={"facts": facts | {"patients": [r["patient_id"] for r in rows]}})
        self._waiting.extend(rows)
        self._store_soon()

    def store(self) -> None:
        with self._storing:
            if rows := self._waiting[:]:
                with self._db.write(EVERY_CLINIC) as session:
                    session.execute(insert(AuditEvent), rows)
                del self._waiting[: len(rows)]

    def _store_soon(self) -> None:
        if self._is_due.acquire(blocking=False):
            timer = threading.Timer(_DELAY_S, self._store_or_retry)
            timer.daemon = True
            timer.start()

    def _store_or_retry(self) -> None:
        try:
            self.store()
        except Unavailable as error:
            log.warning("Audit events are waiting: %s", error)
        finally:
            self._is_due.release()
            if self._waiting:
                self._store_soon()
