"""Local passwords. Only an Argon2id hash is kept, and guessing is throttled."""

import secrets
import threading
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cache
from typing import Annotated

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from pydantic import AfterValidator, Field

from app.domain.errors import TooMany
from app.domain.inputs.parsing import is_plain, plain_text
from app.services.access import keys
from app.storage import counters
from app.storage.base import now
from app.storage.database import Database
from app.storage.tables import Actor

Password = Annotated[str, Field(min_length=12, max_length=256), AfterValidator(plain_text)]

_TRIES, _PAUSE_MINUTES = 5, 5
_HASHER = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)
"""The settings that OWASP recommends."""

_HASHING = threading.Semaphore(2)


def new() -> str:
    return secrets.token_urlsafe(15)


def hashed(password: str) -> str:
    with _HASHING:
        return _HASHER.hash(unicodedata.normalize("NFKC", password))


def holders(db: Database, identity: str, password: str, people: Sequence[Actor]) -> list[Actor]:
    """Those of `people` whose password this is. An unknown login takes as long, and counts too."""
    until = now() + timedelta(minutes=_PAUSE_MINUTES)
    if counters.add(db, _counter(identity), 1, until) > _TRIES:
        detail = f"There were too many wrong passwords. Wait {_PAUSE_MINUTES} minutes."
        raise TooMany("too_many_tries", detail)
    if not people:
        _matches(_of_nobody(), password)
    found = [each for each in people if _matches(each.password_hash or _of_nobody(), password)]
    if found:
        # Only this try is taken back, or a namesake in another clinic could clear the others.
        counters.add(db, _counter(identity), -1, until)
    return found


def forgive(db: Database, identity: str) -> None:
    counters.clear(db, _counter(identity))


def _matches(stored: str, password: str) -> bool:
    with suppress(VerificationError), _HASHING:
        return is_plain(password) and _HASHER.verify(
            stored, unicodedata.normalize("NFKC", password)
        )
    return False


@cache
def _of_nobody() -> str:
    return hashed(new())


def _counter(identity: str) -> str:
    return f"passwords {keys.digest(identity)}"
