"""API keys. A key is shown once; only its hash is kept."""

import hashlib
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel
from sqlalchemy import bindparam, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from app.domain.access import Caller, Scope
from app.domain.errors import NotAuthenticated, NotFound
from app.domain.inputs.parsing import Name, parse_inputs
from app.storage.base import now
from app.storage.database import EVERY_CLINIC, Database
from app.storage.tables import ApiKey, Clinic

FIRST_CLINIC = "default"
_BY_HASH = select(ApiKey).filter_by(sha256=bindparam("hash"))


@dataclass(frozen=True)
class KeyInfo:
    prefix: str
    clinic: str
    scopes: list[str]
    created_at: datetime
    revoked_at: datetime | None


class _ClinicName(BaseModel):
    clinic: Name


def create(db: Database, clinic_name: str, scopes: Iterable[Scope]) -> str:
    """Creates the clinic too, if it is new."""
    name = parse_inputs(_ClinicName, {"clinic": clinic_name.strip()}).clinic
    with db.write(EVERY_CLINIC) as session:
        clinic = session.scalar(select(Clinic).filter_by(name=name)) or Clinic(name=name)
        return add_key(session, clinic, scopes)


def create_first(db: Database) -> str | None:
    """An admin key, if the database has no clinic yet."""
    try:
        with db.write(EVERY_CLINIC) as session:
            if session.scalar(select(Clinic.id).limit(1)):
                return None
            return add_key(session, Clinic(name=FIRST_CLINIC), [Scope.ADMIN])
    except IntegrityError:
        # Another server, started at the same moment, has printed it.
        return None


def list_all(db: Database) -> list[KeyInfo]:
    with db.read(EVERY_CLINIC) as session:
        return [
            KeyInfo(key.prefix, key.clinic.name, key.scopes, key.created_at, key.revoked_at)
            for key in session.scalars(select(ApiKey).order_by(ApiKey.created_at))
        ]


def revoke(db: Database, key_or_prefix: str) -> None:
    with db.write(EVERY_CLINIC) as session:
        key = session.scalar(select(ApiKey).filter_by(prefix=prefix_of(key_or_prefix)))
        if key is None:
            raise NotFound("no_such_key", "There is no such key. See `papilla keys list`.")
        key.revoked_at = key.revoked_at or now()


def authenticate(db: Database, secret: str) -> Caller:
    with db.read(EVERY_CLINIC) as session:
        return caller_of(session.scalar(_BY_HASH, {"hash": digest(secret)}))


def caller_of(key: ApiKey | None) -> Caller:
    if key is None or key.revoked_at:
        raise NotAuthenticated("invalid_key", "The key is unknown or has been revoked.")
    return Caller(
        key.clinic_id,
        key.id,
        frozenset(map(Scope, key.scopes)),
        key.clinic.timezone,
        key.clinic.catalog_revision,
    )


def add_key(session: Session, clinic: Clinic, scopes: Iterable[Scope]) -> str:
    secret = f"papilla_{secrets.token_hex(24)}"
    session.add(
        ApiKey(
            clinic=clinic,
            prefix=prefix_of(secret),
            sha256=digest(secret),
            scopes=sorted(set(scopes)),
        )
    )
    return secret


def prefix_of(key: str) -> str:
    return key[: len("papilla_") + 8]


def digest(secret: str) -> str:
    # The keys are long and random, so a slow password hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()
