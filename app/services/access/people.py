"""Creates and changes a clinic's user accounts and their roles."""

import unicodedata
from collections.abc import Collection
from datetime import datetime
from typing import Annotated
from uuid import UUID

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StrictBool
from sqlalchemy import delete, select

from app.domain.access import ActorKind, Caller, Role
from app.domain.errors import Conflict, InvalidInput
from app.domain.exam import Page
from app.domain.inputs.parsing import Name, folded
from app.services.access import audit, passwords
from app.services.access.passwords import Password
from app.services.runtime.stale_forms import Shown, require_unchanged
from app.storage.base import now
from app.storage.database import Database, Session
from app.storage.tables import Actor, BrowserSession

SpelledRole = Annotated[Role, BeforeValidator(folded)]


class NewUser(BaseModel):
    model_config = ConfigDict(extra="forbid")

    login: Annotated[Name, AfterValidator(str.strip)]
    role: SpelledRole
    name: Name | None = None
    password: Password | None = Field(None, description="Omit the password to have one generated.")


class UserPatch(BaseModel):
    """The user's fields to change. Setting a password or disabling the user ends their sessions."""

    model_config = ConfigDict(extra="forbid")

    role: SpelledRole | None = None
    name: Name | None = None
    password: Password | None = None
    disabled: StrictBool | None = None


class User(BaseModel):
    id: UUID
    login: str
    name: str | None
    role: Role
    disabled: bool
    identity_provider: UUID | None = Field(
        description="The single sign-on provider's id. Null for a user with a password."
    )
    created_at: datetime


class CreatedUser(User):
    password: str | None = Field(description="The generated password, which is not shown again.")


def identity_of(login: str) -> str:
    return f"login {unicodedata.normalize('NFKC', login).strip().casefold()}"


def create(db: Database, caller: Caller, wanted: NewUser) -> CreatedUser:
    made, identity = None if wanted.password else passwords.new(), identity_of(wanted.login)
    password_hash = passwords.hashed(wanted.password or made or "")
    with db.write(caller.clinic_id, alone=True) as session:
        if session.first(Actor, identity=identity):
            raise Conflict("login_in_use", "The clinic already has a user with this login.")
        person = Actor(kind=ActorKind.PERSON, identity=identity, name=wanted.login)
        person.full_name, person.password_hash = wanted.name, password_hash
        _give_role(person, wanted.role)
        session.add(person)
        session.flush()
        audit.record_for_clinic(
            session, caller, "user.added", person.name, after=_audited_fields(person)
        )
        return CreatedUser(**vars(_view(person)), password=made)


def list_all(db: Database, caller: Caller) -> Page[User]:
    everyone = select(Actor).filter_by(kind=ActorKind.PERSON).order_by(Actor.name, Actor.id)
    with db.read(caller.clinic_id) as session:
        return Page(items=list(map(_view, session.scalars(everyone))))


def get(db: Database, caller: Caller, user_id: UUID) -> User:
    with db.read(caller.clinic_id) as session:
        return _view(_find(session, id=user_id))


def with_login(db: Database, caller: Caller, login: str) -> User:
    with db.read(caller.clinic_id) as session:
        return _view(_find(session, identity=identity_of(login)))


def change(
    db: Database, caller: Caller, user_id: UUID, patch: UserPatch, shown: Shown | None = None
) -> User:
    password_hash = patch.password and passwords.hashed(patch.password)
    with db.write(caller.clinic_id, alone=True) as session:
        person = _find(session, id=user_id)
        require_unchanged(shown, vars(_view(person)))
        before = _audited_fields(person)
        is_new_role = patch.role not in (None, person.role)
        if user_id == caller.actor_id and (patch.disabled or is_new_role):
            raise Conflict("own_user", "Only another admin can disable you or change your role.")
        if person.source_id and (patch.password or is_new_role):
            detail = "This user's password and role are set at their identity provider, not here."
            raise Conflict("single_sign_on", detail)
        if patch.role:
            _give_role(person, patch.role)
        if "name" in patch.model_fields_set:
            person.full_name = patch.name
        if patch.disabled is not None:
            person.revoked_at = (person.revoked_at or now()) if patch.disabled else None
        person.password_hash = password_hash or person.password_hash
        if patch.disabled or patch.password:
            for same in _accounts_of_same_person(session, person):
                sign_out(session, same)
        after = _audited_fields(person)
        audit.record_for_clinic(session, caller, "user.changed", person.name, before, after)
    if patch.password:
        passwords.clear_wrong_tries(db, person)
    return _view(person)


def change_own_password(db: Database, caller: Caller, old: str, new: UserPatch) -> None:
    with db.read(caller.clinic_id) as session:
        person = _find(session, id=caller.actor_id)
    if not (person.source_id or passwords.matching_accounts(db, "", old, [person])):
        raise InvalidInput("invalid_fields", "The present password is wrong. Type it again.")
    change(db, caller, person.id, UserPatch(password=new.password))


def is_disabled(session: Session, known_as: Collection[str]) -> bool:
    """True if a disabled user has any of these identifiers, whichever provider the user is from."""
    disabled = select(Actor.known_as).where(
        Actor.revoked_at.is_not(None), Actor.known_as.is_not(None)
    )
    return any(not set(known_as).isdisjoint(each or ()) for each in session.scalars(disabled))


def admit_as(session: Session, person: Actor, role: Role) -> None:
    """Saves a user from an identity provider with this role.

    Audits a new user or a changed role.
    """
    before = {"role": person.role} if person.role else None
    _give_role(person, role)
    session.add(person)
    session.flush()
    action = "user.changed" if before else "user.added"
    audit.record_for_clinic(session, person, action, person.name, before, {"role": role})


def _audited_fields(person: Actor) -> dict[str, object]:
    """The user attributes whose changes are audited. The password hash is masked when stored."""
    own = {"name": person.full_name, "role": person.role, "disabled": bool(person.revoked_at)}
    return {**own, "password": person.password_hash}


def _give_role(person: Actor, role: Role) -> None:
    person.role, person.scopes = role, list(role.scopes)


def sign_out(session: Session, person: Actor) -> None:
    session.execute(delete(BrowserSession).filter_by(actor_id=person.id))


def _accounts_of_same_person(session: Session, person: Actor) -> list[Actor]:
    known_as = set(person.known_as or ())
    others = session.scalars(select(Actor).where(Actor.known_as.is_not(None))) if known_as else ()
    return [person, *(each for each in others if known_as.intersection(each.known_as or ()))]


def _find(session: Session, **columns: object) -> Actor:
    return session.require(Actor, "user", kind=ActorKind.PERSON, **columns)


def _view(person: Actor) -> User:
    return User(
        id=person.id, login=person.name, name=person.full_name, role=Role(person.role or ""),
        disabled=bool(person.revoked_at), identity_provider=person.source_id,
        created_at=person.created_at,
    )  # fmt: skip
