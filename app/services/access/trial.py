"""Tests an identity provider's settings with a trial sign-in, which changes no browser session."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from app.domain.access import Role
from app.domain.errors import NotPermitted, PapillaError
from app.services.access import single_sign_on
from app.services.access.openid import Attempt, Client
from app.storage.database import Database


@dataclass
class Trial:
    """The result of a test sign-in: the login and role the user would get, or the error.

    `claims` holds what each source, such as the ID token, said. `faults` says why a source could
    not be read.
    """

    error: PapillaError | None = None
    role: Role | None = None
    login: str = ""
    values: list[str] = field(default_factory=list)
    claims: dict[str, dict[str, str]] = field(default_factory=dict)
    faults: dict[str, PapillaError] = field(default_factory=dict)


def run(db: Database, client: Client, attempt: Attempt, reply: Mapping[str, str]) -> Trial:
    trial, provider = Trial(), client.provider
    try:
        received = client.redeem(attempt, reply)
        trial.login, _ = single_sign_on.names_of(received.claims)
        trial.values = [client.masked(v) for v in provider.settings.values_in(received.claims)]
        trial.claims = {k: client.shown(received, v) for k, v in received.sources.items()}
        trial.faults = received.faults
        if single_sign_on.is_disabled(db, provider, received.claims):
            raise NotPermitted("disabled", "This person is disabled in Papilla.")
        trial.role = single_sign_on.role_of(provider, received)
    except PapillaError as error:
        trial.error = error
    return trial
