"""Scoring a file with no server and no database."""

from collections import ChainMap
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

from pydantic import BaseModel

from app.analysis.bundle import Bundle
from app.analysis.progression.discs.subtypes import SubtypeModel
from app.analysis.topography.outlines import stereometry_of
from app.analysis.topography.scoring import TopographyModel, analyse
from app.domain.exam import Exam, Kind, Status
from app.domain.inputs.parsing import Moment, Name, parse_inputs
from app.services.offline.local_files import read_scan


class _Description(BaseModel):
    patient_id: Name | None = None
    acquired_at: Moment | None = None
    device: Name | None = None
    external_id: Name | None = None


def analyse_file(
    path: Path,
    values: Mapping[str, object],
    bundle: Bundle[TopographyModel],
    subtypes: Bundle[SubtypeModel],
) -> Exam:
    """The exam's `external_id` is the file's path, unless `values` gives one."""
    description = parse_inputs(_Description, values)
    scan, fields = read_scan(path, values)
    analysis = analyse(scan, bundle.model, bundle.info)
    report = analysis.features.report() if analysis.features else {}
    placement = subtypes.model.place(ChainMap(*report.values())) if report else None
    return Exam(
        id=uuid4(),
        kind=Kind.TOPOGRAPHY,
        status=Status.DONE,
        patient_id=description.patient_id,
        eye=scan.eye,
        acquired_at=description.acquired_at,
        received_at=datetime.now(UTC),
        device=description.device,
        external_id=description.external_id or str(path),
        quality=analysis.quality,
        assessment=analysis.assessment,
        morphology=report.get("morphology"),
        stereometry=stereometry_of(scan, analysis.inspection, fields.contour) if report else None,
        subtype=placement.subtype if placement else None,
        map_unit=placement.unit if placement else None,
    )
