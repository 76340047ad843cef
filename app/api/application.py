"""The FastAPI application."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from importlib.metadata import version

from fastapi import FastAPI

from app.api import exams, health, models, patients, problems, review, uploads, webhooks
from app.api.middleware import BodyLimit, Discreet
from app.domain.notice import NOTICE
from app.services.context import Context
from app.services.screening import Screener


def create_app(
    context: Context, alongside: Callable[[], AbstractContextManager[object]] = nullcontext
) -> FastAPI:
    """`alongside` is entered before the first request and left after the last."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.screener = screener = Screener()
        try:
            with alongside():
                yield
        finally:
            screener.stop()

    app = FastAPI(
        title="Papilla",
        version=version("papilla"),
        description=f"Glaucoma decision support from optic-disc topographies. {NOTICE}",
        lifespan=lifespan,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.context = context
    problems.install(app)
    app.add_middleware(BodyLimit)
    app.add_middleware(Discreet)
    for routes in (uploads, exams, review, patients, webhooks, models, health):
        app.include_router(routes.router, responses=problems.DOCUMENTED)
    return app
