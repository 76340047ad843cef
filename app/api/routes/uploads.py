"""The ways in: topographies, measurements, tables of them, and quality checks."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Request, Response
from fastapi.concurrency import run_in_threadpool

from app.api.http import forms, intake, waiting
from app.api.http.dependencies import Children, Services, Uploader
from app.domain.access import Caller
from app.domain.errors import Unavailable
from app.domain.exam import Exam
from app.domain.inputs.imports import ImportInputs, ImportReport
from app.domain.inputs.measurements import MeasurementFields
from app.domain.inputs.parsing import parse_inputs
from app.domain.inputs.scans import CheckInputs, UploadInputs
from app.domain.results import Quality
from app.services.exams import lookup
from app.services.intake import describing, imports, screening, uploads
from app.services.intake.uploads import Arrival
from app.services.runtime.context import Context

router = APIRouter(tags=["exams"])

_ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {"model": Exam, "description": "A repeat of an earlier upload"},
    201: {"model": Exam, "description": "Ended within the time of `Prefer: wait`"},
}


@dataclass(frozen=True)
class _Desk:
    """Commits an exam, and answers as its headers ask."""

    response: Response
    caller: Caller
    context: Context
    watcher: waiting.Watcher
    wait_s: int
    key: str

    async def accept(self, arrival: Arrival) -> uploads.Receipt:
        arguments = self.context, self.caller, arrival, self.key
        return await run_in_threadpool(uploads.accept, *arguments)

    async def answer(self, receipt: uploads.Receipt) -> Exam:
        exam = receipt.exam
        if self.wait_s and not exam.status.ended:
            await self.watcher.until_ended(exam.id, self.wait_s)
            # The upload is committed, and the sender must hear that.
            with suppress(Unavailable):
                exam = await run_in_threadpool(lookup.follow, self.context, self.caller, exam.id)
        self.response.status_code = 200 if receipt.is_repeat else 201 if exam.status.ended else 202
        self.response.headers["Location"] = f"/v1/exams/{exam.id}"
        return exam


async def _desk(
    request: Request,
    response: Response,
    caller: Uploader,
    context: Services,
    prefer: Annotated[str, Header(description="wait=SECONDS")] = "",
    idempotency_key: Annotated[str, Header(max_length=255)] = "",
) -> _Desk:
    wait_s = waiting.preferred_wait_s([prefer, *request.headers.getlist("prefer")])
    watcher, key = request.app.state.watcher, idempotency_key.strip('"')
    return _Desk(response, caller, context, watcher, wait_s, key)


Desk = Annotated[_Desk, Depends(_desk)]


@router.post(
    "/v1/exams", status_code=202, openapi_extra=forms.documented(UploadInputs), responses=_ANSWERS
)
async def upload_exam(
    request: Request, desk: Desk, caller: Uploader, context: Services, pools: Children
) -> Exam:
    """Upload a topography, or a DICOM visual field, to be scored.

    It needs patient_id, eye, acquired_at, a pixel size, a unit and positive, less those that a
    DICOM file or a registered device supplies.
    """
    async with forms.upload_form(request) as (sent, path):
        receipt = await desk.accept(await intake.read(context, pools, caller, sent, path))
    return await desk.answer(receipt)


@router.post("/v1/measurements", status_code=202, responses=_ANSWERS)
async def send_measurement(measurement: MeasurementFields, desk: Desk) -> Exam:
    """Send an exam that consists of numbers."""
    return await desk.answer(await desk.accept(Arrival.of(measurement)))


@router.post("/v1/imports", openapi_extra=forms.documented(ImportInputs))
async def import_table(
    request: Request, caller: Uploader, context: Services, pools: Children
) -> ImportReport:
    """Import a CSV or xlsx table of measurements. Each row has its own outcome."""
    async with forms.upload_form(request) as (sent, path):
        options = parse_inputs(ImportInputs, sent)
        table = await pools.readers.run(screening.read_table, path, options, deadline_s=60)
    return await run_in_threadpool(
        imports.import_table, context, caller, table, dry_run=options.dry_run
    )


@router.post("/v1/quality-checks", openapi_extra=forms.documented(CheckInputs))
async def check_quality(
    request: Request, caller: Uploader, context: Services, pools: Children
) -> Quality:
    """Judge a scan while the patient is still at the device. Nothing is stored."""
    async with forms.upload_form(request) as (sent, path):
        instance = await intake.header(pools, path)
        values = await run_in_threadpool(describing.describe, context, caller, sent, instance)
        unfiled = {k: v for k, v in values.items() if k not in ("patient_id", "acquired_at")}
        fields = parse_inputs(CheckInputs, unfiled)
        gate = await run_in_threadpool(screening.gate_of, context, caller)
        return await pools.readers.run(screening.quality, path, fields, gate)
