"""Probes and metrics, which take no clinic's key."""

import hmac

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse

from app.api.http.dependencies import Bearer, Services
from app.domain.errors import NotAuthenticated
from app.services.operations import health

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def alive() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@router.get("/readyz")
def ready(context: Services) -> health.Readiness:
    """The database is this version's and takes a write, and the disk has room for an upload."""
    return health.check(context.db)


@router.get("/metrics", response_class=PlainTextResponse)
def read_metrics(request: Request, context: Services, bearer: Bearer) -> PlainTextResponse:
    """For Prometheus. The bearer token is the operator's PAPILLA_METRICS_TOKEN."""
    token, sent = context.metrics_token, bearer.credentials if bearer else ""
    if not (token and hmac.compare_digest(token.encode(), sent.encode())):
        raise NotAuthenticated("invalid_key", "Send the token that PAPILLA_METRICS_TOKEN holds.")
    return PlainTextResponse(
        request.app.state.metrics.text(), media_type="text/plain; version=0.0.4"
    )
