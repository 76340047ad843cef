"""Scoring a file with no server and no database."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

from app.analysis.assessing import Models
from app.analysis.bundle import AnyBundle
from app.analysis.kinds.topography import assess_scan
from app.domain.exam import Exam, Kind, Status
from app.domain.inputs.scans import UploadInputs
from app.services.intake.uploads import read_local
from app.services.models import bundles


def analyse_file(path: Path, values: Mapping[str, object], own: Sequence[AnyBundle]) -> Exam:
    """The exam's `external_id` is the file's path, unless `values` gives one."""
    sent = {name: values.get(name) for name in UploadInputs.model_fields}
    scan, inputs, known = read_local(path, sent)
    found = assess_scan(scan, inputs, models := Models(own, bundles.shipped_of_kind))
    parts = [part for part in (found.features or {}).values() if isinstance(part, dict)]
    placement = models.subtypes().model.place(ChainMap(*parts)) if parts else None
    return Exam(
        id=uuid4(),
        kind=Kind.TOPOGRAPHY,
        status=Status.DONE,
        patient_id=known.get("patient_id"),
        eye=scan.eye,
        acquired_at=known.get("acquired_at"),
        received_at=datetime.now(UTC),
        device=inputs.device,
        external_id=str(sent["external_id"] or path),
        quality=found.quality,
        assessment=found.assessment,
        morphology=(found.features or {}).get("morphology"),
        subtype=placement.subtype if placement else None,
        map_unit=placement.unit if placement else None,
        **found.details,
    )
