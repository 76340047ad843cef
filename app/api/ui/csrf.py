"""Every form carries a token that only the holder of the cookie can know."""

import hmac
from collections.abc import Mapping

from fastapi import Request

from app.api.http.dependencies import COOKIE
from app.domain.errors import NotPermitted


def token_of(request: Request) -> str:
    return token_for(request.cookies.get(COOKIE, ""))


def token_for(cookie: str) -> str:
    return hmac.new(cookie.encode(), b"csrf", "sha256").hexdigest()


def checked(request: Request, form: Mapping[str, object]) -> dict[str, object]:
    """Checks the form's CSRF token, and returns its other fields."""
    sent, site = str(form.get("csrf", "")), request.headers.get("sec-fetch-site", "same-origin")
    is_ours = request.cookies.get(COOKIE) and site in ("same-origin", "none")
    if not (is_ours and hmac.compare_digest(sent.encode(), token_of(request).encode())):
        raise NotPermitted("stale_form", "The form is out of date. Reload the page.")
    return {name: value for name, value in form.items() if name != "csrf"}


async def form_of(request: Request) -> dict[str, str]:
    async with request.form(max_files=0, max_fields=300) as form:
        return {name: str(value) for name, value in checked(request, form).items()}
