"""What wraps every request."""

import logging
import time

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.problems import problem
from app.domain.errors import TooLarge
from app.domain.limits import MAX_FILE_BYTES, file_too_large

log = logging.getLogger("app.api")

_FORMS = ("/v1/exams", "/v1/quality-checks", "/v1/imports", "/v1/models", "/ui/upload")
_MAX_FORM_BYTES = MAX_FILE_BYTES + 2**20
"""The file, and room for the fields beside it."""


def _body_too_large() -> TooLarge:
    return TooLarge("too_large", "The body is over the limit of 1 MB.")


class BodyLimit:
    """Refuses a long body by its stated length, or else as soon as it runs over."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(raw=scope.get("headers", []))
        is_form = scope.get("path") in _FORMS
        limit, error = (
            (_MAX_FORM_BYTES, file_too_large()) if is_form else (2**20, _body_too_large())
        )
        if (stated := headers.get("content-length", "")).isdecimal() and int(stated) > limit:
            await problem(413, error.code, error.detail)(scope, receive, send)
            return
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise error
            return message

        await self.app(scope, counted, send)


class Discreet:
    """Keeps patients out of caches, and logs a request by its route, never its path or query."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def logged(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["Cache-Control"] = "no-store"
                headers["X-Content-Type-Options"] = "nosniff"
                route = getattr(scope.get("route"), "path", "(no route)")
                milliseconds = 1000 * (time.perf_counter() - started)
                log.info(
                    "%s %s %d %.0f ms", scope["method"], route, message["status"], milliseconds
                )
            await send(message)

        await self.app(scope, receive, logged)
