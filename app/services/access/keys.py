"""API keys. A key is shown once; only its hash is kept."""

import hashlib
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel
from sqlalchemy import bindparam, select
from sqlalchemy.exc import IntegrityError

from app.domain.access import ActorKind, Caller, Scope
from app.domain.errors import Conflict, NotAuthenticated, NotFound
from app.domain.inputs.parsing import Name, parse_inputs
from app.storage.base import now
from app.storage.database import EVERY_CLINIC, Database, Session
from app.storage.tables import Actor, Clinic

FIRST_CLINIC = "default"
_SHOWN = len("papilla_") + 8
_BY_HASH = select(Actor).filter_by(secret_sha256=bindparam("hash"))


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
    """Creates a key and returns its secret. The clinic is created too, if it is new."""
    with db.write(EVERY_CLINIC) as session:
        return _add_key(session, clinic_named(session, clinic_name), scopes)


def clinic_named(session: Session, clinic_name: str) -> Clinic:
    """The clinic, which is added if it is new."""
    name = parse_inputs(_ClinicName, {"clinic": clinic_name.strip()}).clinic
    session.add(clinic := session.first(Clinic, name=name) or Clinic(name=name))
    session.flush()
    return clinic


def create_first(db: Database) -> str | None:
    """Creates the first clinic and returns its admin key; None if there is a clinic already."""
    try:
        with db.write(EVERY_CLINIC) as session:
            if session.scalar(select(Clinic.id).limit(1)):
                return None
            return _add_key(session, Clinic(name=FIRST_CLINIC), [Scope.ADMIN])
    except IntegrityError:
        # Another server, started at the same moment, has printed it.
        return None


def create_for(db: Database, caller: Caller, scopes: Iterable[Scope]) -> str:
    with db.write(caller.clinic_id) as session:
        return _add_key(session, session.get_one(Clinic, caller.clinic_id), scopes)


def list_all(db: Database, caller: Caller | None = None) -> list[KeyInfo]:
    """The caller's clinic's keys; for the operator, every clinic's."""
    with db.read(caller.clinic_id if caller else EVERY_CLINIC) as session:
        return [
            KeyInfo(key.name, key.clinic.name, key.scopes, key.created_at, key.revoked_at)
            for key in session.scalars(
                select(Actor).filter_by(kind=ActorKind.KEY).order_by(Actor.created_at)
            )
        ]


def revoke(db: Database, key_or_prefix: str, caller: Caller | None = None) -> None:
    with db.write(caller.clinic_id if caller else EVERY_CLINIC) as session:
        key = find(session, key_or_prefix)
        if key is None:
            raise NotFound("no_such_key", "There is no such key. See `papilla keys list`.")
        if caller and key.id == caller.actor_id:
            raise Conflict(
                "own_key", "You are signed in with this key. Sign in with another first."
            )
        key.revoked_at = key.revoked_at or now()


def find(session: Session, key_or_prefix: str) -> Actor | None:
    return session.first(Actor, kind=ActorKind.KEY, name=key_or_prefix[:_SHOWN])


def authenticate(db: Database, secret: str) -> Caller:
    with db.read(EVERY_CLINIC) as session:
        return caller_of(session.scalar(_BY_HASH, {"hash": digest(secret)}))


def caller_of(key: Actor | None) -> Caller:
    if key is None or key.revoked_at:
        raise NotAuthenticated("invalid_key", "The key is unknown or has been revoked.")
    return Caller(
        key.clinic_id,
        key.id,
        frozenset(map(Scope, key.scopes)),
        key.clinic.timezone,
        key.clinic.catalog_revision,
        ActorKind(key.kind),
        key.label,
    )


def _add_key(session: Session, clinic: Clinic, scopes: Iterable[Scope]) -> str:
    secret = f"papilla_{secrets.token_hex(24)}"
    key = Actor(clinic=clinic, kind=ActorKind.KEY, name=secret[:_SHOWN])
    key.secret_sha256, key.scopes = digest(secret), sorted(set(scopes))
    session.add(key)
    return secret


def digest(secret: str) -> str:
    # The keys are long and random, so a slow password hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()
