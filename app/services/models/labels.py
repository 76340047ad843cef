"""Counting a clinic's exams labelled healthy or glaucoma, and listing eyes still to label."""

from dataclasses import dataclass
from datetime import date
from uuid import UUID

from sqlalchemy import ColumnElement, Select, distinct, func, select

from app.domain.access import Caller
from app.domain.exam import Kind, Page, Paging
from app.domain.eye import Eye
from app.domain.inputs.parsing import Name
from app.domain.patient import Person
from app.domain.results import Verdict
from app.services.access import audit
from app.services.runtime.context import Context
from app.storage import care, patient_search
from app.storage.paging import page
from app.storage.tables import ExamRow, PatientEye, Result

_NO_MODEL = Kind.TONOMETRY, Kind.ACUITY
_USABLE = ~ExamRow.excluded, Result.verdict != Verdict.UNUSABLE, ExamRow.kind.not_in(_NO_MODEL)


@dataclass(frozen=True)
class Labelled:
    """The numbers of patients labelled healthy and glaucoma, for one kind of exam and device."""

    kind: str
    device: str | None
    healthy: int
    glaucoma: int


@dataclass(frozen=True)
class Unlabelled:
    eye_id: UUID
    patient: Person
    eye: Eye
    last_examined: date


class LabelQuery(Paging):
    kind: Kind
    search: Name | None = None


def counts(context: Context, caller: Caller) -> list[Labelled]:
    patients, group = func.count(distinct(PatientEye.patient_id)), (ExamRow.kind, ExamRow.device)
    each = (patients.filter(ExamRow.label == label) for label in ("healthy", "glaucoma"))
    query = select(*group, *each).join(ExamRow.eye).join(ExamRow.result).where(*_USABLE)
    with context.db.read(caller.clinic_id) as session:
        rows = session.execute(query.group_by(*group).order_by(*group))
        return [Labelled(*row[:4]) for row in rows]


def unlabelled(context: Context, caller: Caller, wanted: LabelQuery) -> Page[Unlabelled]:
    """Lists the eyes with no labelled exam of the wanted kind, most recently examined first."""
    with context.db.read(caller.clinic_id) as session:
        query = _latest_unlabelled(wanted.kind)
        if wanted.search:
            found = patient_search.matching(session, wanted.search)
            query = query.where(ExamRow.eye.has(PatientEye.patient_id.in_(found)))
        rows, more = page(session, query, (ExamRow.acquired_at, ExamRow.id), wanted)
    audit.note_read(context, caller, "exams.listed", (row.eye.patient_id for row in rows))
    items = [
        Unlabelled(row.eye_id, care.person(row.eye.patient), Eye(row.eye.side), row.acquired_on)
        for row in rows
    ]
    return Page(items=items, next=more)


def exam_to_label(context: Context, caller: Caller, kind: Kind, eye_id: UUID) -> UUID | None:
    """The id of an eye's latest usable exam of a kind. None if any such exam has a label."""
    query = _latest_unlabelled(kind, ExamRow.eye_id == eye_id).with_only_columns(ExamRow.id)
    with context.db.read(caller.clinic_id) as session:
        return session.scalar(query)


def _latest_unlabelled(kind: Kind, *within: ColumnElement[bool]) -> Select[ExamRow]:
    own = select(ExamRow.eye_id).filter_by(kind=kind).where(*within).correlate(None)
    newest = ExamRow.acquired_at.desc(), ExamRow.id
    rank = func.row_number().over(partition_by=ExamRow.eye_id, order_by=newest).label("rank")
    usable = own.add_columns(ExamRow.id, rank).join(ExamRow.result).where(*_USABLE).subquery()
    return select(ExamRow).where(
        ExamRow.id.in_(select(usable.c.id).where(usable.c.rank == 1)),
        ExamRow.eye_id.not_in(own.where(ExamRow.label.is_not(None))),
    )
