"""Routes for a clinic's settings, its device profiles and its audit trail."""

from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Query

from app.api.http.dependencies import Admin, Services
from app.domain.audit import Audited, AuditQuery
from app.domain.exam import Page
from app.domain.inputs.devices import Profile, Registered
from app.services.access import audit_trail, clinics
from app.services.access.clinics import ClinicSettings
from app.services.intake import devices

router = APIRouter(tags=["administration"])


@router.get("/v1/clinic")
def read_clinic(caller: Admin, context: Services) -> ClinicSettings:
    return clinics.get(context.db, caller)


@router.patch("/v1/clinic")
def change_clinic(changes: ClinicSettings, caller: Admin, context: Services) -> ClinicSettings:
    return clinics.change(context.db, caller, changes)


@router.post("/v1/devices", status_code=201)
def register_device(profile: Profile, caller: Admin, context: Services) -> Registered:
    """Register a device's pixel size, unit and other settings, so its uploads can omit them."""
    return devices.save(context, caller, profile, None)


@router.get("/v1/devices")
def list_devices(caller: Admin, context: Services) -> Page[Registered]:
    return devices.list_all(context, caller)


@router.get("/v1/devices/{device_id}")
def read_device(device_id: UUID, caller: Admin, context: Services) -> Registered:
    return devices.get(context, caller, device_id)


@router.put("/v1/devices/{device_id}")
def replace_device(
    device_id: UUID, profile: Profile, caller: Admin, context: Services
) -> Registered:
    """Replace a device's registered settings. Exams that are already stored do not change."""
    return devices.save(context, caller, profile, device_id)


@router.delete("/v1/devices/{device_id}", status_code=204)
def delete_device(device_id: UUID, caller: Admin, context: Services) -> None:
    devices.delete(context, caller, device_id)


@router.get("/v1/audit-events")
def list_audit_events(
    caller: Admin, context: Services, query: Annotated[AuditQuery, Query()]
) -> Page[Audited]:
    """List the audit trail, newest first: who viewed or changed what, and who signed in."""
    return audit_trail.newest_first(context, caller, query)
