"""Database transactions, and the filter that limits each one to a single clinic's rows."""

import hashlib
import sqlite3
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, cast
from uuid import UUID

from sqlalchemy import Engine, Executable, Select, bindparam, event, insert, orm, select
from sqlalchemy.exc import InterfaceError, InternalError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.orm import ORMExecuteState, with_loader_criteria
from sqlalchemy.orm.interfaces import ORMOption

from app.domain.errors import Conflict, Unavailable, no_such
from app.domain.job import Ticket
from app.storage.base import ClinicOwned
from app.storage.engines import engine_for

EVERY_CLINIC = None
"""Given in place of a clinic's id, this lets a transaction see all clinics' rows."""

_Row = TypeVar("_Row")
_Owned = TypeVar("_Owned", bound=ClinicOwned)


class Session(orm.Session):
    """A database session that sees only the rows of the clinic `clinic_id`.

    `tickets` lists the jobs queued in this session. Workers are told of them after the commit.
    `at_the_end` lists functions to call just before a write transaction commits.
    """

    def __init__(self, engine: Engine, clinic_id: UUID | None) -> None:
        super().__init__(engine, expire_on_commit=False)
        self.clinic_id, self.dialect = clinic_id, engine.dialect.name
        self.tickets: list[Ticket] = []
        self.at_the_end: list[Callable[[], None]] = []

    def first(self, table: type[_Row], **columns: object) -> _Row | None:
        shape = tuple((name, value is None) for name, value in columns.items())
        return cast(_Row | None, self.scalar(_matching(cast(Any, table), shape), columns))

    def every(self, table: type[_Row]) -> Sequence[_Row]:
        return self.scalars(_matching(cast(Any, table), ()), {"reused": True}).all()

    def require(self, table: type[_Row], thing: str, **columns: object) -> _Row:
        if (row := self.first(table, **columns)) is None:
            raise no_such(thing)
        return row

    def by_ids(self, table: type[_Owned], ids: Collection[UUID]) -> list[_Owned]:
        """Returns the rows of a table that have these ids and belong to this clinic.

        Ownership is checked in Python, because an SQL condition would make SQLite scan all the
        clinic's rows.
        """
        found = self.scalars(_by_ids(cast(Any, table)), {"ids": list(ids)}) if ids else ()
        return [row for row in found if self.clinic_id in (row.clinic_id, EVERY_CLINIC)]

    def insert_all(self, table: type[ClinicOwned], rows: Sequence[Mapping[str, Any]]) -> None:
        """Inserts many rows in one statement, which is several times faster than adding objects."""
        if rows:
            own = [{"clinic_id": self.clinic_id, **row} for row in rows]
            self.connection().execute(_inserting(cast(Any, table)), own)

    def lock_rows(self, query: Executable, parameters: Mapping[str, object]) -> None:
        """Runs a SELECT FOR UPDATE on PostgreSQL. SQLite has one writer, and needs no lock."""
        if self.dialect == "postgresql":
            self.connection().execute(query, parameters)

    def lock(self, *names: str, shared: bool = False) -> None:
        """Takes PostgreSQL advisory locks with these names, and holds them until the commit.

        SQLite needs none, as it has one writer at a time.
        """
        if self.dialect == "postgresql" and names:
            digests = (hashlib.sha256(f"{self.clinic_id} {n}".encode()).digest() for n in names)
            keys = sorted({int.from_bytes(each[:7]) for each in digests})
            statement = f"SELECT pg_advisory_xact_lock{'_shared' * shared}(unnest(%s::bigint[]))"
            self.connection().exec_driver_sql(statement, (keys,))


class Database:
    def __init__(self, url: str) -> None:
        self.engine = engine_for(url)
        is_file = self.engine.dialect.name == "sqlite"
        self.folder = Path(str(self.engine.url.database)).parent if is_file else None
        self._is_closed = False
        self._writer = self.engine.execution_options(papilla_writes=True)
        self._light_writer = self._writer.execution_options(papilla_may_be_lost=True)
        self._reader = self._snapshots = self.engine
        if not self.folder:
            self._reader = self.engine.execution_options(isolation_level="AUTOCOMMIT")
            self._snapshots = self.engine.execution_options(isolation_level="REPEATABLE READ")

    @contextmanager
    def read(self, clinic_id: UUID | None) -> Iterator[Session]:
        with _session(self._reader, clinic_id) as session:
            yield session

    @contextmanager
    def snapshot(self, clinic_id: UUID | None) -> Iterator[Session]:
        """Opens a read-only transaction whose queries all see the same state of the database."""
        # It commits, because a rollback would make psycopg drop its prepared statements.
        with _session(self._snapshots, clinic_id) as session, session.begin():
            yield session

    @contextmanager
    def write(self, clinic_id: UUID | None, *, alone: bool = False) -> Iterator[Session]:
        """Opens a write transaction, which commits unless the `with` block raises.

        The caller must either lock one patient and change only that patient, or pass `alone=True`,
        which blocks the clinic's other writers. This rule prevents deadlocks. It also prevents a
        patient from being merged or erased in the middle of another change.
        """
        with _session(self._writer, clinic_id) as session, session.begin():
            if clinic_id:
                session.lock("clinic", shared=not alone)
            yield session
            for step in session.at_the_end:
                step()

    @contextmanager
    def write_lightly(self) -> Iterator[Session]:
        """Opens a write transaction that does not wait for the disk, so a power cut may undo it.

        It sees every clinic's rows.
        """
        with _session(self._light_writer, EVERY_CLINIC) as session, session.begin():
            if not self.folder:
                session.connection().exec_driver_sql("SET LOCAL synchronous_commit = off")
            yield session

    @contextmanager
    def change_schema(self) -> Iterator[Session]:
        """Opens a transaction for migrations, in which rebuilding a table deletes no other rows.

        Alembic alters an SQLite table by dropping it, which would cascade to the rows that refer to
        it. So foreign keys are off meanwhile, and are checked before the commit.
        """
        if not self.folder:
            with self.write(EVERY_CLINIC) as session:
                yield session
            return
        engine = self._writer.execution_options(papilla_changes_schema=True)
        with _session(engine, EVERY_CLINIC) as session, session.begin():
            connection = session.connection()
            # Closed afterwards, so that no later transaction runs without foreign keys.
            connection.detach()
            changed = "PRAGMA schema_version"
            before = connection.exec_driver_sql(changed).scalar()
            yield session
            is_changed = connection.exec_driver_sql(changed).scalar() != before
            if is_changed and connection.exec_driver_sql("PRAGMA foreign_key_check").first():
                raise Conflict(
                    "broken_migration",
                    "The database was not upgraded, because some rows would refer to missing rows. "
                    "Nothing changed. Keep using the earlier version, and report this error.",
                )

    def purge_log(self) -> None:
        """Empties SQLite's write-ahead log, which may still hold an erased patient's rows.

        If a reader such as a backup is using the log, this tries again later.
        """
        if not self.folder or self._is_closed:
            return
        # Writers queue behind the checkpoint, so it must not wait long for readers.
        with closing(sqlite3.connect(str(self.engine.url.database), timeout=0.2)) as connection:
            try:
                is_busy = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            except sqlite3.OperationalError:
                is_busy = True
        if is_busy:
            later = threading.Timer(2, self.purge_log)
            later.daemon = True
            later.start()

    def close(self) -> None:
        self._is_closed = True
        self.engine.dispose()


@contextmanager
def _session(engine: Engine, clinic_id: UUID | None) -> Iterator[Session]:
    try:
        with Session(engine, clinic_id) as session:
            yield session
    except (OperationalError, InterfaceError, InternalError, PoolTimeout) as error:
        # The cause's name tells a full disk from a deadlock, and holds no patient's values.
        cause = getattr(error, "orig", error)
        name = getattr(cause, "sqlite_errorname", type(cause).__name__)
        raise Unavailable(
            "database_unavailable", f"The database is not answering ({name}). Try again shortly."
        ) from error


@event.listens_for(Session, "do_orm_execute")
def _see_one_clinic(state: ORMExecuteState) -> None:
    clinic_id = cast(Session, state.session).clinic_id
    if clinic_id is not None and not (state.is_insert or "by_ids" in state.execution_options):
        # One that is given its parameters was built once, and its narrowed form can be kept too.
        is_reused = state.parameters and not (state.is_relationship_load or state.is_column_load)
        state.statement = (_filtered_and_cached if is_reused else _filtered)(
            state.statement, clinic_id
        )


def _filtered(statement: Executable, clinic_id: UUID) -> Executable:
    return statement.options(_clinic_filter(clinic_id))


_filtered_and_cached = lru_cache(maxsize=4096)(_filtered)


@lru_cache
def _matching(table: Any, columns: tuple[tuple[str, bool], ...]) -> Select[Any]:
    """Builds a reusable query that filters a table by the given columns.

    `columns` holds (name, is_null) pairs. A column is compared with NULL or with a bound parameter.
    """
    return select(table).filter_by(
        **{k: None if is_null else bindparam(k) for k, is_null in columns}
    )


@lru_cache
def _inserting(table: Any) -> Executable:
    return insert(table.__table__)


@lru_cache
def _by_ids(table: Any) -> Select[Any]:
    return select(table).where(table.id.in_(bindparam("ids"))).execution_options(by_ids=True)


@lru_cache(maxsize=1024)
def _clinic_filter(clinic_id: UUID) -> ORMOption:
    """Returns the query option that hides all other clinics' rows.

    Rows loaded through a relationship are not filtered, since they belong to the same clinic.
    Filtering them could make the database scan all of that clinic's rows.
    """
    return with_loader_criteria(
        ClinicOwned,
        lambda table: table.clinic_id == clinic_id,
        include_aliases=True,
        propagate_to_loaders=False,
    )


@event.listens_for(Session, "transient_to_pending")
def _stamp_clinic(session: Session, row: object) -> None:
    if isinstance(row, ClinicOwned) and session.clinic_id is not None:
        row.clinic_id = session.clinic_id
