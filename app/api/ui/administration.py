"""The pages that administer a clinic: keys, devices, webhooks, settings and labels."""

from typing import Literal
from uuid import UUID

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from app.api.http.dependencies import Services
from app.api.ui.actions import Admin, edits
from app.api.ui.rendering import PageRoute, go_to, page
from app.api.ui.signing_in import Form
from app.domain.access import Scope
from app.domain.errors import InvalidInput
from app.domain.events import EventType
from app.domain.exam import Kind
from app.domain.inputs.corrections import ExamPatch
from app.domain.inputs.devices import Profile
from app.domain.inputs.filing import Label
from app.domain.inputs.parsing import parse_inputs, parse_stated
from app.services.access import clinics, keys
from app.services.exams import corrections
from app.services.intake import devices
from app.services.models import labels
from app.services.notify import webhooks

router = APIRouter(route_class=PageRoute, prefix="/ui")

_WEBHOOK_ACTIONS = {
    "test": webhooks.send_test,
    "enable": webhooks.enable,
    "delete": webhooks.delete,
}


class _Labels(BaseModel):
    by_exam: dict[UUID, Label]


@router.get("/keys")
def keys_page(request: Request, caller: Admin, context: Services) -> Response:
    return _keys_page(request, caller, context)


@router.post("/keys")
def add_key(request: Request, caller: Admin, form: Form, context: Services) -> Response:
    if not (scopes := [scope for scope in Scope if scope in form]):
        raise InvalidInput("invalid_fields", "Tick what the key may do.")
    return _keys_page(request, caller, context, keys.create_for(context.db, caller, scopes))


@router.post("/keys/revoke")
def revoke_key(caller: Admin, form: Form, context: Services) -> Response:
    keys.revoke(context.db, form.get("prefix", "").replace("\0", ""), caller)
    return go_to("/ui/keys")


def _keys_page(request: Request, caller: Admin, context: Services, secret: str = "") -> Response:
    return page(
        request, "admin/keys", caller, keys=keys.list_all(context.db, caller), secret=secret
    )


@router.get("/devices")
def devices_page(request: Request, caller: Admin, context: Services) -> Response:
    return page(request, "admin/devices", caller, devices=devices.list_all(context, caller).items)


@router.post("/devices")
def add_device(caller: Admin, form: Form, context: Services) -> Response:
    devices.save(context, caller, parse_inputs(Profile, form), None)
    return go_to("/ui/devices")


@router.post("/devices/{device_id}")
def change_device(device_id: UUID, caller: Admin, form: Form, context: Services) -> Response:
    if "delete" in form:
        devices.delete(context, caller, device_id)
    else:
        devices.save(context, caller, parse_inputs(Profile, form), device_id)
    return go_to("/ui/devices")


@router.get("/webhooks")
def webhooks_page(request: Request, caller: Admin, context: Services) -> Response:
    return _webhooks_page(request, caller, context)


@router.post("/webhooks")
def add_webhook(request: Request, caller: Admin, form: Form, context: Services) -> Response:
    if not (events := [event for event in EventType if form.pop(event, None)]):
        raise InvalidInput("invalid_fields", "Tick the events to send.")
    wanted = parse_inputs(webhooks.Subscription, {**form, "events": events})
    return _webhooks_page(request, caller, context, webhooks.create(context, caller, wanted).secret)


@router.post("/webhooks/{webhook_id}/rotate-secret")
def rotate_secret(
    request: Request, webhook_id: UUID, caller: Admin, _: Form, context: Services
) -> Response:
    secret = webhooks.rotate_secret(context, caller, webhook_id).secret
    return _webhooks_page(request, caller, context, secret)


@router.post("/webhooks/{webhook_id}/{action}")
def act_on_webhook(
    webhook_id: UUID,
    action: Literal["test", "enable", "delete"],
    caller: Admin,
    _: Form,
    context: Services,
) -> Response:
    _WEBHOOK_ACTIONS[action](context, caller, webhook_id)
    return go_to("/ui/webhooks")


@router.post("/webhooks/{webhook_id}/deliveries/{delivery_id}/replay")
def replay_delivery(
    webhook_id: UUID, delivery_id: UUID, caller: Admin, _: Form, context: Services
) -> Response:
    webhooks.replay(context, caller, webhook_id, delivery_id)
    return go_to("/ui/webhooks")


def _webhooks_page(
    request: Request, caller: Admin, context: Services, secret: str = ""
) -> Response:
    found = [
        (each, webhooks.log(context, caller, each.id, webhooks.LogQuery(limit=10)).items)
        for each in webhooks.list_all(context, caller).items
    ]
    untried = any(not sent.attempts and sent.next_attempt_at for _, log in found for sent in log)
    events = [event for event in EventType if event is not EventType.TEST]
    return page(
        request, "admin/webhooks", caller,
        webhooks=found, events=events, secret=secret, waiting=untried and not secret,
    )  # fmt: skip


@router.get("/settings")
def settings_page(request: Request, caller: Admin, context: Services) -> Response:
    settings, zones = clinics.get(context.db, caller), sorted(clinics.known_zones())
    return page(request, "admin/settings", caller, settings=settings, zones=zones)


@router.post("/settings")
def change_settings(caller: Admin, form: Form, context: Services) -> Response:
    clinics.change(context.db, caller, parse_stated(clinics.ClinicSettings, edits(form)))
    return go_to("/ui/settings")


@router.get("/labels")
def labels_page(
    request: Request, caller: Admin, context: Services, kind: Kind = Kind.TOPOGRAPHY
) -> Response:
    counts, offered = labels.counts(context, caller), labels.unlabelled(context, caller, kind)
    return page(request, "admin/labels", caller, counts=counts, offered=offered, kind=kind)


@router.post("/labels")
def label_exams(caller: Admin, form: Form, context: Services) -> Response:
    to = form.pop("to", "/ui/labels")
    chosen = parse_inputs(_Labels, {"by_exam": {k: v for k, v in form.items() if v}}).by_exam
    for exam_id, label in chosen.items():
        patch = parse_stated(ExamPatch, {"label": label, "reason": "The clinic's diagnosis."})
        corrections.apply(context, caller, exam_id, patch)
    return go_to(to)
