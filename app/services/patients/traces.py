"""Removing an erased patient's details from exams that are now filed under other patients."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from uuid import UUID

from sqlalchemy import delete, false, or_, select, true, union

from app.analysis.kinds.topography import Topography
from app.domain import names
from app.domain.inputs.layers import OF_THE_PATIENT
from app.domain.job import Queue
from app.domain.naming import ERASED, Naming, identifying, without_issuer
from app.formats.grids.height_maps import strip_header
from app.services.exams import identity, layers
from app.services.runtime import spool
from app.services.runtime.context import Context
from app.storage import exams, files, patients
from app.storage.base import Json
from app.storage.database import Session
from app.storage.tables import (
    Change,
    ExamRow,
    FilePart,
    Misfiling,
    Patient,
    PatientAlias,
    PatientEye,
    SentExam,
)

Stripped = Mapping[UUID, Path | None]
"""For each exam's id, a copy of its file without patient details, or None to delete the file."""


class NotStripped(Exception):
    """Raised to restart an erasure, because one of the patient's exams was moved meanwhile."""


def naming_of(session: Session, patient: Patient, rows: Sequence[ExamRow]) -> Naming:
    numbers = patients.numbers_of(session, patient.id)
    own = {(row.patient_name, row.birth_date) for row in rows if not exams.unlike_the_record(row)}
    return Naming.of(numbers, own | {(patient.name, patient.birth_date)})


def copies(session: Session, patient: Patient, rows: Sequence[ExamRow]) -> list[ExamRow]:
    """Finds excluded duplicates of this patient's exams that lie in other patients' records."""
    rows = [row for row in rows if not exams.unlike_the_record(row)]
    alike, sound = _hashes(rows), _hashes(r for r in rows if not r.excluded and _is_distinctive(r))
    own = patient.name, patient.birth_date

    def is_theirs(row: ExamRow) -> bool:
        says, hashes = (row.patient_name, row.birth_date), _hashes([row])
        names_them = all(says) and all(own) and not names.are_apart(says, own)
        return bool(
            hashes & sound or (names_them and (hashes & alike or exams.unlike_the_record(row)))
        )

    excluded = session.scalars(select(ExamRow).where(ExamRow.excluded == true()))
    return [row for row in excluded if row.eye.patient_id != patient.id and is_theirs(row)]


@contextmanager
def stripped_files(context: Context, clinic_id: UUID, number: str) -> Iterator[Stripped]:
    """Prepares anonymous files for exams that moved from an erased patient to another patient.

    An uploaded file's header may name the erased patient. For a disc scan, this yields a copy that
    holds only the height map. For other exams it yields None, since the database has their values.
    Reading files can be slow, so call this before the erasure's transaction starts.
    """
    with context.db.read(clinic_id) as session:
        own = patients.find_id(session, number)
        moved = _moved_away(session, own) if own else []
        sources = {exam: sent for exam in moved if (sent := _with_their_file(session, exam, own))}
    with ExitStack() as stack:
        found: dict[UUID, Path | None] = dict.fromkeys(exam.id for exam in sources)
        for exam, sent in sources.items():
            if isinstance(inputs := exams.inputs_of(exam), Topography):
                parts = files.parts(context.db, sent.submission)
                found[exam.id] = path = stack.enter_context(spool.on_disk(parts))
                context.readers.run(strip_header, path, inputs)
        yield found


def remove(session: Session, patient_id: UUID, stripped: Stripped) -> None:
    """Clears an erased patient's details from exams that have been moved to other patients.

    It also removes the patient's record numbers from the reasons that users gave for editing exams.
    """
    numbers = patients.numbers_of(session, patient_id)
    within = "|".join(map(re.escape, identifying(numbers))) or "(?!)"
    whole = "|".join(map(re.escape, without_issuer(numbers)))
    naming = re.compile(rf"(?<![^\W_])({within})(?![^\W_])|^({whole})$", re.IGNORECASE)
    for exam in _moved_away(session, patient_id):
        if sent := _with_their_file(session, exam, patient_id):
            _replace_file(session, sent, stripped)
        _clear_exam(session, exam, patient_id, numbers, naming)
    mentions = (Change.reason.icontains(each, autoescape=True) for each in identifying(numbers))
    for change in session.scalars(select(Change).where(or_(false(), *mentions))):
        change.reason = naming.sub(ERASED, change.reason)


def _hashes(rows: Iterable[ExamRow]) -> set[str]:
    return {each for row in rows for each in (row.fingerprint, row.content_sha256) if each}


def _is_distinctive(row: ExamRow) -> bool:
    return isinstance(inputs := exams.inputs_of(row), Topography) or inputs.is_distinctive


def _moved_away(session: Session, patient_id: UUID) -> Sequence[ExamRow]:
    numbers = select(PatientAlias.id).filter_by(patient_id=patient_id)
    once = union(
        select(Misfiling.exam_id).join(PatientEye).where(PatientEye.patient_id == patient_id),
        select(SentExam.exam_id).where(SentExam.number_id.in_(numbers)),
    )
    is_anothers = ~ExamRow.eye.has(PatientEye.patient_id == patient_id)
    return session.scalars(select(ExamRow).where(ExamRow.id.in_(once), is_anothers)).all()


def _with_their_file(session: Session, exam: ExamRow, patient_id: UUID | None) -> SentExam | None:
    """Returns the upload that brought an exam's file, if it was sent under this patient's id."""
    first = layers.of(session, exam, SentExam)[0]
    is_theirs = first.number and first.number.patient_id == patient_id
    return first if is_theirs and first.submission.file_bytes else None


def _replace_file(session: Session, sent: SentExam, stripped: Stripped) -> None:
    if sent.exam_id not in stripped:
        raise NotStripped
    session.execute(delete(FilePart).filter_by(submission_id=sent.submission_id))
    sent.submission.file_bytes = None
    sent.inputs = {name: value for name, value in sent.inputs.items() if name != "has_printout"}
    if path := stripped[sent.exam_id]:
        sent.submission.file_bytes = path.stat().st_size
        files.store(session, sent.submission_id, path)


def _clear_exam(
    session: Session,
    exam: ExamRow,
    patient_id: UUID,
    numbers: Collection[str],
    naming: re.Pattern[str],
) -> None:
    def cleared(values: Json, is_theirs: bool) -> Json:
        theirs = ("patient_id", *OF_THE_PATIENT) if is_theirs else ()
        values = {name: None if name in theirs else value for name, value in values.items()}
        if own := values.get("external_id"):
            values["external_id"] = naming.sub(ERASED, own)[:128]
        return values

    ages, every = (exam.age_years, exam.birth_date), layers.all_of(session, exam)
    held = layers.merged_inputs(every, exam.eye.patient_id)
    for layer in every:
        is_theirs = bool(layer.number and layer.number.patient_id == patient_id)
        layer.inputs = cleared(layer.inputs, is_theirs)
    # Details that went along from a mistyped number are the present patient's own.
    left = layers.merged_inputs(every, exam.eye.patient_id)
    carried = {name: held[name] for name in layers.DETAILS & held.keys() - left.keys()}
    every[-1].inputs = every[-1].inputs | carried
    layers.rebuild(session, exam)
    if (exam.age_years, exam.birth_date) != ages:
        layers.score_again(session, [exam], Queue.SCORING)
    identity.refresh(session, [exam.eye.patient])
    # The latest first, following whose exam it was before each.
    number = exam.eye.patient.external_id
    changes = select(Change).filter_by(exam_id=exam.id).order_by(Change.created_at.desc())
    for change in session.scalars(changes):
        earlier = change.before.get("patient_id", number)
        change.before = cleared(change.before, earlier in numbers)
        change.after = cleared(change.after, number in numbers)
        if earlier in numbers or number in numbers:
            change.reason = "(Erased with the patient.)"
        number = earlier
