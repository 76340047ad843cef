"""The database, as commands open it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from app.domain.errors import Unavailable
from app.settings import Settings
from app.storage.database import Database
from app.storage.schema import migrate


@contextmanager
def migrated_database(settings: Settings) -> Iterator[Database]:
    with closing(Database(settings.database)) as db:
        try:
            migrate(db)
        except Unavailable as error:
            cause = str(getattr(error.__cause__, "orig", "")).partition("\n")[0]
            raise Unavailable(error.code, f"{error} {cause}") from None
        yield db
