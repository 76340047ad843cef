"""What an exam is to be scored with, and scoring it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python
from sqlalchemy.orm import Session

from app.analysis.bundle import Bundle
from app.analysis.case import with_age
from app.analysis.fields.assessment import assess_field
from app.analysis.fields.norms import FieldNorms
from app.analysis.measurements.checks import quality_of, standard_values
from app.analysis.measurements.scoring import MeasurementModel
from app.analysis.topography.frame import FRAME
from app.analysis.topography.outlines import Outlined, stereometry_of
from app.analysis.topography.rim import RimModel, rim_values
from app.analysis.topography.scoring import TopographyModel, analyse
from app.domain.exam import Kind
from app.domain.inputs.measurements import MeasurementFields
from app.domain.inputs.scans import UploadInputs
from app.domain.models.table import Table
from app.domain.results import Assessment, Category, Quality, RimComparison
from app.domain.visual_field import Deviation, FieldAnalysis
from app.formats.grids.height_maps import read_height_map
from app.formats.grids.stored_grids import pack_disc, pack_field, unpack_field
from app.services.models.catalog import Catalog
from app.storage import exams
from app.storage.tables import ExamRow

Columns = dict[str, Any]
"""Of a result."""


@dataclass(frozen=True, eq=False)
class TopographyTask:
    fields: UploadInputs
    bundle: Bundle[TopographyModel]
    rims: list[Bundle[RimModel]]
    source: Outlined | None
    source_key: str

    @property
    def basis(self) -> str:
        rims = self.rims if self.fields.contour or self.source else []
        return " ".join([self.bundle.version, *(rim.version for rim in rims), self.source_key])

    def run(self, read_file: Callable[[], bytes]) -> Columns:
        """The file is fetched here, so that its bytes are freed before the analysis."""
        scan = read_height_map(read_file(), self.fields)
        analysis = analyse(scan, self.bundle.model, self.bundle.info)
        inspection, details = analysis.inspection, dict[str, object]()
        report = analysis.features.report() if analysis.features else None
        measured = report and stereometry_of(scan, inspection, self.fields.contour, self.source)
        if measured:
            rim = _rim(self.rims, with_age(measured.values, self.fields.age_years))
            details = {"stereometry": measured, "rim": rim}
        return _columns(analysis.quality, analysis.assessment, details) | {
            "rows": scan.heights_um.shape[0],
            "columns": scan.heights_um.shape[1],
            "fingerprint": scan.fingerprint(),
            "outlined": bool(self.fields.contour and measured and measured.values),
            "contour_source": self.source_key,
            "disc": inspection.disc and pack_disc(inspection.disc),
            "wide_field": analysis.field and pack_field(analysis.field),
            "morphology": report and report["morphology"],
            "features": {"frame": FRAME, **report} if report else None,
        }


@dataclass(frozen=True, eq=False)
class MeasurementTask:
    """`validated` holds the versions that are validated on the exam's device."""

    fields: MeasurementFields
    diagnoses: list[Bundle[MeasurementModel]]
    grades: list[Bundle[MeasurementModel]]
    rims: list[Bundle[RimModel]]
    validated: set[str]

    @property
    def basis(self) -> str:
        chosen = (self._best(each) for each in (self.diagnoses, self.grades))
        versions = [bundle.version if bundle else "none" for bundle in chosen]
        return " ".join([*versions, *(rim.version for rim in self.rims)])

    def run(self, read_file: Callable[[], bytes]) -> Columns:
        quality, values = quality_of(self.fields), standard_values(self.fields)
        if not quality.usable:
            return _columns(quality, Assessment.refused(quality.refusals, None), {})
        rim = _rim(self.rims, with_age(rim_values(values), self.fields.age_years))
        return _columns(quality, self._assess(values), {"rim": rim}) | {
            "features": {"values": values}
        }

    def _assess(self, values: Mapping[str, float]) -> Assessment:
        if (bundle := self._best(self.diagnoses)) is None:
            return Assessment.refused((self._why_not(values),), None)
        assessment = bundle.model.scorer.assess(Table.of(values), bundle.info)
        grader = self._best(self.grades)
        if grader is None or assessment.category is Category.WITHIN_NORMAL_LIMITS:
            return assessment
        return replace(assessment, severity=grader.model.severity(values, grader.info))

    def _best(self, bundles: Iterable[Bundle[MeasurementModel]]) -> Bundle[MeasurementModel] | None:
        return next((bundle for bundle in bundles if not self._objection(bundle)), None)

    def _objection(self, bundle: Bundle[MeasurementModel]) -> str | None:
        validated = bundle.version in self.validated
        return bundle.model.objection(self.fields, standard_values(self.fields), validated)

    def _why_not(self, values: Mapping[str, float]) -> str:
        if not self.diagnoses:
            return f"There is no model for {self.fields.kind}. Train one on labelled exams."
        nearest = min(self.diagnoses, key=lambda bundle: len(bundle.model.lacks(values)))
        return (
            f"No active model can score it. The nearest, {nearest.name}, {self._objection(nearest)}"
        )


@dataclass(frozen=True, eq=False)
class FieldTask:
    fields: MeasurementFields
    norms: Bundle[FieldNorms]

    @property
    def basis(self) -> str:
        return self.norms.version

    def run(self, read_file: Callable[[], bytes]) -> Columns:
        """An unreliable field can be looked at, but gets no indices."""
        quality = quality_of(self.fields)
        analysis, assessment = assess_field(self.fields, self.norms.model, self.norms.info)
        if not quality.usable:
            points = [Deviation(p.x_deg, p.y_deg, p.db) for p in analysis.points]
            analysis = FieldAnalysis(analysis.grid, points)
            assessment = Assessment.refused(quality.refusals, None)
        return _columns(quality, assessment, {"visual_field": analysis})


def task_for(session: Session, exam: ExamRow) -> TopographyTask | MeasurementTask | FieldTask:
    catalog, fields = Catalog(session), exams.fields_of(exam)
    if isinstance(fields, MeasurementFields) and fields.points:
        return FieldTask(fields, catalog.field_norms())
    if isinstance(fields, MeasurementFields):
        site = exams.site_of(exam)
        return MeasurementTask(
            fields,
            catalog.for_measurements("diagnosis", exam.kind),
            catalog.for_measurements("severity", exam.kind),
            catalog.rims() if exam.kind == Kind.HRT_PARAMETERS else [],
            {version for version, device in catalog.validated if device == site},
        )
    source, outlined = contour_source(exams.outlined(session, exam.eye_id), exam), None
    if source and source.result and source.result.wide_field:
        outline = np.array(source.result.details["stereometry"]["outline_mm"])
        outlined = Outlined(source.id, outline, unpack_field(source.result.wide_field))
    return TopographyTask(fields, catalog.topography(), catalog.rims(), outlined, key_of(source))


def contour_source(rows: Sequence[ExamRow], exam: ExamRow) -> ExamRow | None:
    """For an exam with no contour: the device's last before it that has one, or else its first."""
    drawn = [
        row
        for row in rows
        if row.result and row.result.outlined and not (row.excluded or row.noisy)
        if row.device == exam.device and "contour" not in exam.inputs
    ]
    earlier = [row for row in drawn if row.acquired_at <= exam.acquired_at]
    return earlier[-1] if earlier else next(iter(drawn), None)


def key_of(source: ExamRow | None) -> str:
    return f"{source.id}/{source.revision}" if source else ""


def _rim(rims: Iterable[Bundle[RimModel]], values: Mapping[str, float]) -> RimComparison | None:
    fitting = (rim for rim in rims if not rim.model.lacks(values))
    return next((rim.model.compare(values, rim.info) for rim in fitting), None)


def _columns(quality: Quality, assessment: Assessment, details: Mapping[str, object]) -> Columns:
    return {
        "category": assessment.category,
        "verdict": quality.verdict,
        "probability": assessment.probability,
        **to_jsonable_python({"quality": quality, "assessment": assessment, "details": details}),
    }
