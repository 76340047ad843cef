"""Lets a registered EHR, and no other site, show Papilla's pages in an iframe.

The EHR's origins are kept in the sign-in cookie, so that pages need not query the database.
"""

import re
from urllib.parse import unquote

from fastapi import Request

from app.api.http.dependencies import FRAME_COOKIE
from app.services.access.providers import ORIGIN, Provider


def is_framed(request: Request) -> bool:
    return request.headers.get("sec-fetch-dest") in ("iframe", "frame")


def allow(request: Request, provider: Provider) -> bool:
    """Lets the EHR that signed the user in show this page in an iframe.

    Returns False if it may not.
    """
    own = provider.settings
    is_allowed = own.fhir_base_url and is_framed(request)
    request.state.frame_origins = " ".join(own.frame_origins if is_allowed else ())
    return bool(request.state.frame_origins)


def origins(request: Request) -> str:
    """The sites that may show this response in an iframe, separated by spaces."""
    kept = unquote(request.cookies.get(FRAME_COOKIE, "").rpartition(".")[0])
    return " ".join(re.findall(ORIGIN, getattr(request.state, "frame_origins", kept)))
