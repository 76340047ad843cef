"""Signing in and out."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from app.api.http import problems
from app.api.http.dependencies import COOKIE, Services
from app.api.ui import csrf
from app.api.ui.rendering import PageRoute, go_to, page
from app.domain.errors import NotAuthenticated, NotPermitted
from app.services.access import sign_in

router = APIRouter(route_class=PageRoute)
Form = Annotated[dict[str, str], Depends(csrf.form_of)]


@router.get("/")
async def front_door() -> Response:
    return go_to("/ui")


@router.get("/ui/sign-in")
async def sign_in_page(request: Request, to: str = "/ui") -> Response:
    """The sign-in form. A visitor gets an anonymous cookie, so that it too has a CSRF token."""
    cookie = request.cookies.get(COOKIE) or sign_in.new_token()
    shown = page(request, "sign_in", None, to=to, fault=None, csrf=csrf.token_for(cookie))
    return _with_cookie(request, shown, cookie)


@router.post("/ui/sign-in")
def start_session(request: Request, form: Form, context: Services) -> Response:
    to = form.get("to", "/ui")
    try:
        token = sign_in.start(context.db, form.get("key", ""))
    except (NotAuthenticated, NotPermitted) as error:
        return page(request, "sign_in", None, problems.status_of(error), to=to, fault=error.detail)
    sign_in.end(context.db, request.cookies[COOKIE])
    return _with_cookie(request, go_to(to), token)


@router.post("/ui/sign-out")
def end_session(request: Request, _: Form, context: Services) -> Response:
    sign_in.end(context.db, request.cookies[COOKIE])
    return _with_cookie(request, go_to("/ui/sign-in"), sign_in.new_token())


def _with_cookie(request: Request, response: Response, value: str) -> Response:
    # Lax, because a link from an EHR must arrive signed in.
    secure = request.url.scheme == "https"
    response.set_cookie(COOKIE, value, httponly=True, samesite="lax", secure=secure)
    return response
