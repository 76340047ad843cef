"""Routes that export results as FHIR R4 Bundles, and import FHIR Observations."""

from typing import Annotated, Any
from uuid import UUID

from anyio.to_thread import run_sync
from fastapi import APIRouter, Query
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field

from app.api.http.dependencies import DRAWING, Reader, Services, Uploader
from app.domain.eye import SpelledEye
from app.domain.inputs.measurements import Orientation
from app.domain.inputs.parsing import Name
from app.formats.fhir.sent import ObservationOrBundle
from app.services.intake import measurements
from app.services.outputs import fhir

router = APIRouter(tags=["fhir"])


class FhirJson(JSONResponse):
    media_type = "application/fhir+json"


class Defaults(BaseModel):
    model_config = ConfigDict(extra="forbid")

    manufacturer: Name | None = Field(
        None, description="The device's maker, used if no Device in the Bundle names one."
    )
    device: Name | None = None
    orientation: Orientation | None = Field(
        None,
        description="Whether a left eye's RNFL clock hours are mirrored to match a right eye's.",
    )
    backfill: bool = False


@router.get("/v1/exams/{exam_id}/fhir", response_class=FhirJson)
async def read_exam_fhir(exam_id: UUID, caller: Reader, context: Services) -> dict[str, Any]:
    """Get an exam as a FHIR Bundle.

    If the exam was once filed under the wrong patient, the Bundle includes a retraction of that
    result.
    """
    return await run_sync(fhir.of_exam, context, caller, exam_id, limiter=DRAWING)


@router.get("/v1/patients/{patient_id:path}/eyes/{eye}/fhir", response_class=FhirJson)
async def read_history_fhir(
    patient_id: Name, eye: SpelledEye, caller: Reader, context: Services
) -> dict[str, Any]:
    """Get a FHIR Bundle of an eye's progression and its latest exam of each kind."""
    return await run_sync(fhir.of_eye, context, caller, patient_id, eye, limiter=DRAWING)


@router.post("/v1/fhir", status_code=202)
def send_observations(
    sent: ObservationOrBundle,
    defaults: Annotated[Defaults, Query()],
    caller: Uploader,
    context: Services,
) -> measurements.Observed:
    """Send RNFL thicknesses, pressures and visual field indices as FHIR Observations.

    Observations of one kind, eye and time are stored together as one exam.
    """
    return measurements.send_observations(context, caller, sent, defaults.model_dump())
