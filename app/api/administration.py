"""/v1/clinic, /v1/devices and /v1/audit-events"""

from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from app.api.dependencies import Admin, Wired
from app.domain.devices import Profile, Registered
from app.domain.exam import Page
from app.domain.fields import Name
from app.services import audit, clinics, devices
from app.services.clinics import ClinicSettings

router = APIRouter(tags=["administration"])


class AuditQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    patient_id: Name | None = None
    cursor: str | None = Field(None, max_length=200)
    limit: int = Field(50, ge=1, le=200)


@router.get("/v1/clinic")
def read_clinic(caller: Admin, context: Wired) -> ClinicSettings:
    return clinics.get(context.db, caller)


@router.patch("/v1/clinic")
def change_clinic(changes: ClinicSettings, caller: Admin, context: Wired) -> ClinicSettings:
    return clinics.change(context.db, caller, changes)


@router.post("/v1/devices", status_code=201)
def register_device(profile: Profile, caller: Admin, context: Wired) -> Registered:
    """Its uploads then need only the file, patient, eye and date."""
    return devices.save(context, caller, profile, None)


@router.get("/v1/devices")
def list_devices(caller: Admin, context: Wired) -> Page[Registered]:
    return devices.list_all(context, caller)


@router.get("/v1/devices/{device_id}")
def read_device(device_id: UUID, caller: Admin, context: Wired) -> Registered:
    return devices.get(context, caller, device_id)


@router.put("/v1/devices/{device_id}")
def replace_device(device_id: UUID, profile: Profile, caller: Admin, context: Wired) -> Registered:
    """Stored exams keep the fields that they arrived with."""
    return devices.save(context, caller, profile, device_id)


@router.delete("/v1/devices/{device_id}", status_code=204)
def delete_device(device_id: UUID, caller: Admin, context: Wired) -> None:
    devices.delete(context, caller, device_id)


@router.get("/v1/audit-events")
def list_audit_events(
    caller: Admin, context: Wired, query: Annotated[AuditQuery, Query()]
) -> Page[audit.Audited]:
    """Who read or changed which patient, newest first."""
    return audit.newest_first(context, caller, query.patient_id, query.cursor, query.limit)
