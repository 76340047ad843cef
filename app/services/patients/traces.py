"""Removing what other patients' exams still hold of a patient who is being erased."""

import re
from uuid import UUID

from sqlalchemy import delete, false, or_, select, union, update

from app.analysis.kinds.topography import Topography
from app.domain.inputs.filing import trimmed
from app.domain.inputs.layers import OF_THE_PATIENT
from app.domain.job import Queue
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
    ImportOutcome,
    Layer,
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
    # In free text, a short number is more likely a count or a year than a patient.
    telling = [each for each in written if len(each) > (4 if each.isdigit() else 2)]
    within = "|".join(map(re.escape, telling[::-1])) or "(?!)"
    whole = "|".join(map(re.escape, written))
    naming = re.compile(rf"(?<![^\W_])({within})(?![^\W_])|^({whole})$", re.IGNORECASE)
    for exam in session.scalars(moved).all():
        _clear_exam(context, session, exam, numbers, naming)
    mentions = (Change.reason.icontains(each, autoescape=True) for each in telling)
    for change in session.scalars(select(Change).where(or_(false(), *mentions))):
        change.reason = naming.sub(_ERASED, change.reason)
    _remove_outcomes(session, numbers | set(map(trimmed, numbers)), telling)


def _remove_outcomes(session: Session, numbers: set[str], telling: list[str]) -> None:
    """Deletes imports' outcomes of the patient, and the file names that may be theirs."""
    theirs = ImportOutcome.patient_id.in_(numbers)
    beside = ImportOutcome.import_id.in_(select(ImportOutcome.import_id).where(theirs))
    unread = beside & ImportOutcome.patient_id.is_(None) & ImportOutcome.file.is_not(None)
    named = (ImportOutcome.file.icontains(each, autoescape=True) for each in telling)
    session.execute(update(ImportOutcome).where(or_(unread, *named)).values(file=_ERASED))
    session.execute(delete(ImportOutcome).where(theirs))


def _clear_exam(
    context: Context, session: Session, exam: ExamRow, numbers: set[str], naming: re.Pattern[str]
) -> None:
    def cleared(values: Json, number: str | None) -> Json:
        theirs = ("patient_id", *OF_THE_PATIENT) if number in numbers else ()
        values = {name: None if name in theirs else value for name, value in values.items()}
        if own := values.get("external_id"):
            values["external_id"] = naming.sub(_ERASED, own)[:128]
        return values

    sent, age_years = layers.of(session, exam, SentExam), exam.age_years
    for layer in list[Layer]([*sent, *layers.of(session, exam, Correction)]):
        layer.inputs = cleared(layer.inputs, layer.number.external_id if layer.number else None)
    if sent[0].submission.file_bytes and sent[0].number and sent[0].number.external_id in numbers:
        _strip_file(context, session, exam, sent[0])
    layers.rebuild(session, exam)
    if exam.age_years != age_years:
        layers.score_again(session, exam, Queue.SCORING)
    # The latest first, following whose exam it was before each.
    number = exam.eye.patient.external_id
    changes = select(Change).filter_by(exam_id=exam.id).order_by(Change.created_at.desc())
    for change in session.scalars(changes):
        earlier = change.before.get("patient_id", number)
        change.before, change.after = cleared(change.before, earlier), cleared(change.after, number)
        if numbers & {earlier, number}:
            change.reason = "(Erased with the patient.)"
        number = earlier


def _strip_file(context: Context, session: Session, exam: ExamRow, sent: SentExam) -> None:
    """Strips a header that may name the patient: a map keeps bare numbers, a field its points."""
    with spool.on_disk(files.parts(context.db, sent.submission)) as path:
        session.execute(delete(FilePart).filter_by(submission_id=sent.submission_id))
        sent.submission.file_bytes = None
        if isinstance(inputs := exams.inputs_of(exam), Topography):
            context.readers.run(strip_header, path, inputs)
            with path.open("rb") as file:
                files.store(session, sent.submission, file)
