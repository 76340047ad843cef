"""Hashes and checks users' passwords with Argon2id, and limits repeated wrong guesses."""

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

_MAX_WRONG_TRIES, _PAUSE_MINUTES = 5, 5
# These are the Argon2id costs that OWASP recommends.
_HASHER = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)
_HASHING = threading.Semaphore(2)


def new() -> str:
    return secrets.token_urlsafe(15)


def hashed(password: str) -> str:
    with _HASHING:
        return _HASHER.hash(unicodedata.normalize("NFKC", password))


def matching_accounts(
    db: Database, asked_for: str, password: str, people: Sequence[Actor]
) -> list[Actor]:
    """Returns the accounts whose password matches, and counts wrong guesses.

    One login can have accounts in several clinics. An unknown login takes as long to check as a
    real one, and is locked out in the same way, so an attacker cannot tell which logins exist.
    """
    until = now() + timedelta(minutes=_PAUSE_MINUTES)
    found, missed, is_paused = [], [], False
    for person in list[Actor | None](people) or [None]:
        counter = _counter(str(person.id) if person else asked_for)
        if counters.add(db, counter, 1, until) > _MAX_WRONG_TRIES:
            is_paused = True
        elif _matches((person and person.password_hash) or _decoy_hash(), password) and person:
            counters.add(db, counter, -1, until)
            found.append(person)
        else:
            missed.append(counter)
    for counter in missed if found else ():
        # Signing in to one clinic is no guess at the same login in another. A password's first use
        # counts all the same, or its owner could guess freely by changing it.
        tried = _counter(f"{counter} {found[0].password_hash}")
        if counters.add(db, tried, 1, now() + timedelta(days=90)) > 1:
            counters.add(db, counter, -1, until)
    if is_paused and not found:
        detail = f"There were too many wrong passwords. Wait {_PAUSE_MINUTES} minutes."
        raise TooMany("too_many_tries", detail)
    return found


def clear_wrong_tries(db: Database, person: Actor) -> None:
    counters.clear(db, _counter(str(person.id)))


def _matches(stored: str, password: str) -> bool:
    with suppress(VerificationError), _HASHING:
        return is_plain(password) and _HASHER.verify(
            stored, unicodedata.normalize("NFKC", password)
        )
    return False


@cache
def _decoy_hash() -> str:
    return hashed(new())


def _counter(whose: str) -> str:
    return f"passwords {keys.digest(whose)}"
