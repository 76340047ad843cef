"""Removing an erased patient from the records of past imports, and from unfinished imports."""

from dataclasses import asdict
from posixpath import splitext

from sqlalchemy import delete, select, update

from app.domain.exam import Status
from app.domain.naming import ERASED, Naming
from app.storage.database import Session
from app.storage.tables import ImportOutcome, ImportRun


def remove(session: Session, naming: Naming) -> bool:
    """Removes a patient's record numbers and name from the stored reports of all imports.

    Returns whether any import mentioned the patient.
    """
    theirs = ImportOutcome.patient_id.in_(naming.numbers)
    beside = set(session.scalars(select(ImportOutcome.import_id).where(theirs).distinct()))
    session.execute(delete(ImportOutcome).where(theirs, ImportOutcome.exam_id.is_(None)))
    # The other rows go with their exams. One whose exam has moved on stays in its import.
    session.execute(update(ImportOutcome).where(theirs).values(patient_id=None))
    # A file that could not be read, in an import that held the patient, may be theirs too.
    unread = ImportOutcome.patient_id.is_(None) & ImportOutcome.import_id.in_(beside)
    has_a_file = ImportOutcome.file.is_not(None)
    session.execute(update(ImportOutcome).where(unread, has_a_file).values(file=ERASED))
    paths = session.scalars(select(ImportOutcome.file).where(has_a_file).distinct())
    named = [each for each in paths if naming.is_in(splitext(each or "")[0])]
    for start in range(0, len(named), 1000):
        some = ImportOutcome.file.in_(named[start : start + 1000])
        session.execute(update(ImportOutcome).where(some).values(file=ERASED))
    for run in session.scalars(select(ImportRun)):
        run.ignored_columns = [each for each in run.ignored_columns if not naming.is_in(each)]
        run.failure = naming.cleared(run.failure)
        if not Status(run.status).ended:
            run.erased = [*(run.erased or ()), asdict(naming)]
    return bool(beside or named)
