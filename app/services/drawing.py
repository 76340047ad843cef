"""Figures and PDFs. These run in child processes, which alone import the drawing libraries."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path

from app.domain.errors import Unavailable
from app.domain.fields import ScanFields
from app.formats.height_maps import read_height_map
from app.reports.evidence import ExamEvidence, EyeEvidence
from app.services.pools import Pool

Evidence = ExamEvidence | EyeEvidence
Upload = tuple[Path, ScanFields] | None
"""The file of a refused scan."""


def pool() -> Pool:
    """Its own processes, so that a page of figures holds up no upload."""
    return Pool(lambda failure: Unavailable("not_drawn", f"The drawing process {failure}."), None)


def figure(name: str, evidence: Evidence, upload: Upload = None) -> bytes:
    from app.reports import canvas, figures

    return canvas.png(figures.draw(name, _with_scan(evidence, upload)))


def report(printed_at: datetime, evidence: Evidence, upload: Upload = None) -> bytes:
    from app.reports import pdf

    whole = _with_scan(evidence, upload)
    if isinstance(whole, ExamEvidence):
        return pdf.of_exam(whole, printed_at)
    return pdf.of_eye(whole, printed_at)


def _with_scan(evidence: Evidence, upload: Upload) -> Evidence:
    if upload is None or isinstance(evidence, EyeEvidence):
        return evidence
    return replace(evidence, scan=read_height_map(upload[0].read_bytes(), upload[1]))
