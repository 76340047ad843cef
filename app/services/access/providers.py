"""Stores a clinic's OpenID Connect providers, and the EHRs that may launch Papilla by SMART."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Annotated, Any, Self
from urllib.parse import urlsplit
from uuid import UUID

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator
from sqlalchemy import select

from app.domain.access import Caller, Role
from app.domain.errors import Conflict, NotFound
from app.domain.inputs.parsing import Name, is_plain
from app.services.access import audit, people
from app.services.access.people import SpelledRole
from app.services.runtime.context import Context
from app.storage.base import now
from app.storage.database import EVERY_CLINIC, Database, Session
from app.storage.tables import Actor, Clinic, IdentityProvider

_MOST = 20
ORIGIN = r"https?://[A-Za-z0-9.-]{1,200}(?::[0-9]{1,5})?"


def _require_https(url: str) -> str:
    parts = urlsplit(url)
    is_loopback = parts.hostname == "localhost"
    with suppress(ValueError):
        is_loopback = ip_address(parts.hostname or "").is_loopback
    if not (
        parts.hostname and (parts.scheme == "https" or (parts.scheme == "http" and is_loopback))
    ):
        raise ValueError("must be an https address")
    return url


Address = Annotated[str, Field(pattern=r"^[!-~]{1,1000}$"), AfterValidator(_require_https)]
Origin = Annotated[str, Field(pattern=f"^{ORIGIN}/?$"), AfterValidator(_require_https)]
Credential = Annotated[str, Field(pattern=r"^[ -~]{1,1000}$")]


class ProviderSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: Name = Field(description="The identity provider's name on the sign-in page.")
    issuer: Address = Field(description="The `iss` claim of the provider's ID tokens.")
    client_id: Credential
    scope: Credential | None = Field(
        None, description="OAuth scopes to request instead of the defaults."
    )
    role_claim: Name = Field(
        "roles",
        description="The token claim that lists a user's groups. Name a nested claim with dots, "
        "as in `realm_access.roles`.",
    )
    roles: dict[Name, SpelledRole] = Field(
        {}, max_length=100, description="The Papilla role for each value of `role_claim`."
    )
    default_role: SpelledRole | None = Field(
        None, description="The role for users with no match in `roles`. If null, they are refused."
    )
    fhir_base_url: Address | None = Field(
        None, description="For SMART launches: the EHR's FHIR base URL, which it sends as `iss`."
    )
    frame_origins: list[Origin] = Field(
        [], max_length=10, description="For SMART launches: sites that may embed Papilla."
    )

    @model_validator(mode="after")
    def _admits_someone(self) -> Self:
        if not (self.roles or self.default_role):
            raise ValueError("roles is missing, so nobody could sign in")
        return self

    def values_in(self, claims: Mapping[str, Any]) -> list[str]:
        """The user's groups or roles, as listed in the token claim that `role_claim` names."""
        found: object = claims
        for part in [self.role_claim] if self.role_claim in claims else self.role_claim.split("."):
            found = found.get(part) if isinstance(found, dict) else None
        values = found if isinstance(found, list) else [found]
        return [each for each in values if isinstance(each, str)]

    def role_of(self, claims: Mapping[str, Any]) -> Role | None:
        """The highest Papilla role that a user's token claims map to, or None."""
        given = [self.roles[each] for each in self.values_in(claims) if each in self.roles]
        return max(given, key=list(Role).index, default=None)


class NewProvider(ProviderSettings):
    client_secret: Credential | None = Field(
        None, description="The OAuth client secret, never shown. Omit it to keep the stored one."
    )


@dataclass(frozen=True)
class Provider:
    id: UUID
    clinic_id: UUID
    settings: ProviderSettings
    client_secret: str | None


def save(context: Context, caller: Caller, sent: NewProvider, provider_id: UUID | None) -> Provider:
    """Adds or replaces an identity provider, and signs its users out so that new rules apply."""
    for url in filter(None, (sent.issuer, sent.fhir_base_url)):
        context.egress.check(url)
    with context.write(caller.clinic_id, alone=True) as session:
        if not provider_id and len(session.scalars(select(IdentityProvider.id)).all()) >= _MOST:
            detail = f"A clinic can have at most {_MOST} identity providers. Delete one first."
            raise Conflict("too_many_providers", detail)
        row = _find(session, provider_id) if provider_id else IdentityProvider(settings={})
        before = _audited_fields(row) if provider_id else None
        # A secret must not follow a provider to another address.
        addresses = sent.issuer, sent.fhir_base_url
        has_moved = addresses != (row.settings.get("issuer"), row.settings.get("fhir_base_url"))
        if has_moved or "client_secret" in sent.model_fields_set:
            row.client_secret = sent.client_secret
        row.settings = sent.model_dump(mode="json", exclude={"client_secret"})
        row.fhir_base_url = sent.fhir_base_url and sent.fhir_base_url.rstrip("/")
        session.add(row)
        session.flush()
        action = "provider.changed" if provider_id else "provider.added"
        audit.record_for_clinic(session, caller, action, sent.name, before, _audited_fields(row))
        for person in _people(session, row):
            people.sign_out(session, person)
        return _view(row)


def list_all(db: Database, caller: Caller) -> list[Provider]:
    with db.read(caller.clinic_id) as session:
        rows = session.scalars(select(IdentityProvider).order_by(IdentityProvider.created_at))
        return list(map(_view, rows))


def get(db: Database, provider_id: UUID, caller: Caller | None = None) -> Provider:
    """Finds an identity provider in the caller's clinic, or in any clinic if there is no caller."""
    with db.read(caller.clinic_id if caller else EVERY_CLINIC) as session:
        return _view(_find(session, provider_id))


def delete(context: Context, caller: Caller, provider_id: UUID) -> None:
    """Deletes an identity provider, and disables the accounts that were made through it.

    This does not bar the same people from signing in through another provider.
    """
    with context.write(caller.clinic_id, alone=True) as session:
        for person in _people(session, row := _find(session, provider_id)):
            if not person.revoked_at:
                person.revoked_at, person.known_as = now(), None
            people.sign_out(session, person)
        name = row.settings["name"]
        audit.record_for_clinic(session, caller, "provider.deleted", name, _audited_fields(row))
        session.delete(row)


def offered(db: Database) -> list[tuple[UUID, str, str]]:
    """The identity providers to list on the sign-in page, as (id, name, clinic name)."""
    query = select(IdentityProvider, Clinic.name).filter_by(fhir_base_url=None).join(Clinic)
    with db.read(EVERY_CLINIC) as session:
        rows = session.execute(query.order_by(Clinic.name, IdentityProvider.created_at))
        return [(row.id, row.settings["name"], clinic) for row, clinic in rows]


def of_ehr(session: Session, fhir_base_url: str) -> list[Provider]:
    wanted = fhir_base_url.rstrip("/") if is_plain(fhir_base_url) else ""
    return list(
        map(_view, session.scalars(select(IdentityProvider).filter_by(fhir_base_url=wanted)))
    )


def for_launch(db: Database, fhir_base_url: str, provider_id: UUID | None) -> Provider:
    with db.read(EVERY_CLINIC) as session:
        found = [p for p in of_ehr(session, fhir_base_url) if provider_id in (None, p.id)]
    if found[1:]:
        detail = "Several clinics use this EHR. Set your clinic's Papilla launch URL in the EHR."
        raise Conflict("several_clinics", detail)
    if not found:
        raise NotFound("unknown_ehr", "This EHR is not registered with Papilla. Ask an admin.")
    return found[0]


def _people(session: Session, provider: IdentityProvider) -> list[Actor]:
    return list(session.scalars(select(Actor).filter_by(source_id=provider.id)))


def _find(session: Session, provider_id: UUID) -> IdentityProvider:
    return session.require(IdentityProvider, "provider", id=provider_id)


def _audited_fields(row: IdentityProvider) -> audit.State:
    return dict(_view(row).settings, client_secret=row.client_secret)


def _view(row: IdentityProvider) -> Provider:
    return Provider(row.id, row.clinic_id, ProviderSettings(**row.settings), row.client_secret)
