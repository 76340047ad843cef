"""Bringing a database up to this version's schema."""

from functools import cache
from importlib.resources import files

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, select

from app.domain.errors import Conflict
from app.storage.database import EVERY_CLINIC, Database, Session

_MIGRATION_LOCK = 0x70617069


def migrate(db: Database) -> None:
    """Migrates the database. Processes that start at once take turns, so that is safe."""
    with db.change_schema() as session:
        connection = session.connection()
        if connection.dialect.name == "postgresql":
            connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        if MigrationContext.configure(connection).get_current_revision() not in (
            None,
            *_revisions(),
        ):
            raise Conflict(
                "newer_database", "A newer Papilla has migrated this database. Upgrade Papilla."
            )
        command.upgrade(_config(connection), "head")


def is_current(db: Database) -> bool:
    with db.read(EVERY_CLINIC) as session:
        return (
            MigrationContext.configure(session.connection()).get_current_revision()
            == _revisions()[0]
        )


def is_current_and_writable(session: Session) -> bool:
    touch = "UPDATE alembic_version SET version_num = version_num RETURNING version_num"
    return bool(session.connection().exec_driver_sql(touch).scalar() == _revisions()[0])


@cache
def _revisions() -> list[str]:
    """The migrations' revision ids, the newest first."""
    return [each.revision for each in ScriptDirectory.from_config(_config(None)).walk_revisions()]


def _config(connection: Connection | None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("migrations")).replace("%", "%%"))
    return config
