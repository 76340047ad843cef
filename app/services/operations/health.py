"""Whether the service can do its work."""

import shutil
import tempfile
from dataclasses import dataclass

from sqlalchemy import func, select

from app.domain.errors import Unavailable
from app.domain.inputs.limits import MAX_FILE_BYTES
from app.domain.job import Queue
from app.storage import schema
from app.storage.base import now
from app.storage.database import EVERY_CLINIC, Database
from app.storage.tables import Job


@dataclass(frozen=True)
class Readiness:
    """The service's readiness. Uploads need no worker, so `scoring_waits_s` never fails it."""

    status: str
    scoring_waits_s: int


def check(db: Database) -> Readiness:
    """Raises `Unavailable` unless an upload could be accepted now."""
    for folder in (tempfile.gettempdir(), str(db.folder or tempfile.gettempdir())):
        if shutil.disk_usage(folder).free < 2 * MAX_FILE_BYTES:
            raise Unavailable("storage_unavailable", "The server's disk is nearly full.")
    with db.write(EVERY_CLINIC) as session:
        if not schema.is_current_and_writable(session):
            raise Unavailable(
                "other_schema", "Another version of Papilla has migrated the database."
            )
        due_at = session.scalar(select(func.min(Job.due_at)).where(Job.queue == Queue.SCORING))
    return Readiness("ok", max(int((now() - due_at).total_seconds()), 0) if due_at else 0)
