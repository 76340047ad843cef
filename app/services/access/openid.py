"""The client's side of OpenID Connect's code flow, with PKCE, and of a SMART launch."""

import base64
import hashlib
import hmac
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote_plus, urlencode

import httpx
import jwt
from pydantic import BaseModel, Field, RootModel, ValidationError

from app.domain.errors import NotPermitted, Unavailable
from app.reports.cds_messages import PrefetchedPatient
from app.services.access.cds_clients import ALGORITHMS, CLOCK_SLACK
from app.services.access.providers import Address, Provider
from app.services.access.sign_in import new_token
from app.services.runtime.egress import Egress, Unreachable

_SCOPE, _SMART_SCOPE = "openid profile email", "launch openid fhirUser patient/Patient.read"
_Answer = TypeVar("_Answer", bound=BaseModel)
Claims = dict[str, Any]


class Attempt(BaseModel):
    """What a browser keeps while it is away at the provider."""

    state: str = Field(default_factory=new_token)
    nonce: str = Field(default_factory=new_token)
    verifier: str = Field(default_factory=new_token, pattern=r"^[\w-]+$")
    to: str = "/ui"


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
class Client:
    """Talks to one registered provider, and to no address but those that it publishes."""

    egress: Egress
    provider: Provider
    redirect_uri: str

    def address(self, attempt: Attempt, launch: str | None) -> str:
        """Where to send the browser."""
        own, digest = self.provider.settings, hashlib.sha256(attempt.verifier.encode()).digest()
        asked = {
            "response_type": "code",
            "client_id": own.client_id,
            "redirect_uri": self.redirect_uri,
            "scope": own.scope or (_SMART_SCOPE if own.fhir_base_url else _SCOPE),
            "state": attempt.state,
            "nonce": attempt.nonce,
            "code_challenge": base64.urlsafe_b64encode(digest).decode().rstrip("="),
            "code_challenge_method": "S256",
        }
        asked |= {"launch": launch, "aud": own.fhir_base_url or ""} if launch else {}
        return str(httpx.URL(self._endpoints().authorization_endpoint).copy_merge_params(asked))

    def redeem(self, attempt: Attempt, code: str) -> tuple[Claims, Tokens]:
        """Trades the code for tokens, and returns the verified claims of the person."""
        endpoints = self._endpoints()
        tokens = self._tokens(endpoints, attempt, code)
        keys = self._ask(_Keys, endpoints.jwks_uri or self._openid_endpoints().jwks_uri or "")
        claims = self._verified(tokens.id_token, keys)
        if not hmac.compare_digest(ascii(claims.get("nonce")), ascii(attempt.nonce)):
            raise _refused("its token belongs to another sign-in")
        if endpoints.userinfo_endpoint and not self.provider.settings.role_of(claims):
            # Some providers give groups only there.
            with suppress(NotPermitted):
                more = self._ask(
                    RootModel[Claims], endpoints.userinfo_endpoint, _bearer(tokens)
                ).root
                claims = more | claims if more.get("sub") == claims["sub"] else claims
        return claims, tokens

    def patient(self, tokens: Tokens) -> PrefetchedPatient | None:
        """The patient whose chart is open."""
        if not tokens.patient:
            return None
        url = f"{(self.provider.settings.fhir_base_url or '').rstrip('/')}/Patient/{tokens.patient}"
        headers = _bearer(tokens) | {"Accept": "application/fhir+json"}
        found = self._ask(PrefetchedPatient, url, headers)
        return found if (found.resource_type, found.id) == ("Patient", tokens.patient) else None

    def _endpoints(self) -> _Endpoints:
        if base := self.provider.settings.fhir_base_url:
            return self._ask(_Endpoints, f"{base.rstrip('/')}/.well-known/smart-configuration")
        return self._openid_endpoints()

    def _openid_endpoints(self) -> _Endpoints:
        issuer = self.provider.settings.issuer
        found = self._ask(_Endpoints, f"{issuer.rstrip('/')}/.well-known/openid-configuration")
        if found.issuer != issuer or not found.jwks_uri:
            raise _refused("the provider names another issuer than the registered one, or no keys")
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
        return self._ask(Tokens, endpoints.token_endpoint, headers, urlencode(form).encode())

    def _verified(self, token: str, keys: _Keys) -> Claims:
        own = self.provider.settings
        try:
            kid = jwt.get_unverified_header(token).get("kid")
            signing = (k for k in keys.keys if k.get("use", "sig") == "sig")
            key = next(k for k in signing if kid in (None, k.get("kid")))
            claims: Claims = jwt.decode(
                token, jwt.PyJWK(key).key, ALGORITHMS[key["kty"]],
                audience=own.client_id, issuer=own.issuer, leeway=CLOCK_SLACK,
                options={"require": ["exp", "iat", "sub"]},
            )  # fmt: skip
        except (jwt.PyJWTError, StopIteration, KeyError, TypeError, ValueError) as error:
            raise _refused(f"its token fails its checks ({type(error).__name__})") from None
        is_shared = isinstance(claims["aud"], list) and len(claims["aud"]) > 1
        if claims.get("azp", None if is_shared else own.client_id) != own.client_id:
            raise _refused("its token was issued to another application")
        return claims

    def _ask(
        self,
        model: type[_Answer],
        url: str,
        headers: Mapping[str, str] = {},
        body: bytes | None = None,
    ) -> _Answer:
        try:
            answer = self.egress.fetch(url, {"Accept": "application/json", **headers}, body)
        except Unreachable as error:
            detail = f"The identity provider could not be reached ({error})."
            raise Unavailable("provider_unavailable", detail) from None
        if answer.status != 200:
            raise _refused(f"the provider answered with status {answer.status}")
        try:
            return model.model_validate_json(answer.body)
        except ValidationError as error:
            part = "".join(map(str, error.errors()[0]["loc"][:1])) or "JSON"
            raise _refused(f"the provider's answer has no valid {part}") from None


def _bearer(tokens: Tokens) -> dict[str, str]:
    return {"Authorization": f"Bearer {tokens.access_token}"}


def _refused(why: str) -> NotPermitted:
    return NotPermitted("sign_in_refused", f"The sign-in is refused: {why}.")
