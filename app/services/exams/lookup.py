"""Reading exams."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar
from uuid import UUID

import numpy as np
from sqlalchemy.orm import Session

from app.analysis.topography import pseudo_zernike
from app.analysis.topography.frame import STEP_MM
from app.domain.access import Caller, Scope
from app.domain.errors import Conflict, NotFound
from app.domain.exam import Exam, ExamFilter, Page, Status
from app.domain.results import Assessment, RimComparison, Severity
from app.formats.grids.stored_grids import unpack_disc
from app.services.access import audit
from app.services.models.catalog import marks_for
from app.services.runtime import cursors
from app.services.runtime.context import Context
from app.storage import exams, files
from app.storage.database import EVERY_CLINIC, Database
from app.storage.tables import ExamRow

_Modelled = TypeVar("_Modelled", Assessment, Severity, RimComparison)


@dataclass(frozen=True)
class CentralFit:
    """Terms run by order n, and from repetition -n (sines) to n. Rows are in right-eye layout."""

    coefficients_um: list[float]
    rms_error_um: float
    pixel_um: float
    residual_um: list[list[float | None]]


def get(context: Context, caller: Caller, exam_id: UUID) -> Exam:
    """A key without the read scope sees only what it uploaded itself."""
    with audit.reading(context, caller, "exam.read", exam_id) as session:
        row = find(session, exam_id)
        if not caller.may(Scope.READ) and not exams.was_sent_by(session, row, caller.key_id):
            raise no_such_exam()
        return view(session, caller, row)


def follow(context: Context, caller: Caller, exam_id: UUID) -> Exam:
    """The exam that the caller's upload has just led to, whichever key sent it first."""
    with context.db.read(caller.clinic_id) as session:
        return view(session, caller, find(session, exam_id))


def unfinished(db: Database, exam_ids: set[UUID]) -> set[UUID]:
    with db.read(EVERY_CLINIC) as session:
        return exams.unfinished(session, exam_ids)


def search(
    context: Context, caller: Caller, wanted: ExamFilter, cursor: str | None, limit: int
) -> Page[Exam]:
    with audit.reading(context, caller, "exams.listed") as session:
        rows = exams.newest_first(
            session, wanted, cursors.place(cursor) if cursor else None, limit + 1
        )
        more = cursors.at(rows[limit - 1].received_at, rows[limit - 1].id) if rows[limit:] else None
        audit.only(session, (row.eye.patient_id for row in rows[:limit]))
        return Page(items=[view(session, caller, row) for row in rows[:limit]], next=more)


def features(context: Context, caller: Caller, exam_id: UUID) -> dict[str, Any]:
    with audit.reading(context, caller, "features.read", exam_id) as session:
        row = find(session, exam_id)
        if row.result and row.result.features:
            return row.result.features
        if Status(row.status).ended:
            raise Conflict("no_features", "The exam could not be assessed, so it has no features.")
        raise Conflict("not_ready", "The exam has not been analysed yet.")


def file(context: Context, caller: Caller, exam_id: UUID) -> tuple[int, Iterator[bytes]]:
    """The upload's length and bytes. A slow reader holds no connection between parts."""
    with audit.reading(context, caller, "file.read", exam_id) as session:
        length = find(session, exam_id).file_bytes or 0
    if not length:
        raise NotFound("no_file", "The exam arrived as numbers, and has no file.")

    def parts() -> Iterator[bytes]:
        for position in range(-(-length // files.PART_BYTES)):
            with context.db.read(caller.clinic_id) as session:
                data = files.part(session, exam_id, position)
            yield data

    return length, parts()


def pseudo_zernike_fit(context: Context, caller: Caller, exam_id: UUID, terms: int) -> CentralFit:
    with audit.reading(context, caller, "features.read", exam_id) as session:
        result = find(session, exam_id).result
        if not (result and result.morphology and result.disc):
            raise Conflict("no_features", "The exam is not a topography that has been scored.")
        found = pseudo_zernike.fit(unpack_disc(result.disc), terms)
    residual = np.where(pseudo_zernike.CENTRAL, found.residual_um.round(1), None)  # type: ignore[call-overload]
    coefficients = found.coefficients_um.round(3).tolist()
    return CentralFit(coefficients, round(found.rms_error_um, 2), 1000 * STEP_MM, residual.tolist())


def view(session: Session, caller: Caller, row: ExamRow) -> Exam:
    """The subtype and the validation are found on reading, so they are always current."""
    exam, site, marks = exams.view(row), exams.site_of(row), marks_for(session, caller)

    def marked(part: _Modelled) -> _Modelled:
        if part.model is None or (part.model.version, site) not in marks.validated:
            return part
        return replace(part, model=replace(part.model, validated_on_this_device=True))

    if assessment := exam.assessment:
        severity = assessment.severity and marked(assessment.severity)
        exam.assessment = replace(marked(assessment), severity=severity)
        exam.rim = exam.rim and marked(exam.rim)
    if exam.morphology:
        placement = marks.subtypes.place(exam.morphology)
        exam.subtype, exam.map_unit = placement.subtype, placement.unit
    return exam


def no_such_exam() -> NotFound:
    return NotFound("no_such_exam", "There is no such exam.")


def find(session: Session, exam_id: UUID) -> ExamRow:
    if (row := exams.get(session, exam_id)) is None:
        raise no_such_exam()
    return row
