"""FastAPI dependencies that authenticate a request, check its scope and supply the services."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from anyio import CapacityLimiter
from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from app.domain.access import Caller, Scope
from app.domain.errors import NotAuthenticated
from app.services.access import audit, keys, sign_in
from app.services.runtime.context import Context

COOKIE = "papilla_session"
FRAME_COOKIE = "__Host-papilla_frame"
"""The sign-in cookie for pages inside an EHR's iframe, where browsers withhold the usual cookie."""


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Services = Annotated[Context, Depends(_context)]
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


# Requests that wait for a child process or another server have threads of their own.
READING, DRAWING, SIGNING_IN = CapacityLimiter(8), CapacityLimiter(4), CapacityLimiter(8)
IMPORTING, SEARCHING = CapacityLimiter(4), CapacityLimiter(8)
_SINGLE_PATIENT_PATHS = "/ui/patients/", "/ui/exams/", "/v1/patients/", "/v1/exams/"


def by_key(context: Services, bearer: Bearer) -> Caller:
    if bearer is None:
        raise NotAuthenticated("missing_key", "Send the header `Authorization: Bearer KEY`.")
    return keys.authenticate(context.db, bearer.credentials)


def _session_cookie(request: Request) -> str:
    """Reads the sign-in cookie.

    The cookie for EHR iframes is accepted from another site only when the browser loads a page.
    """
    site, mode = (request.headers.get(f"sec-fetch-{each}") for each in ("site", "mode"))
    is_foreign = site == "cross-site" and mode != "navigate"
    return (not is_foreign and request.cookies.get(FRAME_COOKIE)) or request.cookies.get(COOKIE, "")


def browser_of(request: Request) -> str:
    """The secret in the sign-in cookie that identifies the browser across sign-ins."""
    return _session_cookie(request).partition(".")[0]


def sign_in_of(request: Request) -> str:
    """The token in the sign-in cookie that identifies the current sign-in."""
    return _session_cookie(request).rpartition(".")[2]


def by_cookie(context: Services, request: Request) -> Caller:
    caller = sign_in.authenticate(context.db, sign_in_of(request))
    request.state.actor_id = caller.actor_id
    if caller.only_patient and not request.scope["route"].path.startswith(_SINGLE_PATIENT_PATHS):
        raise audit.outside_linked_patient()
    if caller.only_patient and "patient_id" in request.path_params:
        sign_in.require_own_patient(context.db, caller, request.path_params["patient_id"])
    return caller


def _by_key_or_cookie(context: Services, request: Request, bearer: Bearer) -> Caller:
    is_browser = bearer is None and _session_cookie(request)
    return by_cookie(context, request) if is_browser else by_key(context, bearer)


def allowed(
    *any_of: Scope, known: Callable[..., Caller] = by_key
) -> Callable[..., Awaitable[Caller]]:
    async def permitted(context: Services, caller: Annotated[Caller, Depends(known)]) -> Caller:
        await context.throttle.count_request(context.db, caller)
        context.reads.note_use(caller.actor_id)
        caller.require(*any_of)
        return caller

    return permitted


Uploader = Annotated[Caller, Depends(allowed(Scope.UPLOAD))]
Reader = Annotated[Caller, Depends(allowed(Scope.READ))]
ReaderOrUploader = Annotated[Caller, Depends(allowed(Scope.READ, Scope.UPLOAD))]
Reviewer = Annotated[Caller, Depends(allowed(Scope.REVIEW))]
Admin = Annotated[Caller, Depends(allowed(Scope.ADMIN))]
Viewer = Annotated[Caller, Depends(allowed(Scope.READ, known=_by_key_or_cookie))]
"""A caller with read permission. Accepts a sign-in cookie too, so that download links work."""
