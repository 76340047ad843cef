"""Scoring an eye's exams: new ones, and those whose models or reference scans have changed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from uuid import UUID, uuid4

import numpy as np
from pydantic_core import to_jsonable_python
from sqlalchemy.orm.attributes import set_committed_value

from app.analysis import kinds
from app.analysis.assessing import Assessed, Models
from app.analysis.kinds.topography import Topography, assess_scan
from app.analysis.measurements.measurement import Measurement
from app.analysis.topography.outlines import Outlined
from app.domain.exam import Status
from app.domain.inputs.filing import device_key
from app.domain.job import MAX_ATTEMPTS
from app.formats.grids.height_maps import read_height_map
from app.formats.grids.stored_grids import pack_disc, pack_field, unpack_field
from app.services.exams import reference_scans
from app.storage import exams, files
from app.storage.base import Json, now
from app.storage.database import Database
from app.storage.tables import ExamRow, Result

_ROUNDS = 3
"""The most rounds of scoring in one job.

A disc scan may borrow another's contour or be checked against it, so scoring one can make another
outdated.
"""

_NOT_A_SCAN = {"rows": None, "columns": None, "outlined": False, "contour_source": ""}


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores one eye's exams in memory, with no database transaction open.

    `rows` are the eye's exams. Each scored exam gets a new result; `replaced` keeps the old one.
    `inputs` caches each exam's parsed inputs, for reuse in the progression analysis.
    """

    db: Database
    rows: Sequence[ExamRow]
    models: Models
    replaced: dict[ExamRow, Result | None] = field(default_factory=dict)
    inputs: dict[UUID, kinds.Inputs] = field(default_factory=dict)

    def waiting(self) -> list[ExamRow]:
        """Returns the eye's exams that need scoring. Corrected exams come first, then new exams.

        A scan with a drawn disc contour precedes scans without one, which may reuse that contour.
        """
        asked = [r for r in self.rows if r.to_rescore or not Status(r.status).ended]
        asked.sort(key=lambda row: row.received_at, reverse=True)
        asked.sort(
            key=lambda r: (bool(r.result), r.revision == 1, r.backfill, "contour" not in r.inputs)
        )
        return asked or self._outdated()

    def in_turn(self) -> Iterator[ExamRow]:
        """Yields each exam that needs scoring. Scoring one scan may make another need rescoring."""
        for _ in range(_ROUNDS):
            yield from self.waiting()

    def score(self, exam: ExamRow) -> None:
        inputs = self.inputs[exam.id] = exams.inputs_of(exam)
        if isinstance(inputs, Measurement):
            columns = self._score_measurement(exam, inputs)
        else:
            columns = self._score_scan(exam, inputs)
        exam.to_rescore, exam.attempts = False, 0
        if columns:
            self.replaced.setdefault(exam, exam.result)
            own = {"id": uuid4(), "exam_id": exam.id, "revision": exam.revision}
            set_committed_value(exam, "result", Result(**own, **columns, created_at=now()))
            exam.status = Status.DONE

    def _outdated(self) -> list[ExamRow]:
        """Finds the disc scans whose results are outdated because a scan they relied on changed."""
        scans = {r: r.result for r in self.rows if r.result and r.result.rows}
        outlined = self._outlined()
        return [
            row
            for row, result in scans.items()
            if row.attempts <= MAX_ATTEMPTS
            if _key_of(_contour_source(outlined, row)) != result.contour_source
            or reference_scans.is_outdated(row, result, self.rows)
        ]

    def _outlined(self) -> list[ExamRow]:
        return [row for row in self.rows if row.result and row.result.outlined]

    def _score_measurement(self, exam: ExamRow, inputs: Measurement) -> Json | None:
        """Scores an OCT, a field or another measurement. None if its result is still current."""
        versions = " ".join(inputs.model_versions(self.models))
        if exam.result and exam.result.model_versions == versions:
            return None
        fingerprint = inputs.content_sha256[:12] if inputs.is_distinctive else None
        own = {"model_versions": versions, "fingerprint": fingerprint}
        return _columns(inputs.assess(self.models)) | _NOT_A_SCAN | own

    def _score_scan(self, exam: ExamRow, inputs: Topography) -> Json | None:
        source, old = _contour_source(self._outlined(), exam), exam.result
        borrowed, contour = _outline_of(source), _key_of(source)
        versions = " ".join([*inputs.model_versions(self.models, borrowed is not None), contour])
        is_as_before = old and old.model_versions == versions + reference_scans.key_in(old)
        if old and is_as_before and not reference_scans.is_outdated(exam, old, self.rows):
            return None
        scan = read_height_map(files.of_exam(self.db, exam), inputs)
        found = assess_scan(scan, inputs, self.models, borrowed, ())
        if reference_scans.is_needed(exam, found.quality) and (
            chosen := reference_scans.witnesses_of(exam, self.rows)
        ):
            witnesses = reference_scans.load(self.db, chosen)
            versions += reference_scans.key_of(chosen)
            found = assess_scan(scan, inputs, self.models, borrowed, witnesses)
        measured = found.details.get("stereometry")
        return _columns(found) | {
            "model_versions": versions,
            "rows": scan.heights_um.shape[0],
            "columns": scan.heights_um.shape[1],
            "fingerprint": scan.fingerprint(),
            "outlined": bool(inputs.contour and measured and measured.values),
            "contour_source": contour,
        }


def _contour_source(outlined: Sequence[ExamRow], exam: ExamRow) -> ExamRow | None:
    """For a scan with no drawn disc contour, picks another scan whose contour can be reused.

    It must be from the same device. The nearest earlier scan is preferred to any later one.
    """
    drawn = [
        row
        for row in outlined
        if not (row.excluded or row.noisy) and "contour" not in exam.inputs
        if device_key(row.device) == device_key(exam.device)
    ]
    earlier = [row for row in drawn if row.acquired_at <= exam.acquired_at]
    return earlier[-1] if earlier else next(iter(drawn), None)


def _outline_of(source: ExamRow | None) -> Outlined | None:
    if not (source and source.result and source.result.wide_field):
        return None
    outline = np.array(source.result.details["stereometry"]["outline_mm"])
    return Outlined(source.id, outline, unpack_field(source.result.wide_field))


def _key_of(source: ExamRow | None) -> str:
    return f"{source.id}/{source.revision}" if source else ""


def _columns(found: Assessed) -> Json:
    return {
        "category": found.assessment.category,
        "verdict": found.quality.verdict,
        "probability": found.assessment.probability,
        "features": found.features,
        "morphology": found.features and found.features.get("morphology"),
        "disc": found.disc and pack_disc(found.disc),
        "wide_field": found.wide_field and pack_field(found.wide_field),
        "quality": found.quality,
        "assessment": found.assessment,
        "details": to_jsonable_python(found.details),
    }
