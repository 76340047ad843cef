"""Probes, which need no key."""

from fastapi import APIRouter

from app.api.dependencies import Wired
from app.services import health

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def alive() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@router.get("/readyz")
def ready(context: Wired) -> dict[str, str]:
    """The database answers, so uploads can be accepted."""
    health.check_database(context.db)
    return {"status": "ok"}
