"""Reviewing an exam."""

from typing import TYPE_CHECKING
from uuid import UUID

from fastapi import APIRouter

from app.api.http.dependencies import Reader, Reviewer, Services
from app.domain.exam import Exam, Page
from app.services.exams import corrections

if TYPE_CHECKING:
    from app.domain.inputs.corrections import Review as ExamPatch
else:
    from app.domain.inputs.corrections import ExamPatch

router = APIRouter(tags=["review"])


@router.patch("/v1/exams/{exam_id}")
def review_exam(exam_id: UUID, patch: ExamPatch, caller: Reviewer, context: Services) -> Exam:
    """Exclude, flag, label or baseline an exam, or correct an upload field and score it again."""
    return corrections.apply(context, caller, exam_id, patch)


@router.get("/v1/exams/{exam_id}/changes")
def list_changes(exam_id: UUID, caller: Reader, context: Services) -> Page[corrections.Changed]:
    """Who changed the exam, when and why, oldest first."""
    return corrections.changes(context, caller, exam_id)
