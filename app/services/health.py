"""Whether the service can do its work."""

from sqlalchemy import select

from app.storage.database import EVERY_CLINIC, Database
from app.storage.tables import Clinic


def check_database(db: Database) -> None:
    """Raises `Unavailable` unless the schema can be read."""
    with db.read(EVERY_CLINIC) as session:
        session.execute(select(Clinic.id).limit(1))
