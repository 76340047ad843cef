"""Templates, and errors as pages."""

from collections.abc import Callable, Coroutine
from datetime import date, datetime
from typing import Any
from urllib.parse import quote, urlencode
from zoneinfo import ZoneInfo

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, PackageLoader, StrictUndefined

from app.api.http import problems
from app.api.ui import csrf
from app.domain.access import Caller
from app.domain.errors import InvalidInput, NotAuthenticated, NotFound, PapillaError
from app.domain.results import NOTICE
from app.reports import course, input_names, measures, wording

_POLICY = "default-src 'self'; frame-ancestors 'none'; form-action 'self'; base-uri 'none'"
_NEXT_STEP = {
    403: "Go back and reload the page, or sign in with a key that may do this.",
    404: "Search the worklist for the patient.",
    409: "Go back and reload the page.",
    429: "Wait ten seconds, then reload the page.",
    503: "Wait a moment, then reload the page. If it lasts, tell your IT department.",
}


def segment(text: str) -> str:
    return quote(text, safe="")


def patient_page(patient_id: str) -> str:
    return f"/ui/patients/{segment(patient_id)}"


TEMPLATES = Environment(
    loader=PackageLoader("app.api.ui"), autoescape=True, undefined=StrictUndefined,
    trim_blocks=True, lstrip_blocks=True,
)  # fmt: skip
TEMPLATES.globals |= {"words": wording, "course": course, "measures": measures, "notice": NOTICE}
TEMPLATES.globals |= {"changed": input_names.changed}
TEMPLATES.filters |= {
    "day": wording.day, "percent": wording.percent, "number": measures.number,
    "segment": segment, "patient_page": patient_page, "reworded": input_names.reworded,
}  # fmt: skip


def today_of(caller: Caller) -> date:
    return datetime.now(ZoneInfo(caller.timezone)).date()


def page(
    request: Request, name: str, caller: Caller | None, status: int = 200, **values: object
) -> HTMLResponse:
    shared: dict[str, object] = {
        "caller": caller,
        "csrf": csrf.token_of(request),
        "path": request.url.path,
    }
    if caller:
        shared |= {"today": today_of(caller), "zone": ZoneInfo(caller.timezone)}
    html = TEMPLATES.get_template(f"{name}.html").render(shared | values)
    headers = {"Content-Security-Policy": _POLICY, "Referrer-Policy": "same-origin"}
    return HTMLResponse(html, status, headers)


def go_to(address: str) -> RedirectResponse:
    """Redirects to one of the pages. Any other address leads to the worklist."""
    return RedirectResponse(address if address.startswith(("/ui/", "/ui?")) else "/ui", 303)


class PageRoute(APIRoute):
    """A route that shows errors as pages, or as JSON for the script to show beside its form."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def shown(request: Request) -> Response:
            if "json" in request.headers.get("accept", ""):
                try:
                    return await handle(request)
                except InvalidInput as error:
                    raise InvalidInput(error.code, input_names.reworded(error.detail)) from None
            try:
                return await handle(request)
            except NotAuthenticated:
                back = request.scope["raw_path"].decode() if request.method == "GET" else "/ui"
                return go_to(f"/ui/sign-in?{urlencode({'to': back})}")
            except RequestValidationError:
                return _error(request, NotFound("not_found", "There is nothing at this address."))
            except PapillaError as error:
                return _error(request, error)

        return shown


def _error(request: Request, error: PapillaError) -> Response:
    status = problems.status_of(error)
    next_step = _NEXT_STEP.get(status, "Go back, mend that, and send it again.")
    return page(request, "error", None, status, detail=error.detail, next_step=next_step)
