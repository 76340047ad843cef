"""The id that ties a request to its jobs, its log lines and its audit events."""

from contextvars import ContextVar

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
