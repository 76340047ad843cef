"""Uploading, checking and reading exams."""

from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import ConfigDict, Field

from app.api import forms, waiting
from app.api.dependencies import Reader, ReaderOrUploader, Screening, Uploader, Wired
from app.domain.exam import Exam, ExamFilter, Page
from app.domain.fields import CheckFields, UploadFields
from app.domain.results import Quality
from app.services import exams, uploads

router = APIRouter(tags=["exams"])


class ExamQuery(ExamFilter):
    # A misspelt filter would otherwise list every patient's exams as if they were one's.
    model_config = ConfigDict(extra="forbid")

    cursor: str | None = Field(None, max_length=200)
    limit: int = Field(50, ge=1, le=200)


@router.post(
    "/v1/exams",
    status_code=202,
    openapi_extra=forms.documented(UploadFields),
    responses={
        200: {"model": Exam, "description": "A repeat of an earlier upload"},
        201: {"model": Exam, "description": "Ended within the time of `Prefer: wait`"},
    },
)
async def upload_exam(
    request: Request,
    response: Response,
    caller: Uploader,
    context: Wired,
    screener: Screening,
    prefer: Annotated[list[str] | None, Header(description="wait=SECONDS")] = None,
    idempotency_key: Annotated[str | None, Header(max_length=255)] = None,
) -> Exam:
    """Upload a topography to be scored."""
    async with forms.upload_form(request, UploadFields) as (fields, path):
        await screener.require_readable(path, fields)
        receipt = await run_in_threadpool(
            uploads.accept, context, caller, fields, path, (idempotency_key or "").strip('"')
        )
    wait_s = waiting.preferred_wait_s(prefer or [])
    exam = await waiting.until_ended(
        receipt.exam, lambda: exams.follow(context.db, caller, receipt.exam.id), wait_s
    )
    response.status_code = 200 if receipt.is_repeat else 201 if exam.status.ended else 202
    response.headers["Location"] = f"/v1/exams/{exam.id}"
    return exam


@router.post("/v1/quality-checks", openapi_extra=forms.documented(CheckFields))
async def check_quality(request: Request, _: Uploader, screener: Screening) -> Quality:
    """Judge a scan while the patient is still at the device. Nothing is stored."""
    async with forms.upload_form(request, CheckFields) as (fields, path):
        return await screener.quality(path, fields)


@router.get("/v1/exams")
def list_exams(caller: Reader, context: Wired, query: Annotated[ExamQuery, Query()]) -> Page[Exam]:
    """The clinic's exams, the most recently received first."""
    return exams.search(context.db, caller, query, query.cursor, query.limit)


@router.get("/v1/exams/{exam_id}")
def read_exam(
    exam_id: UUID,
    caller: ReaderOrUploader,
    context: Wired,
    pretest_probability: Annotated[float | None, Query(ge=0, le=1)] = None,
) -> Exam:
    """One exam. A key with only the upload scope can read the exams that it sent."""
    exam = exams.get(context.db, caller, exam_id)
    if exam.assessment and pretest_probability is not None:
        exam.assessment = exam.assessment.given(pretest_probability)
    return exam


@router.get("/v1/exams/{exam_id}/features")
def read_features(exam_id: UUID, caller: Reader, context: Wired) -> dict[str, Any]:
    """The Zernike moments, cup model, morphology and profile."""
    return exams.features(context.db, caller, exam_id)


@router.get("/v1/exams/{exam_id}/file", response_class=StreamingResponse)
def read_file(exam_id: UUID, caller: Reader, context: Wired) -> StreamingResponse:
    """The uploaded bytes, unchanged."""
    length, parts = exams.file(context.db, caller, exam_id)
    headers = {
        "Content-Length": str(length),
        "Content-Disposition": f'attachment; filename="{exam_id}"',
    }
    return StreamingResponse(parts, headers=headers, media_type="application/octet-stream")
