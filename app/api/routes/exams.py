"""Routes for reading and correcting exams."""

from typing import TYPE_CHECKING, Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Query
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from app.api.http.dependencies import Reader, ReaderOrUploader, Reviewer, Services
from app.domain.exam import Exam, ExamFilter, Page
from app.services.exams import corrections, lookup

if TYPE_CHECKING:
    from app.domain.inputs.corrections import Review as ExamPatch
else:
    from app.domain.inputs.corrections import ExamPatch

router = APIRouter(tags=["exams"])
review_router = APIRouter(tags=["review"])


class Download(StreamingResponse):
    media_type = "application/octet-stream"


@router.get("/v1/exams")
def list_exams(
    caller: Reader, context: Services, query: Annotated[ExamFilter, Query()]
) -> Page[Exam]:
    """List the clinic's exams, the most recently received first."""
    return lookup.search(context, caller, query)


@router.get("/v1/exams/{exam_id}")
async def read_exam(
    exam_id: UUID,
    caller: ReaderOrUploader,
    context: Services,
    pretest_probability: Annotated[float | None, Query(ge=0, le=1)] = None,
) -> Exam:
    """Get one exam and its result. A key with only the upload scope sees only the exams it sent."""
    exam = await run_in_threadpool(lookup.get, context, caller, exam_id)
    if exam.assessment and pretest_probability is not None:
        exam.assessment = exam.assessment.given(pretest_probability)
    return exam


@router.get("/v1/exams/{exam_id}/features")
def read_features(exam_id: UUID, caller: Reader, context: Services) -> dict[str, Any]:
    """Get a disc scan's shape features: Zernike moments, cup model, morphology and profile."""
    return lookup.features(context, caller, exam_id)


@router.get("/v1/exams/{exam_id}/pseudo-zernike")
def read_pseudo_zernike_fit(
    exam_id: UUID,
    caller: Reader,
    context: Services,
    terms: Annotated[int, Query(ge=16, le=256)] = 64,
) -> lookup.CentralFit:
    """Fit pseudo-Zernike polynomials to the disc's central 2.1 mm, and get the fit's errors."""
    return lookup.pseudo_zernike_fit(context, caller, exam_id, terms)


@router.get("/v1/exams/{exam_id}/file", response_class=Download)
def read_file(exam_id: UUID, caller: Reader, context: Services) -> Download:
    """Download the file that the exam was uploaded as."""
    length, parts = lookup.file(context, caller, exam_id)
    headers = {
        "Content-Length": str(length),
        "Content-Disposition": f'attachment; filename="{exam_id}"',
    }
    return Download(parts, headers=headers)


@review_router.patch("/v1/exams/{exam_id}")
def review_exam(exam_id: UUID, patch: ExamPatch, caller: Reviewer, context: Services) -> Exam:
    """Correct, exclude, flag or label an exam, or make it a baseline.

    A corrected exam is rescored.
    """
    return corrections.apply(context, caller, exam_id, patch)


@review_router.get("/v1/exams/{exam_id}/changes")
def list_changes(exam_id: UUID, caller: Reader, context: Services) -> Page[corrections.Changed]:
    """List who changed the exam, when and why, oldest first."""
    return corrections.changes(context, caller, exam_id)
