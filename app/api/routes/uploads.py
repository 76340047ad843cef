"""Routes that take topographies, measurements, tables of them, and quality checks."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Request, Response
from fastapi.concurrency import run_in_threadpool

from app.api.http import forms, waiting
from app.api.http.dependencies import Services, Uploader
from app.domain.errors import Unavailable
from app.domain.exam import Exam
from app.domain.inputs.imports import ImportInputs, ImportReport, Outcome
from app.domain.inputs.measurements import MeasurementFields
from app.domain.inputs.scans import CheckInputs, UploadInputs
from app.domain.results import Quality
from app.services.exams import lookup
from app.services.intake import imports, uploads
from app.services.intake.submissions import Receipt

router = APIRouter(tags=["exams"])

_ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {"model": Exam, "description": "A repeat of an earlier upload"},
    201: {"model": Exam, "description": "Ended within the time of `Prefer: wait`"},
}


async def _idempotency_key(idempotency_key: Annotated[str, Header(max_length=255)] = "") -> str:
    return idempotency_key.strip('"')


@dataclass
class _Answering:
    """Answers an upload, after waiting for its result if the sender prefers that."""

    request: Request
    response: Response
    caller: Uploader
    context: Services
    prefer: Annotated[str, Header(description="wait=SECONDS")] = ""

    async def with_exam(self, receipt: Receipt) -> Exam:
        exam = receipt.exam
        wait_s = waiting.preferred_wait_s([self.prefer, *self.request.headers.getlist("prefer")])
        if wait_s and not exam.status.ended:
            await self.request.app.state.watcher.until_ended(exam.id, wait_s)
            # The upload is committed, and the sender must hear that.
            with suppress(Unavailable):
                exam = await run_in_threadpool(lookup.follow, self.context, self.caller, exam.id)
        is_repeat = receipt.outcome is Outcome.UNCHANGED
        self.response.status_code = 200 if is_repeat else 201 if exam.status.ended else 202
        self.response.headers["Location"] = f"/v1/exams/{exam.id}"
        return exam


Answering = Annotated[_Answering, Depends()]
Key = Annotated[str, Depends(_idempotency_key)]


@router.post(
    "/v1/exams", status_code=202, openapi_extra=forms.documented(UploadInputs), responses=_ANSWERS
)
async def upload_exam(
    request: Request, answer: Answering, key: Key, caller: Uploader, context: Services
) -> Exam:
    """Upload a topography, or a DICOM visual field, to be scored.

    It needs patient_id, eye, acquired_at, a pixel size, a unit and positive, less those that a
    DICOM file or a registered device supplies.
    """
    upload = partial(uploads.upload, context, caller, key=key)
    return await answer.with_exam(await forms.with_upload(request, upload))


@router.post("/v1/measurements", status_code=202, responses=_ANSWERS)
async def send_measurement(
    measurement: MeasurementFields, answer: Answering, key: Key, caller: Uploader, context: Services
) -> Exam:
    """Send an exam that consists of numbers."""
    receipt = await run_in_threadpool(imports.send_measurement, context, caller, measurement, key)
    return await answer.with_exam(receipt)


@router.post("/v1/imports", openapi_extra=forms.documented(ImportInputs))
async def import_table(request: Request, caller: Uploader, context: Services) -> ImportReport:
    """Import a CSV or xlsx table of measurements. Each row has its own outcome."""
    return await forms.with_upload(request, partial(imports.import_table, context, caller))


@router.post("/v1/quality-checks", openapi_extra=forms.documented(CheckInputs))
async def check_quality(request: Request, caller: Uploader, context: Services) -> Quality:
    """Check a scan's quality while the patient is still at the device. Nothing is stored."""
    return await forms.with_upload(request, partial(uploads.check_quality, context, caller))
