"""What routes ask for: the caller, with a scope, and the parts that `papilla serve` wired."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from app.domain.access import Caller, Scope
from app.domain.errors import NotAuthenticated
from app.services import keys
from app.services.context import Context
from app.services.screening import Screener


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


async def _screener(request: Request) -> Screener:
    screener: Screener = request.app.state.screener
    return screener


Wired = Annotated[Context, Depends(_context)]
Screening = Annotated[Screener, Depends(_screener)]
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def _caller(context: Wired, bearer: _Bearer) -> Caller:
    if bearer is None:
        raise NotAuthenticated("missing_key", "Send the header `Authorization: Bearer KEY`.")
    return keys.authenticate(context.db, bearer.credentials)


def _with(*any_of: Scope) -> Callable[[Caller], Awaitable[Caller]]:
    async def permitted(caller: Annotated[Caller, Depends(_caller)]) -> Caller:
        caller.require(*any_of)
        return caller

    return permitted


Uploader = Annotated[Caller, Depends(_with(Scope.UPLOAD))]
Reader = Annotated[Caller, Depends(_with(Scope.READ))]
ReaderOrUploader = Annotated[Caller, Depends(_with(Scope.READ, Scope.UPLOAD))]
Reviewer = Annotated[Caller, Depends(_with(Scope.REVIEW))]
Admin = Annotated[Caller, Depends(_with(Scope.ADMIN))]
