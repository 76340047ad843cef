"""Signing in through an identity provider, a SMART on FHIR launch or a CDS Hooks link."""

from contextlib import suppress
from urllib.parse import quote, unquote, urlencode
from uuid import UUID

from anyio.to_thread import run_sync
from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import ValidationError

from app.api.http.dependencies import SIGNING_IN, Services, by_cookie, sign_in_of
from app.api.ui import frames
from app.api.ui.inputs import Admin
from app.api.ui.rendering import PageRoute, error_page, go_to, page, patient_page
from app.api.ui.signing_in import callback_of, signed_in, with_cookie
from app.domain.access import Caller, Scope
from app.domain.errors import NotAuthenticated, NotFound, NotPermitted, PapillaError
from app.domain.inputs.parsing import Name
from app.services.access import charts, providers, sign_in, single_sign_on, trial
from app.services.access.openid import Attempt, Client
from app.services.access.providers import Provider

router = APIRouter(route_class=PageRoute)
_ATTEMPT_S = 600
_FROM_A_CHART = "This way of signing in starts in the EHR. Open Papilla from a patient's chart."


def link_to(patient_id: str, clinic_id: UUID, ticket: str) -> str:
    return f"/ui/open?{urlencode({'patient': patient_id, 'clinic': clinic_id, 'ticket': ticket})}"


@router.get("/ui/open")
def follow_a_card(
    request: Request, context: Services, patient: Name, clinic: UUID, ticket: str = ""
) -> Response:
    """Opens a patient's page from a CDS Hooks card's link. A one-time `ticket` signs the user in.

    `clinic` is needed because two clinics may give the same id to different patients.
    """
    known, there = None, go_to(patient_page(patient))
    with suppress(NotAuthenticated):
        known = sign_in.authenticate(context.db, sign_in_of(request))
    is_here = known and known.clinic_id == clinic
    token = sign_in.with_ticket(context.db, clinic, ticket)
    if token and not (known and is_here and not known.only_patient):
        return signed_in(request, context, there, token)
    if not is_here:
        raise NotAuthenticated("signed_out", "The link has expired. Sign in to see the patient.")
    return there


@router.get("/ui/sign-in/{provider_id}")
async def go_to_provider(
    request: Request, context: Services, provider_id: UUID, to: str = "/ui"
) -> Response:
    provider = await run_sync(providers.get, context.db, provider_id)
    if provider.settings.fhir_base_url:
        raise NotFound("launch_only", _FROM_A_CHART)
    attempt = Attempt(to=to if len(to) < 800 else "/ui")
    return await _redirect(request, context, provider, attempt)


@router.get("/smart/launch")
async def launch_from_the_chart(
    request: Request,
    context: Services,
    iss: str = "",
    launch: str = "",
    provider: UUID | None = None,
) -> Response:
    if not (iss and launch):
        raise NotFound("launch_only", _FROM_A_CHART)
    found = await run_sync(providers.for_launch, context.db, iss, provider)
    return await _redirect(request, context, found, Attempt(), launch[:8000])


@router.get(callback_of("{provider_id}"))
async def come_back(request: Request, context: Services, provider_id: UUID) -> Response:
    def arrive() -> Response:
        provider = providers.get(context.db, provider_id)
        in_frame = frames.allow(request, provider)
        attempt = _attempt(request, request.query_params.get("state", ""))
        client = _client(request, context, provider)
        if attempt.is_test:
            response = _show_test(request, context, client, attempt)
        else:
            response = _sign_in(request, context, client, attempt, in_frame)
        name, path = _cookie_of(attempt.state), callback_of(provider_id)
        return with_cookie(request, response, name, "", path, 0, in_frame)

    return await run_sync(arrive, limiter=SIGNING_IN)


@router.get("/ui/single-sign-on/{provider_id}/test")
async def start_a_test(
    request: Request, context: Services, caller: Admin, provider_id: UUID
) -> Response:
    provider = await run_sync(providers.get, context.db, provider_id, caller)
    try:
        return await _redirect(request, context, provider, Attempt(is_test=True))
    except PapillaError as error:
        return _test_page(request, caller, provider, trial.Trial(error))


def _sign_in(
    request: Request, context: Services, client: Client, attempt: Attempt, in_frame: bool
) -> Response:
    """Completes a single sign-on, then opens the requested page or the EHR's current patient."""
    received = client.redeem(attempt, request.query_params)
    token, response = single_sign_on.admit(context.db, client.provider, received), go_to(attempt.to)
    if client.provider.settings.fhir_base_url:
        caller = sign_in.authenticate(context.db, token)
        try:
            number = charts.number_of(context.db, caller, client.patient(received.tokens))
            response = go_to(patient_page(number))
        except PapillaError as error:
            response = error_page(request, error, "Papilla did not open any patient's record.")
    return signed_in(request, context, response, token, in_frame)


def _show_test(request: Request, context: Services, client: Client, attempt: Attempt) -> Response:
    (caller := by_cookie(context, request)).require(Scope.ADMIN)
    provider = providers.get(context.db, client.provider.id, caller)
    found = trial.run(context.db, client, attempt, request.query_params)
    return _test_page(request, caller, provider, found)


def _test_page(
    request: Request, caller: Caller, provider: Provider, found: trial.Trial
) -> Response:
    return page(request, "admin/connection_test", caller, provider=provider, trial=found)


async def _redirect(
    request: Request,
    context: Services,
    provider: Provider,
    attempt: Attempt,
    launch: str | None = None,
) -> Response:
    client, in_frame = _client(request, context, provider), frames.allow(request, provider)
    address = await run_sync(client.address, attempt, launch, limiter=SIGNING_IN)
    away = RedirectResponse(address, 303)
    kept, path = quote(attempt.model_dump_json(), safe=""), callback_of(provider.id)
    return with_cookie(request, away, _cookie_of(attempt.state), kept, path, _ATTEMPT_S, in_frame)


def _attempt(request: Request, state: str) -> Attempt:
    """The sign-in attempt that this browser began, read from its cookie."""
    with suppress(ValidationError):
        kept = Attempt.model_validate_json(unquote(request.cookies.get(_cookie_of(state), "")))
        if kept.state == state:
            return kept
    raise NotPermitted(
        "sign_in_refused", "This sign-in was not begun in this browser, or it took too long."
    )


def _cookie_of(state: str) -> str:
    """Names a separate cookie for each sign-in attempt, so that two attempts can overlap."""
    return f"papilla_attempt_{state[:12]}"


def _client(request: Request, context: Services, provider: Provider) -> Client:
    back = str(request.base_url).rstrip("/") + callback_of(provider.id)
    return Client(context.egress, provider, back)
