"""Signing in from a browser. The cookie holds a token of its own, never the key."""

import secrets
from datetime import timedelta

from sqlalchemy import delete, select

from app.domain.access import Caller, Scope
from app.domain.errors import NotAuthenticated
from app.services.access import keys
from app.storage.base import now
from app.storage.database import EVERY_CLINIC, Database
from app.storage.tables import Actor, BrowserSession

_LIFETIME = timedelta(hours=10)


def new_token() -> str:
    return secrets.token_urlsafe(32)


def start(db: Database, key: str) -> str:
    caller, token = keys.authenticate(db, key.strip()), new_token()
    caller.require(Scope.READ)
    with db.write(caller.clinic_id) as session:
        session.execute(delete(BrowserSession).where(BrowserSession.expires_at < now()))
        session.add(
            BrowserSession(
                sha256=keys.digest(token), actor_id=caller.actor_id, expires_at=now() + _LIFETIME
            )
        )
    return token


def authenticate(db: Database, token: str) -> Caller:
    live = BrowserSession.sha256 == keys.digest(token), BrowserSession.expires_at > now()
    with db.read(EVERY_CLINIC) as session:
        if key := session.scalar(select(Actor).join(BrowserSession).where(*live)):
            return keys.caller_of(key)
    raise NotAuthenticated("signed_out", "You are signed out. Sign in again.")


def end(db: Database, token: str) -> None:
    with db.write(EVERY_CLINIC) as session:
        session.execute(delete(BrowserSession).filter_by(sha256=keys.digest(token)))
