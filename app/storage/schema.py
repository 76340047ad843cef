"""Migrating a database to the schema of this version of Papilla."""

from functools import cache
from importlib.resources import files
from itertools import takewhile

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, select

from app.domain.errors import Conflict
from app.storage.database import EVERY_CLINIC, Database, Session

_MIGRATION_LOCK = 0x70617069
_SHARED_BY_MOST = {"clinic_id", "is_open", "type", "status"}
_INDEXES = """
    SELECT tables.name, own.name, own."unique", (
        SELECT group_concat(coalesce(name, 'expression'), ' ') FROM pragma_index_info(own.name)
    ) FROM sqlite_schema AS tables, pragma_index_list(tables.name) AS own WHERE type = 'table'
"""


def migrate(db: Database) -> None:
    """Migrates the database to the current schema. Processes that start together take turns."""
    with db.change_schema() as session:
        connection = session.connection()
        if connection.dialect.name == "postgresql":
            connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        if _revision_of(session) not in (None, *_revisions()):
            raise Conflict(
                "newer_database", "A newer Papilla has migrated this database. Upgrade Papilla."
            )
        command.upgrade(_config(connection), "head")
        if connection.dialect.name == "sqlite":
            _plan_for_a_large_clinic(connection)


def _plan_for_a_large_clinic(connection: Connection) -> None:
    """Gives SQLite's query planner fixed statistics, as SQLite's manual describes under ANALYZE.

    By default the planner assumes that each clinic has ten rows, and so reads them all to find one
    eye's exams. These statistics give each clinic a tenth of every table. A larger share would make
    SQLite read whole tables for joins.
    """
    reload, rows = "ANALYZE sqlite_schema", []
    for table, index, is_unique, names in connection.exec_driver_sql(_INDEXES):
        shared = len(list(takewhile(_SHARED_BY_MOST.__contains__, columns := names.split())))
        alike = [10**6, *[10**5] * shared, *[5] * (len(columns) - shared)]
        rows.append((table, index, " ".join(map(str, [*alike[:-1], 1] if is_unique else alike))))
    # A service must still start, to be read, when its disk is full.
    if connection.exec_driver_sql("PRAGMA table_info(sqlite_stat1)").first():
        stored = connection.exec_driver_sql("SELECT * FROM sqlite_stat1")
        if set(map(tuple, stored)) == set(rows):
            return
    connection.exec_driver_sql(reload)
    connection.exec_driver_sql("DELETE FROM sqlite_stat1")
    connection.exec_driver_sql("INSERT INTO sqlite_stat1 VALUES (?, ?, ?)", rows)
    connection.exec_driver_sql(reload)


def is_current(db: Database) -> bool:
    with db.read(EVERY_CLINIC) as session:
        return _revision_of(session) == _revisions()[0]


def is_current_and_writable(session: Session) -> bool:
    touch = "UPDATE alembic_version SET version_num = version_num RETURNING version_num"
    return bool(session.connection().exec_driver_sql(touch).scalar() == _revisions()[0])


def _revision_of(session: Session) -> str | None:
    return MigrationContext.configure(session.connection()).get_current_revision()


@cache
def _revisions() -> list[str]:
    """The migrations' revision ids, the newest first."""
    return [each.revision for each in ScriptDirectory.from_config(_config(None)).walk_revisions()]


def _config(connection: Connection | None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("migrations")).replace("%", "%%"))
    return config
