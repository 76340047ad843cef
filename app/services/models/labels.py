"""How far a clinic has come with labelling its exams, and which to label next."""

from dataclasses import dataclass

from sqlalchemy import distinct, func, select

from app.domain.access import Caller
from app.domain.exam import Exam, Kind
from app.domain.results import Verdict
from app.services.access import audit
from app.services.runtime.context import Context
from app.storage import exams
from app.storage.tables import ExamRow, PatientEye, Result

_OFFERED = 25
_NEVER_JUDGED = Kind.TONOMETRY, Kind.ACUITY
_COUNTS = ~ExamRow.excluded, Result.verdict != Verdict.UNUSABLE, ExamRow.kind.not_in(_NEVER_JUDGED)


@dataclass(frozen=True)
class Labelled:
    """The patients with a usable exam of each label."""

    kind: str
    device: str | None
    healthy: int
    glaucoma: int


def counts(context: Context, caller: Caller) -> list[Labelled]:
    patients, group = func.count(distinct(PatientEye.patient_id)), (ExamRow.kind, ExamRow.device)
    each = (patients.filter(ExamRow.label == label) for label in ("healthy", "glaucoma"))
    query = select(*group, *each).join(ExamRow.eye).join(ExamRow.result).where(*_COUNTS)
    with context.db.read(caller.clinic_id) as session:
        rows = session.execute(query.group_by(*group).order_by(*group))
        return [Labelled(*row[:4]) for row in rows]


def unlabelled(context: Context, caller: Caller, kind: Kind) -> list[tuple[Exam, str | None]]:
    """The latest exams of eyes that have no label on this kind, each with its patient's name."""
    own = select(ExamRow).filter_by(kind=kind)
    done = own.where(ExamRow.label.is_not(None)).with_only_columns(ExamRow.eye_id).correlate(None)
    query = own.join(ExamRow.result).where(*_COUNTS, ExamRow.eye_id.not_in(done))
    with context.db.read(caller.clinic_id) as session:
        latest = session.scalars(query.order_by(ExamRow.acquired_at.desc()).limit(10 * _OFFERED))
        by_eye: dict[object, ExamRow] = {}
        for row in latest:
            by_eye.setdefault(row.eye_id, row)
        rows = list(by_eye.values())[:_OFFERED]
    audit.note_read(context, caller, "exams.listed", (row.eye.patient_id for row in rows))
    local = ({"acquired_at": exams.local_time(row, caller.timezone)} for row in rows)
    pairs = zip(rows, local, strict=True)
    return [(exams.view(row).model_copy(update=time), row.eye.patient.name) for row, time in pairs]
