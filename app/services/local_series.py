"""Labelled series of fields and RNFL scans on the local disk, as follow-ups to train on."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from uuid import uuid4

from app.analysis.case import Case
from app.analysis.progression.learned import follow_ups
from app.analysis.progression.readings import Reading
from app.domain.errors import InvalidInput
from app.domain.exam import Kind
from app.services import bundles
from app.services.local_files import read_table

_COURSES = {"stable": False, "progressing": True}


def read_series(folder: Path) -> list[Case]:
    """Each table's name starts with its label."""
    tables = sorted(p for p in folder.glob("*") if p.suffix.lower() in (".csv", ".xlsx"))
    if not tables or not all(p.name.lower().startswith(tuple(_COURSES)) for p in tables):
        raise InvalidInput(
            "invalid_table", "Give a folder of tables, each named stable... or progressing..."
        )
    return [case for table in tables for case in _follow_ups(table)]


def _follow_ups(table: Path) -> Iterator[Case]:
    eyes: dict[tuple[str, str], list[Reading]] = defaultdict(list)
    for _, m in sorted(read_table(table, None, dated=True), key=lambda row: row[1].acquired_at):
        if (reading := Reading.of(uuid4(), m.acquired_at.date(), m)) and reading.is_usable:
            eyes[m.patient_id, m.eye].append(reading)
    progressing, norms = table.name.lower().startswith("progressing"), bundles.field_norms().model
    for (patient_id, eye), readings in eyes.items():
        fields, scans = (
            [r for r in readings if r.kind is k] for k in (Kind.VISUAL_FIELD, Kind.OCT)
        )
        place = f"{table.name}, {patient_id} {eye}"
        if not all(r.is_comparable_with(each[0]) for each in (fields, scans) for r in each):
            raise InvalidInput("invalid_table", f"{place} mixes grids or devices.")
        for visit in follow_ups(fields, scans, norms):
            digest = hashlib.sha256(json.dumps(visit.differences).encode()).hexdigest()[:12]
            yield Case(
                Kind.VISUAL_FIELD, patient_id, progressing, digest, place, True, visit.differences
            )
