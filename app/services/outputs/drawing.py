"""Figures and PDFs. These run in child processes, which alone import the drawing libraries."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path

from app.domain.errors import Unavailable
from app.domain.inputs.scans import ScanInputs
from app.formats.grids.height_maps import read_height_map
from app.reports.views import ExamView, EyeView
from app.services.runtime.pools import Pool

Evidence = ExamView | EyeView
Upload = tuple[Path, ScanInputs] | None
"""The file of a refused scan."""


def pool() -> Pool:
    """Its own processes, so that a page of figures holds up no upload."""
    return Pool(lambda failure: Unavailable("not_drawn", f"The drawing process {failure}."), None)


def figure(name: str, view: Evidence, upload: Upload = None) -> bytes:
    from app.reports import figures
    from app.reports.figures import canvas

    return canvas.png(figures.draw(name, _with_scan(view, upload)))


def report(printed_at: datetime, view: Evidence, upload: Upload = None) -> bytes:
    from app.reports import pdf

    whole = _with_scan(view, upload)
    if isinstance(whole, ExamView):
        return pdf.of_exam(whole, printed_at)
    return pdf.of_eye(whole, printed_at)


def _with_scan(view: Evidence, upload: Upload) -> Evidence:
    if upload is None or isinstance(view, EyeView):
        return view
    return replace(view, scan=read_height_map(upload[0].read_bytes(), upload[1]))
