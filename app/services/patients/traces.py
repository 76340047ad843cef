"""Removing what other patients' exams still hold of a patient who is being erased."""

import re
from uuid import UUID

from sqlalchemy import delete, or_, select, union

from app.analysis.kinds.topography import Topography
from app.domain.inputs.filing import trimmed
from app.domain.inputs.layers import OF_THE_PATIENT
from app.formats.grids.height_maps import strip_header
from app.services.exams import layers
from app.services.runtime import spool
from app.services.runtime.context import Context
from app.storage import exams, files
from app.storage.base import Json
from app.storage.database import Session
from app.storage.tables import (
    Change,
    Correction,
    ExamRow,
    FilePart,
    IdempotencyKey,
    Misfiling,
    PatientAlias,
    PatientEye,
    SentExam,
)

_ERASED = "(erased)"


def remove(context: Context, session: Session, patient_id: UUID) -> None:
    """Clears the exams that were once filed under the patient, and any reason that names them."""
    aliases = session.scalars(select(PatientAlias).filter_by(patient_id=patient_id)).all()
    numbers = {alias.external_id for alias in aliases}
    # Without any issuer, as people write them.
    written = sorted({trimmed(number.split("^^^")[0] or number) for number in numbers}, key=len)
    once_theirs = union(
        select(Misfiling.exam_id).join(PatientEye).where(PatientEye.patient_id == patient_id),
        select(SentExam.exam_id).where(SentExam.number_id.in_([alias.id for alias in aliases])),
    )
    moved = select(ExamRow).where(
        ExamRow.id.in_(once_theirs), ~ExamRow.eye.has(PatientEye.patient_id == patient_id)
    )
    for exam in session.scalars(moved).all():
        _clear_exam(context, session, exam, numbers, _naming(written))
    # In free text, a short number is more likely a count or a year than a patient.
    if telling := [each for each in written if len(each) > (4 if each.isdigit() else 2)]:
        naming = or_(*(Change.reason.icontains(each, autoescape=True) for each in telling))
        for change in session.scalars(select(Change).where(naming)):
            change.reason = _naming(telling).sub(_ERASED, change.reason)


def _naming(numbers: list[str]) -> re.Pattern[str]:
    """A pattern for any of the numbers, longest first, except within a longer number or word."""
    return re.compile(rf"(?<![^\W_])({'|'.join(map(re.escape, numbers[::-1]))})(?![^\W_])", re.I)


def _clear_exam(
    context: Context, session: Session, exam: ExamRow, numbers: set[str], naming: re.Pattern[str]
) -> None:
    def cleared(values: Json, number: str | None) -> Json:
        theirs = ("patient_id", *OF_THE_PATIENT) if number in numbers else ()
        values = {name: None if name in theirs else value for name, value in values.items()}
        if own := values.get("external_id"):
            values["external_id"] = naming.sub(_ERASED, own)[:128]
        return values

    for sent in layers.sent_for(session, exam):
        number = sent.number.external_id if sent.number else None
        sent.inputs = cleared(sent.inputs, number)
        if sent.position == 0 and number in numbers and sent.submission.file_bytes:
            _strip_file(context, session, exam, sent)
    exam.external_id = cleared({"external_id": exam.external_id}, None)["external_id"]
    if corrected := session.first(Correction, exam_id=exam.id, name="external_id"):
        corrected.value = exam.external_id
    # The latest first, following whose exam it was before each.
    number = exam.eye.patient.external_id
    changes = select(Change).filter_by(exam_id=exam.id).order_by(Change.created_at.desc())
    for change in session.scalars(changes):
        earlier = change.before.get("patient_id", number)
        change.before, change.after = cleared(change.before, earlier), cleared(change.after, number)
        is_theirs = numbers & {earlier, number}
        change.reason = "(Erased with the patient.)" if is_theirs else change.reason
        change.reason, number = naming.sub(_ERASED, change.reason), earlier
    # Their hashes are of requests that held the number.
    session.execute(delete(IdempotencyKey).filter_by(exam_id=exam.id))


def _strip_file(context: Context, session: Session, exam: ExamRow, sent: SentExam) -> None:
    """Strips a header that may name the patient: a map keeps bare numbers, a field its points."""
    with spool.on_disk(files.parts(context.db, sent.submission)) as path:
        session.execute(delete(FilePart).filter_by(submission_id=sent.submission_id))
        sent.submission.file_bytes = None
        if isinstance(inputs := exams.inputs_of(exam), Topography):
            context.readers.run(strip_header, path, inputs)
            with path.open("rb") as file:
                files.store(session, sent.submission, file)
