"""Reading exams."""

from collections.abc import Iterator
from typing import Any
from uuid import UUID

from sqlalchemy.orm import Session

from app.domain.access import Caller, Scope
from app.domain.errors import Conflict, NotFound
from app.domain.exam import Exam, ExamFilter, Page, Status
from app.services import bundles, cursors
from app.storage import exams, files
from app.storage.database import Database
from app.storage.tables import ExamRow


def get(db: Database, caller: Caller, exam_id: UUID) -> Exam:
    """A key without the read scope sees only what it uploaded itself."""
    with db.read(caller.clinic_id) as session:
        row = find(session, exam_id)
        if not caller.may(Scope.READ) and not exams.was_sent_by(session, row, caller.key_id):
            raise no_such_exam()
        return view(row)


def follow(db: Database, caller: Caller, exam_id: UUID) -> Exam:
    """The exam that the caller's upload has just led to, whichever key sent it first."""
    with db.read(caller.clinic_id) as session:
        return view(find(session, exam_id))


def search(
    db: Database, caller: Caller, wanted: ExamFilter, cursor: str | None, limit: int
) -> Page[Exam]:
    with db.read(caller.clinic_id) as session:
        rows = exams.newest_first(
            session, wanted, cursors.place(cursor) if cursor else None, limit + 1
        )
        more = cursors.at(rows[limit - 1].received_at, rows[limit - 1].id) if rows[limit:] else None
        return Page(items=[view(row) for row in rows[:limit]], next=more)


def features(db: Database, caller: Caller, exam_id: UUID) -> dict[str, Any]:
    with db.read(caller.clinic_id) as session:
        row = find(session, exam_id)
        if row.result and row.result.features:
            return row.result.features
        if Status(row.status).ended:
            raise Conflict("no_features", "The exam could not be assessed, so it has no features.")
        raise Conflict("not_ready", "The exam has not been analysed yet.")


def file(db: Database, caller: Caller, exam_id: UUID) -> tuple[int, Iterator[bytes]]:
    """The upload's length and bytes. A slow reader holds no connection between parts."""
    with db.read(caller.clinic_id) as session:
        length = find(session, exam_id).file_bytes or 0

    def parts() -> Iterator[bytes]:
        for position in range(-(-length // files.PART_BYTES)):
            with db.read(caller.clinic_id) as session:
                data = files.part(session, exam_id, position)
            yield data

    return length, parts()


def view(row: ExamRow) -> Exam:
    """The subtype is found on reading, so it is always that of the current map."""
    exam = exams.view(row)
    if exam.morphology:
        placement = bundles.subtypes().model.place(exam.morphology)
        exam.subtype, exam.map_unit = placement.subtype, placement.unit
    return exam


def no_such_exam() -> NotFound:
    return NotFound("no_such_exam", "There is no such exam.")


def find(session: Session, exam_id: UUID) -> ExamRow:
    if (row := exams.get(session, exam_id)) is None:
        raise no_such_exam()
    return row
