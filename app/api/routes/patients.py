"""Routes for patients and their eyes. A patient id may hold slashes, so it matches as a path."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from app.api.http.dependencies import Admin, Reader, Reviewer, Services
from app.domain.exam import Page
from app.domain.eye import SpelledEye
from app.domain.eye_facts import DescribedEye, EyeFacts
from app.domain.history import ChangeMap, History
from app.domain.inputs.corrections import StatedReason
from app.domain.inputs.parsing import Name
from app.domain.patient import LookAlike, PatientChanges, PatientQuery, PatientRecord, Person
from app.services.history import eye_facts, histories
from app.services.patients import discharges, erasure, merging, records, unmerging

router = APIRouter(tags=["patients"])
last_router = APIRouter(tags=["patients"])
"""Routes whose path ends in a patient id. They are tried last, because an id may hold slashes."""


class Unmerge(BaseModel):
    model_config = ConfigDict(extra="forbid")

    reason: StatedReason


class Merge(Unmerge):
    into: Name = Field(description="The id of the patient who receives the merged exams.")


@router.get("/v1/patients/{patient_id:path}/eyes/{eye}/history")
def read_history(patient_id: Name, eye: SpelledEye, caller: Reader, context: Services) -> History:
    """Get one eye's history: its exams, their quality flags, and whether the eye is progressing."""
    return histories.get(context, caller, patient_id, eye)


@router.get("/v1/patients/{patient_id:path}/eyes/{eye}/change-map")
def read_change_map(
    patient_id: Name,
    eye: SpelledEye,
    caller: Reader,
    context: Services,
    series: Annotated[
        int | None,
        Query(
            ge=0,
            description="An index into the `series` list of the eye's history. The default is the "
            "last series that has a change map.",
        ),
    ] = None,
) -> ChangeMap:
    """Get a map of how fast each part of the disc is changing, and where that is significant."""
    return histories.change_map(context, caller, patient_id, eye, series)


@router.put("/v1/patients/{patient_id:path}/eyes/{eye}")
def describe_eye(
    patient_id: Name, eye: SpelledEye, facts: EyeFacts, caller: Reviewer, context: Services
) -> DescribedEye:
    """Set the eye's diagnosis, lens or other disease. Only the fields that are sent change."""
    return eye_facts.describe(context, caller, patient_id, eye, facts)


@router.post("/v1/discharges")
def discharge_patients(
    whom: discharges.Discharges, caller: Reviewer, context: Services
) -> discharges.Discharged:
    """Discharge the named patients, or everyone who has not been seen since a given date."""
    return discharges.discharge(context, caller, whom)


@router.post("/v1/patients/{patient_id:path}/merge")
def merge_patient(
    patient_id: Name, merge: Merge, caller: Reviewer, context: Services
) -> merging.Merged:
    """Move this patient's exams to another patient id. The old id stays as an alias of the new."""
    return merging.merge(context, caller, patient_id, merge.into, merge.reason)


@router.post("/v1/patients/{patient_id:path}/unmerge")
def unmerge_patient(
    patient_id: Name, why: Unmerge, caller: Reviewer, context: Services
) -> unmerging.Unmerged:
    """Undo a merge, so that this patient id gets its own record and exams back."""
    return unmerging.unmerge(context, caller, patient_id, why.reason)


@router.get("/v1/patients")
def list_patients(
    caller: Reader, context: Services, query: Annotated[PatientQuery, Query()]
) -> Page[Person]:
    """Find patients by id or name, ignoring letter case and accents."""
    return records.search(context, caller, query)


@router.get("/v1/look-alike-patients")
def list_look_alikes(caller: Reader, context: Services) -> Page[LookAlike]:
    """List up to 200 pairs of patients whose ids differ only in spaces, letter case or zeros."""
    return merging.look_alikes(context, caller)


@last_router.get("/v1/patients/{patient_id:path}")
def read_patient(patient_id: Name, caller: Reader, context: Services) -> PatientRecord:
    """Get a patient's details, with one glaucoma assessment that combines both eyes' discs."""
    return records.get(context, caller, patient_id)


@last_router.put("/v1/patients/{patient_id:path}")
def describe_patient(
    patient_id: Name, details: PatientChanges, caller: Reviewer, context: Services
) -> PatientRecord:
    """Set a patient's name, birth date or sex, or discharge them. Omitted fields do not change."""
    return records.describe(context, caller, patient_id, details)


@last_router.delete("/v1/patients/{patient_id:path}", status_code=204)
def erase_patient(patient_id: Name, caller: Admin, context: Services) -> None:
    """Erase the patient's exams, files and histories, and retire any model trained on them."""
    erasure.erase(context, caller, patient_id)
