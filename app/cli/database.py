"""`papilla migrate`, `backup`, `restore` and `export`, and how commands open the database."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from app.domain.errors import Unavailable
from app.settings import Settings
from app.storage import backups, schema
from app.storage.database import Database


def migrate() -> None:
    """Bring the database up to this version's schema."""
    with migrated_database(Settings()):
        typer.echo("The database is up to date.")


def backup(file: Annotated[Path, typer.Argument(dir_okay=False)]) -> None:
    """Write the whole database to a new file, while the service runs."""
    with closing(Database(Settings().database)) as db:
        typer.echo(f"Wrote {backups.back_up(db, file)} exams to {file}. It holds patient data.")


def restore(file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)]) -> None:
    """Fill an empty database, SQLite or PostgreSQL, from a backup of either."""
    with migrated_database(Settings()) as db:
        typer.echo(f"Restored {backups.restore(db, file)} exams.")


def export(
    folder: Annotated[Path, typer.Argument(file_okay=False, metavar="DIR")],
    clinic: Annotated[str, typer.Option()],
    study: Annotated[str, typer.Option(help="Each study gets other pseudonyms and dates.")] = "",
) -> None:
    """Write a clinic's data for research, with pseudonyms and moved dates."""
    from app.services.access import clinics
    from app.services.outputs import research
    from app.services.runtime.context import Context

    with migrated_database(Settings()) as db:
        context, caller = Context(db, lambda ticket: None), clinics.operator(db, clinic)
        count = research.export(context, caller, folder, study)
    typer.echo(f"Wrote {count} patients to {folder}. dictionary.csv describes each column.")


@contextmanager
def migrated_database(settings: Settings) -> Iterator[Database]:
    with closing(Database(settings.database)) as db:
        try:
            schema.migrate(db)
        except Unavailable as error:
            cause = str(getattr(error.__cause__, "orig", "")).partition("\n")[0]
            raise Unavailable(error.code, f"{error} {cause}") from None
        yield db
