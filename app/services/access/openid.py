"""An OpenID Connect client (authorization code flow with PKCE), also used for SMART launches."""

import base64
import hashlib
import hmac
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import quote_plus, urlencode, urlsplit

import httpx
import jwt
from pydantic import BaseModel, Field, RootModel, ValidationError

from app.domain.errors import InvalidInput, NotPermitted, PapillaError, Unavailable
from app.reports.cds_messages import PrefetchedPatient
from app.services.access.cds_clients import ALGORITHMS, CLOCK_SLACK
from app.services.access.providers import Address, Provider
from app.services.access.sign_in import new_token
from app.services.runtime.egress import Egress, Unreachable

_SCOPE, _SMART_SCOPE = "openid profile email", "launch openid fhirUser patient/Patient.read"
_Answer = TypeVar("_Answer", bound=BaseModel)
Claims = dict[str, Any]
LOGINS = "preferred_username", "email", "upn", "unique_name"
"""The token claims that can hold a username, in order of preference. ADFS sends the last two."""
_UNREACHABLE = {
    "name_not_found": "its host name is not found",
    "address_not_allowed": "it is on a private network, which the operator has not allowed",
    "bad_certificate": "its certificate is not trusted",
    "proxy_refused": "the outbound proxy refused the connection",
    "timeout": "it did not answer in time",
}
_NOT_SHOWN = {"nonce", "at_hash", "c_hash", "jti", "sid", "session_state", "_claim_sources"}


class Refused(NotPermitted):
    """A single sign-on attempt was refused. `said` holds the identity provider's error text."""

    def __init__(self, why: str, said: str = "") -> None:
        super().__init__("sign_in_refused", f"{why}.")
        self.said = said[:1000]


class Down(Unavailable):
    """The identity provider is unreachable or has an outage. `said` holds its error text."""

    def __init__(self, why: str, said: str = "") -> None:
        super().__init__("provider_unavailable", f"{why}.")
        self.said = said[:1000]


class Attempt(BaseModel):
    """The state of one single sign-on attempt, kept in a cookie until the browser returns."""

    state: str = Field(default_factory=new_token)
    nonce: str = Field(default_factory=new_token)
    verifier: str = Field(default_factory=new_token, pattern=r"^[\w-]+$")
    to: str = "/ui"
    is_test: bool = False


class _Endpoints(BaseModel):
    authorization_endpoint: Address
    token_endpoint: Address
    issuer: str | None = None
    jwks_uri: Address | None = None
    userinfo_endpoint: Address | None = None
    token_endpoint_auth_methods_supported: list[str] = ["client_secret_basic"]


class _Keys(BaseModel):
    keys: list[dict[str, Any]] = Field(max_length=100)


class Tokens(BaseModel):
    id_token: str
    access_token: str = Field(pattern=r"^[!-~]+$")
    patient: str | None = Field(None, pattern=r"^[A-Za-z0-9-][A-Za-z0-9.-]{0,255}$")


@dataclass(frozen=True)
class Received:
    """The tokens and verified claims that an identity provider returned for one sign-in.

    `sources` holds the claims from the ID token, the user info and the access token, separately.
    `faults` holds the error for each of these sources that could not be read.
    """

    tokens: Tokens
    sources: dict[str, Claims] = field(default_factory=dict)
    faults: dict[str, PapillaError] = field(default_factory=dict)

    @property
    def claims(self) -> Claims:
        """All of the user's claims, merged. If two values conflict, the ID token's is kept."""
        return {k: v for each in reversed(self.sources.values()) for k, v in each.items()}


@dataclass(frozen=True)
class Client:
    """An OpenID Connect client for one identity provider. It calls only that provider's URLs."""

    egress: Egress
    provider: Provider
    redirect_uri: str

    def address(self, attempt: Attempt, launch: str | None) -> str:
        """The identity provider's authorization URL, to which the browser is sent to sign in."""
        own, digest = self.provider.settings, hashlib.sha256(attempt.verifier.encode()).digest()
        scope = own.scope or (_SMART_SCOPE if own.fhir_base_url else _SCOPE)
        if own.fhir_base_url and not launch:
            # A test has no chart open. SMART calls this a standalone launch.
            scope = " ".join(s for s in scope.split() if not s.startswith(("launch", "patient/")))
        asked = {
            "response_type": "code",
            "client_id": own.client_id,
            "redirect_uri": self.redirect_uri,
            "scope": scope,
            "state": attempt.state,
            "nonce": attempt.nonce,
            "code_challenge": base64.urlsafe_b64encode(digest).decode().rstrip("="),
            "code_challenge_method": "S256",
        }
        asked |= {k: v for k, v in {"launch": launch, "aud": own.fhir_base_url}.items() if v}
        return str(httpx.URL(self._endpoints().authorization_endpoint).copy_merge_params(asked))

    def redeem(self, attempt: Attempt, reply: Mapping[str, str]) -> Received:
        """Exchanges an authorization code for tokens, and collects the user's verified claims.

        If the ID token lacks a role or login, the user info and the access token are read too.
        """
        own, code = self.provider.settings, reply.get("code")
        if reply.get("iss", "") not in ("", own.issuer):
            raise Refused(
                "The identity provider's issuer differs from the configured one", reply["iss"]
            )
        if not code:
            raise Refused("The identity provider did not sign you in", _error_in(reply))
        endpoints = self._endpoints()
        found = Received(tokens := self._tokens(endpoints, attempt, code))
        keys = self._fetch(_Keys, endpoints.jwks_uri or self._openid_endpoints().jwks_uri or "")
        found.sources["ID token"] = claims = self._verified(tokens.id_token, keys, own.client_id)
        if not hmac.compare_digest(ascii(claims.get("nonce")), ascii(attempt.nonce)):
            raise Refused("The ID token belongs to another sign-in. Sign in again")
        if own.role_of(claims) and claims.keys() & {*LOGINS, "fhirUser"}:
            return found
        others: dict[str, Callable[[], Claims]] = {}
        if url := endpoints.userinfo_endpoint:
            others["User info"] = lambda: self._fetch(RootModel[Claims], url, _bearer(tokens)).root
        if tokens.access_token.count(".") == 2:  # Otherwise it is no JWT, and holds no claims.
            others["Access token"] = lambda: self._verified(tokens.access_token, keys, None)
        for source, read in others.items():
            try:
                if (more := read()).get("sub") != claims["sub"]:
                    raise Refused("The identity provider sent the details of another person")
                found.sources[source] = more
            except PapillaError as error:
                found.faults[source] = error
        return found

    def shown(self, found: Received, claims: Claims) -> dict[str, str]:
        """Formats a user's claims for an administrator to read, leaving out secrets and tokens."""
        tokens = found.tokens.access_token, found.tokens.id_token
        return {
            self.masked(name): self.masked(_as_text(value), *tokens)
            for name, value in claims.items()
            if name not in _NOT_SHOWN and not name.endswith(("token", "secret"))
        }

    def patient(self, tokens: Tokens) -> PrefetchedPatient | None:
        """Fetches the FHIR Patient whose chart was open when the EHR launched Papilla."""
        if not tokens.patient:
            return None
        url = f"{(self.provider.settings.fhir_base_url or '').rstrip('/')}/Patient/{tokens.patient}"
        headers = _bearer(tokens) | {"Accept": "application/fhir+json"}
        found = self._fetch(PrefetchedPatient, url, headers)
        return found if (found.resource_type, found.id) == ("Patient", tokens.patient) else None

    def _endpoints(self) -> _Endpoints:
        if base := self.provider.settings.fhir_base_url:
            return self._fetch(_Endpoints, f"{base.rstrip('/')}/.well-known/smart-configuration")
        return self._openid_endpoints()

    def _openid_endpoints(self) -> _Endpoints:
        issuer = self.provider.settings.issuer
        found = self._fetch(_Endpoints, f"{issuer.rstrip('/')}/.well-known/openid-configuration")
        if found.issuer != issuer:
            raise Refused(
                "The identity provider's issuer differs from the configured one", found.issuer or ""
            )
        if not found.jwks_uri:
            raise Refused("The identity provider publishes no signing keys (jwks_uri)")
        return found

    def _tokens(self, endpoints: _Endpoints, attempt: Attempt, code: str) -> Tokens:
        client_id, secret = self.provider.settings.client_id, self.provider.client_secret
        form = {"grant_type": "authorization_code", "code": code, "redirect_uri": self.redirect_uri}
        form["code_verifier"] = attempt.verifier
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        if secret and "client_secret_basic" in endpoints.token_endpoint_auth_methods_supported:
            pair = f"{quote_plus(client_id)}:{quote_plus(secret)}".encode()
            headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
        else:
            form |= {"client_id": client_id} | ({"client_secret": secret} if secret else {})
        return self._fetch(Tokens, endpoints.token_endpoint, headers, form)

    def _verified(self, token: str, keys: _Keys, audience: str | None) -> Claims:
        """Verifies a JWT's signature, issuer and intended client, and returns its claims."""
        own = self.provider.settings
        try:
            kid = jwt.get_unverified_header(token).get("kid")
            signing = (k for k in keys.keys if k.get("use", "sig") == "sig")
            key = next(k for k in signing if kid in (None, k.get("kid")))
            claims: Claims = jwt.decode(
                token, jwt.PyJWK(key).key, ALGORITHMS[key["kty"]],
                audience=audience, issuer=own.issuer, leeway=CLOCK_SLACK,
                options={"require": ["exp", "iat", "sub"], "verify_aud": bool(audience)},
            )  # fmt: skip
        except jwt.PyJWTError as error:
            cause = self.masked(str(error))[:100]
            raise Refused(f"The identity provider's token fails a check ({cause})") from None
        except (StopIteration, KeyError, TypeError, ValueError):
            raise Refused("The token is signed with none of the identity provider's keys") from None
        names = ("azp",) if audience else ("azp", "client_id", "appid", "cid")
        holder = next((claims[name] for name in names if name in claims), claims.get("aud"))
        if holder not in (own.client_id, [own.client_id]):
            raise Refused("The sign-in token was issued to another application, not Papilla")
        return claims

    def _fetch(
        self,
        model: type[_Answer],
        url: str,
        headers: Mapping[str, str] = {},
        form: Mapping[str, str] = {},
    ) -> _Answer:
        body, host = urlencode(form).encode() or None, urlsplit(url).hostname
        try:
            answer = self.egress.fetch(url, {"Accept": "application/json", **headers}, body)
        except (Unreachable, InvalidInput) as error:
            why = _UNREACHABLE.get(str(error), "the connection failed")
            raise Down(f"The identity provider at {host} could not be reached: {why}") from None
        if answer.status != 200:
            said = ""
            with suppress(ValidationError):
                said = _error_in(RootModel[Claims].model_validate_json(answer.body).root)
            sent = headers.get("Authorization", "").partition(" ")[2], form.get("code")
            why = f"The identity provider at {host} answered with status {answer.status}"
            kind = Down if answer.status >= 500 or answer.status == 429 else Refused
            raise kind(why, self.masked(said, *sent, form.get("code_verifier")))
        try:
            return model.model_validate_json(answer.body)
        except ValidationError as error:
            part = "".join(map(str, error.errors()[0]["loc"][:1])) or "JSON"
            raise Refused(f"The identity provider's answer has no valid {part}") from None

    def masked(self, text: str, *secrets: str | None) -> str:
        """Hides secrets and repairs broken Unicode in an identity provider's text, for display."""
        for secret in filter(None, (*secrets, self.provider.client_secret)):
            text = text.replace(secret, "[hidden]")
        return text.encode(errors="replace").decode()


def _error_in(reply: Mapping[str, object]) -> str:
    return ": ".join(_as_text(reply[k]) for k in ("error", "error_description") if reply.get(k))


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _bearer(tokens: Tokens) -> dict[str, str]:
    return {"Authorization": f"Bearer {tokens.access_token}"}
