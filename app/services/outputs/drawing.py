"""Figures and PDFs. They are drawn in child processes, which alone import the drawing libraries."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from app.analysis.kinds.topography import Topography
from app.domain.access import Caller
from app.domain.errors import Conflict, NotFound
from app.formats.grids.height_maps import read_height_map
from app.reports.views import ExamView, EyeView
from app.services.exams import lookup
from app.services.runtime.context import Context


def draw(
    context: Context, caller: Caller, view: ExamView | EyeView, figure: str | None = None
) -> bytes:
    """One figure as PNG, or with no `figure` the whole report as PDF."""
    if figure and figure not in view.figures:
        raise NotFound("no_such_figure", f"Its figures are: {', '.join(view.figures) or 'none'}.")
    task = _draw, view, figure, datetime.now(ZoneInfo(caller.timezone))
    if isinstance(view, ExamView) and not view.exam.status.ended:
        raise Conflict("not_ready", "The exam has not been analysed yet.")
    if isinstance(view, ExamView) and "scan" in view.figures:
        with lookup.file_on_disk(context, caller, view.exam.id) as path:
            return context.drawers.run(*task, path)
    return context.drawers.run(*task)


def _draw(
    view: ExamView | EyeView, figure: str | None, now: datetime, refused_scan: Path | None = None
) -> bytes:
    from app.reports import figures, pdf
    from app.reports.figures import canvas

    if refused_scan and isinstance(view, ExamView) and isinstance(view.inputs, Topography):
        view = replace(view, scan=read_height_map(refused_scan.read_bytes(), view.inputs))
    if figure:
        return canvas.png(figures.draw(figure, view))
    return pdf.of_exam(view, now) if isinstance(view, ExamView) else pdf.of_eye(view, now)
