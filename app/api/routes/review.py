"""Reviewing an exam."""

from typing import TYPE_CHECKING
from uuid import UUID

from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool

from app.api.http import forms
from app.api.http.dependencies import Children, Pools, Reader, Reviewer, Services
from app.domain.access import Caller
from app.domain.exam import Exam, Page
from app.domain.inputs.corrections import Review
from app.domain.inputs.scans import UploadInputs
from app.services.exams import corrections, lookup
from app.services.intake import screening
from app.services.runtime.context import Context

if TYPE_CHECKING:
    from app.domain.inputs.corrections import Review as ExamPatch
else:
    from app.domain.inputs.corrections import ExamPatch

router = APIRouter(tags=["review"])


@router.patch("/v1/exams/{exam_id}")
async def review_exam(
    exam_id: UUID, patch: ExamPatch, caller: Reviewer, context: Services, pools: Children
) -> Exam:
    """Exclude, flag, label or baseline an exam, or correct an upload field and score it again."""
    return await apply(context, pools, caller, exam_id, patch)


@router.get("/v1/exams/{exam_id}/changes")
def list_changes(exam_id: UUID, caller: Reader, context: Services) -> Page[corrections.Changed]:
    """Who changed the exam, when and why, oldest first."""
    return corrections.changes(context, caller, exam_id)


async def apply(
    context: Context, pools: Pools, caller: Caller, exam_id: UUID, patch: Review
) -> Exam:
    """A correction is tried on the file first."""
    if patch.corrections():
        fields = await run_in_threadpool(
            corrections.corrected_fields, context, caller, exam_id, patch
        )
        if isinstance(fields, UploadInputs):
            _, parts = await run_in_threadpool(lookup.file, context, caller, exam_id)
            async with forms.on_disk(parts) as path:
                await pools.readers.run(screening.require_readable, path, fields)
    return await run_in_threadpool(corrections.apply, context, caller, exam_id, patch)
