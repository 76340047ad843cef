"""Figures and PDFs, of an exam and of an eye."""

from typing import Literal
from uuid import UUID

from anyio.to_thread import run_sync
from fastapi import APIRouter, Response

from app.api.http.dependencies import DRAWING, Services, Viewer
from app.domain.eye import SpelledEye
from app.domain.inputs.parsing import Name
from app.services.outputs import views
from app.services.outputs.drawing import draw

router = APIRouter(tags=["reports"])

ExamFigure = Literal[
    "disc", "departure", "residual", "sections", "scan", "rnfl", "profile", "field"
]
EyeFigure = Literal["timeline", "change", "field-change", "subtypes", "distance"]
_EYE = "/v1/patients/{patient_id:path}/eyes/{eye}"


class Png(Response):
    media_type = "image/png"


class Pdf(Response):
    media_type = "application/pdf"


@router.get("/v1/exams/{exam_id}/figures/{name}.png", response_class=Png)
async def read_exam_figure(
    exam_id: UUID, name: ExamFigure, caller: Viewer, context: Services
) -> Png:
    """A figure of the exam. Which ones it has depends on its kind and quality."""
    view = await run_sync(views.of_exam, context, caller, exam_id)
    return Png(await run_sync(draw, context, caller, view, name, limiter=DRAWING))


@router.get("/v1/exams/{exam_id}/report.pdf", response_class=Pdf)
async def read_exam_report(exam_id: UUID, caller: Viewer, context: Services) -> Pdf:
    """The exam's report as a one-page PDF. The answer is 409 until the exam is done or failed."""
    view = await run_sync(views.of_exam, context, caller, exam_id)
    return _named(await run_sync(draw, context, caller, view, limiter=DRAWING), f"exam-{exam_id}")


@router.get(_EYE + "/figures/{name}.png", response_class=Png)
async def read_eye_figure(
    patient_id: Name, eye: SpelledEye, name: EyeFigure, caller: Viewer, context: Services
) -> Png:
    """A figure of the eye's history."""
    view = await run_sync(views.of_eye, context, caller, patient_id, eye)
    return Png(await run_sync(draw, context, caller, view, name, limiter=DRAWING))


@router.get(_EYE + "/report.pdf", response_class=Pdf)
async def read_eye_report(
    patient_id: Name, eye: SpelledEye, caller: Viewer, context: Services
) -> Pdf:
    """The eye's history on one page."""
    view = await run_sync(views.of_eye, context, caller, patient_id, eye)
    return _named(await run_sync(draw, context, caller, view, limiter=DRAWING), f"history-{eye}")


def _named(pdf: bytes, name: str) -> Pdf:
    """A PDF response with a file name, which must hold no patient's id."""
    return Pdf(pdf, headers={"Content-Disposition": f'inline; filename="{name}.pdf"'})
