"""Figures and PDFs, of an exam and of an eye."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Literal
from uuid import UUID
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool

from app.api.http import forms
from app.api.http.dependencies import Children, Pools, Services, Viewer
from app.domain.access import Caller
from app.domain.errors import Conflict, NotFound
from app.domain.eye import SpelledEye
from app.domain.inputs.parsing import Name
from app.domain.inputs.scans import UploadInputs
from app.reports.views import ExamView
from app.services.exams import lookup
from app.services.outputs import drawing, views
from app.services.runtime.context import Context
from app.storage.exams import Fields

router = APIRouter(tags=["reports"])

ExamFigure = Literal["disc", "departure", "residual", "sections", "scan", "rnfl", "field"]
EyeFigure = Literal["timeline", "change", "field-change", "subtypes", "distance"]
_EYE = "/v1/patients/{patient_id:path}/eyes/{eye}"


class Png(Response):
    media_type = "image/png"


class Pdf(Response):
    media_type = "application/pdf"


@router.get("/v1/exams/{exam_id}/figures/{name}.png", response_class=Png)
async def read_exam_figure(
    exam_id: UUID, name: ExamFigure, caller: Viewer, context: Services, pools: Children
) -> Png:
    """A figure of the exam. Which ones it has depends on its kind and quality."""
    found, fields = await run_in_threadpool(views.of_exam, context, caller, exam_id)
    _require_figure(name, found)
    return Png(await _draw(context, pools, caller, partial(drawing.figure, name), found, fields))


@router.get("/v1/exams/{exam_id}/report.pdf", response_class=Pdf)
async def read_exam_report(
    exam_id: UUID, caller: Viewer, context: Services, pools: Children
) -> Pdf:
    """One page. 409 until the exam has ended."""
    found, fields = await run_in_threadpool(views.of_exam, context, caller, exam_id)
    if not found.exam.status.ended:
        raise Conflict("not_ready", "The exam has not been analysed yet.")
    return _named(await exam_pdf(context, pools, caller, found, fields), f"exam-{exam_id}")


@router.get(_EYE + "/figures/{name}.png", response_class=Png)
async def read_eye_figure(
    patient_id: Name,
    eye: SpelledEye,
    name: EyeFigure,
    caller: Viewer,
    context: Services,
    pools: Children,
) -> Png:
    """A figure of the eye's history."""
    found = await run_in_threadpool(views.of_eye, context, caller, patient_id, eye)
    _require_figure(name, found)
    return Png(await pools.drawers.run(drawing.figure, name, found))


@router.get(_EYE + "/report.pdf", response_class=Pdf)
async def read_eye_report(
    patient_id: Name, eye: SpelledEye, caller: Viewer, context: Services, pools: Children
) -> Pdf:
    """The eye's history on one page."""
    found = await run_in_threadpool(views.of_eye, context, caller, patient_id, eye)
    return _named(await pools.drawers.run(drawing.report, today(caller), found), f"history-{eye}")


async def exam_pdf(
    context: Context, pools: Pools, caller: Caller, found: ExamView, fields: Fields
) -> bytes:
    task = partial(drawing.report, today(caller))
    return await _draw(context, pools, caller, task, found, fields)


def today(caller: Caller) -> datetime:
    return datetime.now(ZoneInfo(caller.timezone))


async def _draw(
    context: Context,
    pools: Pools,
    caller: Caller,
    task: Callable[..., bytes],
    found: ExamView,
    fields: Fields,
) -> bytes:
    if "scan" not in found.figures or not isinstance(fields, UploadInputs):
        return await pools.drawers.run(task, found)
    _, parts = await run_in_threadpool(lookup.file, context, caller, found.exam.id)
    async with forms.on_disk(parts) as path:
        return await pools.drawers.run(task, found, (path, fields))


def _require_figure(name: str, found: drawing.Evidence) -> None:
    if name not in found.figures:
        raise NotFound("no_such_figure", f"Its figures are: {', '.join(found.figures) or 'none'}.")


def _named(pdf: bytes, name: str) -> Pdf:
    """File names hold no patient's id."""
    return Pdf(pdf, headers={"Content-Disposition": f'inline; filename="{name}.pdf"'})
