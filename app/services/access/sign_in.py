"""Browser sign-in. The cookie holds a random session token, never an API key or a password."""

import secrets
from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta
from uuid import UUID

from sqlalchemy import delete, select

from app.domain.access import ActorKind, Caller, Scope
from app.domain.errors import Conflict, NotAuthenticated, NotPermitted
from app.domain.inputs.filing import trimmed
from app.domain.inputs.parsing import is_plain
from app.services.access import audit, keys, passwords, people
from app.storage import counters
from app.storage.base import now
from app.storage.database import EVERY_CLINIC, Database, Session
from app.storage.tables import Actor, BrowserSession, PatientAlias

_LIFETIME, _LIFETIME_OF_A_LINK = timedelta(hours=10), timedelta(hours=1)
_MOST_ACCOUNTS_PER_LOGIN = 20
_MOST_REFUSALS, _REFUSALS_WITHIN = 5, timedelta(minutes=5)


def new_token() -> str:
    return secrets.token_urlsafe(32)


def with_key(db: Database, key: str) -> str:
    try:
        (caller := keys.authenticate(db, key.strip())).require(Scope.READ)
    except (NotAuthenticated, NotPermitted):
        with db.read(EVERY_CLINIC) as session:
            known = session.first(Actor, secret_sha256=keys.digest(key.strip()))
        # A revoked key must not be able to fill the audit trail.
        until = now() + _REFUSALS_WITHIN
        if known and counters.add(db, f"refusals {known.id}", 1, until) <= _MOST_REFUSALS:
            _record_failure(db, [known])
        raise
    with db.write(caller.clinic_id) as session:
        return start(session, caller.actor_id)


def with_password(db: Database, login: str, password: str, clinic_name: str = "") -> str:
    """Signs a user in by login and password, and returns the session token.

    `clinic_name` is needed only if the same login and password are valid in several clinics.
    """
    identity = people.identity_of(login[:200] if is_plain(login) else "")
    with db.read(EVERY_CLINIC) as session:
        named = select(Actor).filter_by(identity=identity)
        every = session.scalars(named.order_by(Actor.created_at)).all()
    clinic_name = clinic_name.strip().casefold()[:200] if is_plain(clinic_name) else ""
    wanted = [p for p in every if clinic_name in ("", p.clinic.name.casefold())]
    enabled = [person for person in wanted if not person.revoked_at][:_MOST_ACCOUNTS_PER_LOGIN]
    found = passwords.matching_accounts(db, f"{identity} {clinic_name}", password, enabled)
    if found[1:]:
        raise Conflict("several_clinics", "Several clinics have this login. Enter your clinic.")
    if found:
        with db.write(found[0].clinic_id) as session:
            # An admin may have changed it while it was being checked.
            if session.first(Actor, id=found[0].id, password_hash=found[0].password_hash):
                return start(session, found[0].id)
    _record_failure(db, wanted[:_MOST_ACCOUNTS_PER_LOGIN])
    raise NotAuthenticated("wrong_password", "The login or the password is wrong.")


def start(session: Session, actor_id: UUID, only_patient: UUID | None = None) -> str:
    audit.record_for_clinic(session, session.get_one(Actor, actor_id), "sign_in.started")
    return _add(session, actor_id, only_patient)


def ticket(session: Session, actor_id: UUID, patient_id: UUID) -> str:
    """Makes the one-time token for a CDS Hooks card's link. The link opens only one patient."""
    return _add(session, actor_id, patient_id, is_ticket=True)


def with_ticket(db: Database, clinic_id: UUID, secret: str) -> str | None:
    used = delete(BrowserSession).filter_by(sha256=keys.digest(secret), ticket=True)
    live = used.where(BrowserSession.expires_at > now())
    with db.write(clinic_id) as session:
        taken = session.execute(live.returning(BrowserSession.actor_id, BrowserSession.patient_id))
        return start(session, *found) if (found := taken.first()) else None


def authenticate(db: Database, token: str) -> Caller:
    query = select(Actor, BrowserSession.patient_id).join(BrowserSession)
    live = query.filter_by(sha256=keys.digest(token), ticket=None)
    with db.read(EVERY_CLINIC) as session:
        if found := session.execute(live.where(BrowserSession.expires_at > now())).first():
            if found[0].kind == ActorKind.EHR_USER:
                # They are trusted only as long as the key or EHR that named them.
                keys.caller_of(session.get(Actor, found[0].source_id))
                if people.is_disabled(session, found[0].known_as or ()):
                    raise NotAuthenticated("signed_out", "Your access to Papilla is disabled.")
            return replace(keys.caller_of(found[0]), only_patient=found[1])
    raise NotAuthenticated("signed_out", "You are signed out. Sign in again.")


def require_own_patient(db: Database, caller: Caller, number: str) -> None:
    """Keeps a user who came by an EHR's link from opening any patient but the linked one.

    The error is the same for known and unknown ids, so it does not reveal which patients exist.
    """
    with db.read(caller.clinic_id) as session:
        own = session.scalars(
            select(PatientAlias.external_id).filter_by(patient_id=caller.only_patient)
        )
        if trimmed(number) not in map(trimmed, own.all()):
            raise audit.outside_linked_patient()


def end(db: Database, token: str, next_token: str = "") -> None:
    """Ends a browser session. Audits a sign-out, unless the same user has just signed in again."""
    with db.write(EVERY_CLINIC) as session:
        old, new = (
            session.first(BrowserSession, sha256=keys.digest(each)) for each in (token, next_token)
        )
        if old and old.expires_at > now() and not (new and new.actor_id == old.actor_id):
            audit.record_for_clinic(session, session.get_one(Actor, old.actor_id), "sign_in.ended")
        session.execute(delete(BrowserSession).filter_by(sha256=keys.digest(token)))


def _record_failure(db: Database, tried_as: Iterable[Actor]) -> None:
    """Audits a failed sign-in. Unknown logins are left out, as they may be mistyped passwords."""
    # Waiting for the disk would show which logins exist.
    with db.write_lightly() as session:
        for actor in tried_as:
            audit.record_for_clinic(session, actor, "sign_in.failed")


def _add(session: Session, actor_id: UUID, patient_id: UUID | None, is_ticket: bool = False) -> str:
    session.lock("sign-ins")
    session.execute(delete(BrowserSession).where(BrowserSession.expires_at < now()))
    token, until = new_token(), now() + (_LIFETIME_OF_A_LINK if patient_id else _LIFETIME)
    own = {"actor_id": actor_id, "patient_id": patient_id, "ticket": is_ticket or None}
    session.add(BrowserSession(sha256=keys.digest(token), expires_at=until, **own))
    return token
