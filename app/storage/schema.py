"""Bringing a database up to this version's schema."""

from importlib.resources import files

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, select

from app.domain.errors import Conflict
from app.storage.database import EVERY_CLINIC, Database

_MIGRATION_LOCK = 0x70617069


def migrate(db: Database) -> None:
    """Safe for several processes that start at once: each waits for the one before."""
    with db.write(EVERY_CLINIC) as session:
        connection = session.connection()
        if connection.dialect.name == "postgresql":
            connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        config = alembic_config(connection)
        known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
        if MigrationContext.configure(connection).get_current_revision() not in {None, *known}:
            raise Conflict(
                "newer_database", "A newer Papilla has migrated this database. Upgrade Papilla."
            )
        command.upgrade(config, "head")


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("migrations")).replace("%", "%%"))
    return config
