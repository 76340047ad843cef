"""What wraps every request."""

import logging
import time

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.problems import problem
from app.domain.limits import MAX_FILE_BYTES, file_too_large

log = logging.getLogger("app.api")

_MAX_BODY_BYTES = MAX_FILE_BYTES + 2**20
"""The file, and room for the fields beside it."""


class BodyLimit:
    """Refuses a long body by its stated length, or else as soon as it runs over."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        stated = Headers(scope=scope).get("content-length", "") if scope["type"] == "http" else ""
        if stated.isdecimal() and int(stated) > _MAX_BODY_BYTES:
            error = file_too_large()
            await problem(413, error.code, error.detail)(scope, receive, send)
            return
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > _MAX_BODY_BYTES:
                raise file_too_large()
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
