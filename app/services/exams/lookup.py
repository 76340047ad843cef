"""Reading and listing exams, with their features and their uploaded files."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar
from uuid import UUID

import numpy as np

from app.analysis.topography import pseudo_zernike
from app.analysis.topography.frame import STEP_MM
from app.domain.access import Caller, Scope
from app.domain.errors import Conflict, NotFound, no_such
from app.domain.exam import Exam, ExamFilter, Page, Status
from app.domain.results import Assessment, RimComparison, Severity
from app.formats import printouts
from app.formats.grids.stored_grids import unpack_disc
from app.services.access import audit
from app.services.models import catalog
from app.services.runtime import spool
from app.services.runtime.context import Context
from app.storage import exams, files
from app.storage.database import EVERY_CLINIC, Database, Session
from app.storage.paging import page
from app.storage.tables import ExamRow

_Modelled = TypeVar("_Modelled", Assessment, Severity, RimComparison)


@dataclass(frozen=True)
class CentralFit:
    """A fit of pseudo-Zernike polynomials to the heights at the centre of the optic disc.

    Coefficients are sorted by radial order n, then by angular frequency from -n to n. Negative
    frequencies are the sine terms. A left eye's residuals are mirrored to look like a right eye's.
    """

    coefficients_um: list[float]
    rms_error_um: float
    pixel_um: float
    residual_um: list[list[float | None]]


@contextmanager
def reading(
    context: Context, caller: Caller, action: str, exam_id: UUID
) -> Iterator[tuple[Session, ExamRow]]:
    """Yields a database snapshot and an exam's row, and audits the read unless the block raises."""
    with context.db.snapshot(caller.clinic_id) as session:
        yield session, (row := exams.require(session, exam_id))
    audit.note_read(context, caller, action, [row.eye.patient_id], exam_id)


def get(context: Context, caller: Caller, exam_id: UUID) -> Exam:
    """Returns an exam. An API key without the read scope sees only the exams that it uploaded."""
    with context.db.read(caller.clinic_id) as session:
        row = exams.require(session, exam_id)
        if not caller.may(Scope.READ) and not exams.was_sent_by(session, row, caller.actor_id):
            raise no_such("exam")
        audit.note_read(context, caller, "exam.read", [row.eye.patient_id], exam_id)
        return view(session, caller, row)


def follow(context: Context, caller: Caller, exam_id: UUID) -> Exam:
    """Returns an exam to the caller who just uploaded it, even if it was a duplicate."""
    with context.db.read(caller.clinic_id) as session:
        return view(session, caller, exams.require(session, exam_id))


def unfinished(db: Database, exam_ids: set[UUID]) -> set[UUID]:
    with db.read(EVERY_CLINIC) as session:
        return exams.unfinished(session, exam_ids)


def search(context: Context, caller: Caller, wanted: ExamFilter) -> Page[Exam]:
    with context.db.read(caller.clinic_id) as session:
        order = ExamRow.received_at, ExamRow.id
        rows, more = page(session, exams.matching(session, wanted), order, wanted)
        audit.note_read(context, caller, "exams.listed", (row.eye.patient_id for row in rows))
        return Page(items=[view(session, caller, row) for row in rows], next=more)


def features(context: Context, caller: Caller, exam_id: UUID) -> dict[str, Any]:
    with reading(context, caller, "features.read", exam_id) as (_, row):
        if row.result and row.result.features:
            return dict(row.result.features)
        if Status(row.status).ended:
            raise Conflict("no_features", "The exam could not be assessed, so it has no features.")
        raise Conflict("not_ready", "The exam has not been analysed yet.")


def file(context: Context, caller: Caller, exam_id: UUID) -> tuple[int, Iterator[bytes]]:
    """Returns the size of an exam's uploaded file, and an iterator over its bytes."""
    with reading(context, caller, "file.read", exam_id) as (session, _):
        if not (source := files.source_of(session, exam_id)).file_bytes:
            raise NotFound("no_file", "The exam was sent as measured values, so it has no file.")
        return source.file_bytes, files.parts(context.db, source)


def printout(context: Context, caller: Caller, exam_id: UUID) -> bytes:
    """Returns the report that the device itself printed for an exam, as a PNG image."""
    with reading(context, caller, "file.read", exam_id) as (session, row):
        source = files.source_of(session, exam_id)
        if not (row.inputs.get("has_printout") and source.file_bytes):
            raise NotFound(
                "no_printout", "No printed report from the device is stored for this exam."
            )
    with spool.on_disk(files.parts(context.db, source)) as path:
        return context.readers.run(printouts.picture_of, path)


def file_on_disk(context: Context, caller: Caller, exam_id: UUID) -> AbstractContextManager[Path]:
    with context.db.read(caller.clinic_id) as session:
        return spool.on_disk(files.parts(context.db, files.source_of(session, exam_id)))


def pseudo_zernike_fit(context: Context, caller: Caller, exam_id: UUID, terms: int) -> CentralFit:
    with reading(context, caller, "features.read", exam_id) as (_, row):
        result = row.result
        if not (result and result.morphology and result.disc):
            raise Conflict(
                "no_features", "A pseudo-Zernike fit needs a disc scan that has been analysed."
            )
        found = pseudo_zernike.fit(unpack_disc(result.disc), terms)
    residual = np.where(pseudo_zernike.CENTRAL, found.residual_um.round(1), None)  # type: ignore[call-overload]
    coefficients = found.coefficients_um.round(3).tolist()
    return CentralFit(coefficients, round(found.rms_error_um, 2), 1000 * STEP_MM, residual.tolist())


def view(session: Session, caller: Caller, row: ExamRow) -> Exam:
    """Builds an exam as the API returns it.

    The disc's shape subtype is computed on each call, not stored. So is each model's
    `validated_on_this_device` flag.
    """
    exam, site, models = exams.view(row), exams.site_of(row), catalog.serving(session, caller)

    def marked(part: _Modelled) -> _Modelled:
        if part.model is None or not models.is_validated(part.model.version, site):
            return part
        return replace(part, model=replace(part.model, validated_on_this_device=True))

    if not caller.may(Scope.READ):
        exam.age_years = row.age_years
    if assessment := exam.assessment:
        severity = assessment.severity and marked(assessment.severity)
        exam.assessment = replace(marked(assessment), severity=severity)
        exam.rim = exam.rim and marked(exam.rim)
    if exam.morphology:
        placement = models.subtypes().model.place(exam.morphology)
        exam.subtype, exam.map_unit = placement.subtype, placement.unit
    return exam
