"""Undoing a merge of two patients. Each exam goes to the patient whose record number it has.

The patient record that the merge deleted is restored. The other record gets back its earlier
values, except for values that someone has edited since. Details and treatments that were sent after
the merge go to the patient whose record number they named. Clinicians' reviews made after the merge
stay with the record that was not deleted.
"""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, TypeVar
from uuid import UUID

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python
from sqlalchemy import JSON, inspect, select, update

from app.domain.access import Caller
from app.domain.errors import Conflict
from app.domain.eye import Eye
from app.domain.job import Queue
from app.services.access import audit
from app.services.exams import identity, layers, twins
from app.services.runtime.context import Context
from app.storage import exams, jobs, patient_search, patients
from app.storage.base import Base, Json, ParsedJson, now
from app.storage.database import Session
from app.storage.json_shapes import MergedRecord
from app.storage.tables import (
    AuditEvent,
    ExamRow,
    MergeRow,
    Misfiling,
    Patient,
    PatientAlias,
    PatientEye,
    ReviewRow,
    TreatmentRow,
    WorklistEntry,
)

_Row = TypeVar("_Row", bound=Base)
_JOINED = {
    Patient: ("stated", "discharged_at"),
    PatientEye: (
        "target_iop_mmhg", "next_due", "due_set_at", "note", "diagnosis", "lens", "other_disease",
        "other_disease_at", "facts_on",
    ),
    TreatmentRow: ("ended_on",),
}  # fmt: skip
"""The columns that a merge of two patients may change in the record that remains."""

_AT_ONCE = 1000


@dataclass(frozen=True)
class Unmerged:
    patient_id: str
    separated_from: str
    exams_moved: int


class Snapshot:
    """A copy of two patients' records just before their merge, so that it can be undone."""

    def __init__(self, session: Session, old: Patient, new: Patient) -> None:
        self._session, self._new = session, new
        self._number = session.require(PatientAlias, "patient", external_id=old.external_id)
        eyes = patients.eyes(session, old.id)
        self._staying = {row.id: _columns(row) for row in _rows_a_merge_may_change(session, new)}
        self._old: MergedRecord = {
            # The rest follows from the exams, which may be erased with another patient.
            "patient": _columns(old) | dict.fromkeys(("name", "folded_name", "birth_date", "sex")),
            "eyes": list(map(_columns, eyes)),
            "entries": list(map(_columns, _of_eyes(session, WorklistEntry, eyes))),
            "treatments": list(map(_columns, _of_eyes(session, TreatmentRow, eyes))),
            "misfilings": list(map(_columns, _of_eyes(session, Misfiling, eyes))),
            "reviews": {str(r.id): str(r.eye_id) for r in _of_eyes(session, ReviewRow, eyes)},
            "numbers": _ids(session, PatientAlias, old),
            "audit": _ids(session, AuditEvent, old),
            "later_treatments": [],
            "changed": {},
        }

    def keep(self) -> None:
        """Saves what is needed to undo a merge of two patients."""
        changed = self._old["changed"]
        for row in _rows_a_merge_may_change(self._session, self._new):
            before, after = self._staying.get(row.id, {"facts_on": {}}), _columns(row)
            if row.id in self._staying or isinstance(row, PatientEye):
                names = (n for n in _JOINED[type(row)] if before.get(n) != after[n])
                changed[str(row.id)] = {name: [before.get(name), after[name]] for name in names}
        self._session.add(MergeRow(number=self._number, before=self._old))
        self._session.flush()


def note_stated(session: Session, number: str, patient: Patient, sent: Json) -> None:
    """Notes a name, birth date or sex that was sent under a merged patient's old record number.

    If the merge is undone, the old number keeps these details. Call this before they are saved.
    """
    for merge in _merges_of_number(session, number):
        before, was = deepcopy(merge.before), patient.stated or {}
        stated = (before["patient"]["stated"] or {}) | sent
        before["patient"]["stated"] = {name: value for name, value in stated.items() if value}
        changed = before["changed"].setdefault(str(patient.id), {})
        first, last = (each or {} for each in changed.get("stated", [was, was]))
        changed["stated"] = [first, last | sent]
        merge.before = before


def note_treatment(session: Session, number: str, row: TreatmentRow) -> None:
    """Notes that a treatment was sent under a patient's former record number.

    If the merge is undone, the treatment goes back with that number.
    """
    for merge in _merges_of_number(session, number):
        later = [*merge.before["later_treatments"], str(row.id)]
        merge.before = merge.before | {"later_treatments": later}


def _merges_of_number(session: Session, number: str) -> list[MergeRow]:
    alias = patients.find_number(session, number)
    merges = patients.merges(session, alias.patient_id) if alias else []
    return [each for each in merges if alias and str(alias.id) in each.before["numbers"]]


def unmerge(context: Context, caller: Caller, number: str, reason: str) -> Unmerged:
    """Undoes a patient's latest merge, so that `number` belongs to a separate patient again."""
    context.reads.store()
    with context.write(caller.clinic_id, alone=True) as session:
        kept, alias = patients.require(session, number), patients.find_number(session, number)
        merges = patients.merges(session, kept.id)
        if not any(each.number is alias for each in merges):
            raise Conflict(
                "not_merged",
                "This record number has no merge that can be undone. Check the number.",
            )
        if alias is not merges[0].number:
            raise Conflict(
                "later_merge",
                "The patient has had a later merge with another record. Undo that merge first.",
            )
        session.delete(merge := merges[0])
        old, moved = _separate(session, caller, kept, merge.before, reason)
        changes = audit.differences(*({"patient_id": each.external_id} for each in (kept, old)))
        both = old.id, kept.id
        audit.record(session, caller, "patient.unmerged", both, subject_id=old.id, changes=changes)
        return Unmerged(old.external_id, kept.external_id, moved)


def _separate(
    session: Session, caller: Caller, kept: Patient, before: MergedRecord, reason: str
) -> tuple[Patient, int]:
    rows = exams.of_patient(session, kept.id)
    states = {exam: layers.state_of(exam) for exam in rows}
    moving = [e for e in rows if str(layers.filed_under(session, e).id) in before["numbers"]]
    old = _restore(session, before)
    _return_treatments(session, kept, old, before)
    _take_back_changes(_rows_a_merge_may_change(session, kept), before["changed"])
    for exam in moving:
        layers.note_misfiling(session, exam)
        exam.eye = patients.eye_of(session, old.id, Eye(exam.eye.side))
    _split_alerts(session, kept, old, moving)
    for exam, state in states.items():
        layers.rebuild(session, exam)
        if layers.record_change(session, caller, exam, reason, state):
            layers.score_again(session, [exam], Queue.HISTORY)
    eyes = [eye for each in (kept, old) for eye in patients.eyes(session, each.id)]
    jobs.mark_changed(session, eyes, Queue.HISTORY, twins.eyes_to_mark(session, moving))
    identity.refresh(session, [kept, old])
    patient_search.rewrite_keys(session, [kept, old])
    kept.updated_at = old.updated_at = now()
    return old, len(moving)


def _restore(session: Session, before: MergedRecord) -> Patient:
    """Recreates the patient record that a merge deleted. Exams and treatments are moved later."""
    old = _row(Patient, before["patient"])
    eyes = [_row(PatientEye, each | {"published": None}) for each in before["eyes"]]
    entries = [_row(WorklistEntry, each) for each in before["entries"]]
    for rows in ([old], eyes, entries):
        session.add_all(rows)
        session.flush()
    for each in (_row(Misfiling, own) for own in before["misfilings"]):
        same = update(Misfiling).filter_by(exam_id=each.exam_id, filing=each.filing)
        session.execute(same.values(eye_id=each.eye_id))
    for review_id, eye_id in before["reviews"].items():
        session.execute(update(ReviewRow).filter_by(id=UUID(review_id)).values(eye_id=UUID(eye_id)))
    for table, ids in ((PatientAlias, before["numbers"]), (AuditEvent, before["audit"])):
        for start in range(0, len(ids), _AT_ONCE):
            some = table.id.in_(map(UUID, ids[start : start + _AT_ONCE]))
            session.execute(update(table).where(some).values(patient_id=old.id))
    return old


def _return_treatments(session: Session, kept: Patient, old: Patient, before: MergedRecord) -> None:
    """Returns treatments to their original patient when a merge is undone.

    Deleted ones come back too: after a wrong merge, someone may have deleted them as not this
    patient's.
    """
    earlier = {each["id"]: each for each in before["treatments"]}
    for own in (*earlier, *before["later_treatments"]):
        row = session.get(TreatmentRow, UUID(own))
        if row and row.eye.patient_id == kept.id:
            row.eye = patients.eye_of(session, old.id, Eye(row.eye.side))
        elif not row and own in earlier:
            session.add(_row(TreatmentRow, earlier[own]))


def _take_back_changes(rows: Iterable[Patient | PatientEye | TreatmentRow], changed: Json) -> None:
    for row in rows:
        present = _columns(row)
        for name, (before, after) in changed.get(str(row.id), {}).items():
            if name == "stated":
                before, after, stated = (each or {} for each in (before, after, present[name]))
                stated |= {k: before.get(k) for k, v in after.items() if stated.get(k) == v}
                setattr(row, name, {k: v for k, v in stated.items() if v})
            elif present[name] == after:
                setattr(row, name, _value(type(row), name, before))


def _split_alerts(session: Session, kept: Patient, old: Patient, moved: Sequence[ExamRow]) -> None:
    """Divides the records of sent webhook alerts between two patients when a merge is undone.

    A progression alert goes to the patient whose exam triggered the alert. An alert about a large
    drop in a measurement is copied to both patients.
    """
    gone = {str(exam.id) for exam in moved}
    returned = {eye.side: eye for eye in patients.eyes(session, old.id)}
    for eye in patients.eyes(session, kept.id):
        if other := returned.get(eye.side):
            other.alerts = [a for a in eye.alerts if "drop" in a or a["exam_id"] in gone]
        eye.alerts = [a for a in eye.alerts if "drop" in a or a["exam_id"] not in gone]


def _rows_a_merge_may_change(
    session: Session, patient: Patient
) -> list[Patient | PatientEye | TreatmentRow]:
    eyes = patients.eyes(session, patient.id)
    return [patient, *eyes, *_of_eyes(session, TreatmentRow, eyes)]


def _of_eyes(session: Session, table: Any, eyes: Sequence[PatientEye]) -> list[Any]:
    return list(session.scalars(select(table).where(table.eye_id.in_([eye.id for eye in eyes]))))


def _ids(session: Session, table: type[PatientAlias | AuditEvent], patient: Patient) -> list[str]:
    return list(map(str, session.scalars(select(table.id).filter_by(patient_id=patient.id))))


def _columns(row: Base) -> Json:
    names = inspect(type(row)).columns.keys()
    return dict(to_jsonable_python({name: getattr(row, name) for name in names}))


def _row(table: type[_Row], columns: Json) -> _Row:
    """Builds a table row from its stored JSON copy, ignoring columns that migrations dropped."""
    known = inspect(table).columns
    return table(**{name: _value(table, name, v) for name, v in columns.items() if name in known})


def _value(table: type[Base], name: str, stored: object) -> Any:
    kind = inspect(table).columns[name].type
    if isinstance(kind, ParsedJson):
        return kind.adapter.validate_python(stored)
    if stored is None or isinstance(kind, JSON):
        return stored
    python_type: Any = getattr(kind, "impl", kind).python_type
    return TypeAdapter(python_type).validate_python(stored)
