"""Working out an exam's current inputs from each upload of it and each correction, in order."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar
from uuid import UUID, uuid4

from pydantic_core import to_jsonable_python
from sqlalchemy import select

from app.analysis import kinds
from app.analysis.measurements.measurement import Measurement
from app.domain.access import Caller
from app.domain.exam import Status
from app.domain.inputs.filing import Remarks, device_key
from app.domain.inputs.layers import OF_THE_PATIENT, laid_over, without_derived_age
from app.domain.inputs.measurements import MD
from app.domain.job import Queue
from app.services.access import audit
from app.storage import base, exams, jobs, patients
from app.storage.base import Json
from app.storage.database import Session
from app.storage.tables import Change, Correction, ExamRow, Layer, Misfiling, PatientAlias, SentExam

_Layer = TypeVar("_Layer", SentExam, Correction)
CARRIED = "carried_from"
"""The key under which a correction lists the patient details that an exam keeps when moved."""

DETAILS = {"patient_name", "birth_date", "sex"}
_REPORTED = {"patient_id", "eye", "acquired_at", "values", "excluded"}
"""Changing any of these fields marks an exam's issued report as amended."""


def of(session: Session, exam: ExamRow, table: type[_Layer]) -> list[_Layer]:
    """Returns an exam's uploads or its corrections, depending on `table`, the oldest first."""
    return list(session.scalars(select(table).filter_by(exam_id=exam.id).order_by(table.position)))


def merged_inputs(layers: Sequence[Layer], patient_id: UUID) -> Json:
    """Merges an exam's uploads and corrections into one set of inputs. The latest value wins.

    If the exam was moved from another patient, that patient's details, such as age, are dropped,
    unless the correction says to keep them.
    """
    said: Json = {}
    counting = _details_that_count(layers, patient_id)
    for each in layers:
        dropped = {CARRIED, *OF_THE_PATIENT} - counting[str(each.number and each.number.id)]
        above = {name: value for name, value in each.inputs.items() if name not in dropped}
        if isinstance(each, SentExam) and each.position:
            del above["backfill"]
            if device_key(above.get("device")) == device_key(said.get("device")):
                above.pop("device", None)
            if "values" in above and not each.amends:
                # Its values are how it was recognised, and must not undo a later amendment.
                above["values"] = {name: v for name, v in above["values"].items() if name == MD}
        said = laid_over(said, above)
    return without_derived_age({name: v for name, v in said.items() if v is not None})


def details_to_carry(session: Session, exam: ExamRow) -> dict[str, list[str]]:
    """Lists which patient details sent with an exam are valid now, so that a move can keep them."""
    counting = _details_that_count(all_of(session, exam), exam.eye.patient_id)
    return {number: sorted(own & DETAILS) for number, own in counting.items()}


def filed_under(session: Session, exam: ExamRow) -> PatientAlias:
    """The patient record number from an exam's latest correction, or else from its first upload."""
    last = list[Layer]([of(session, exam, SentExam)[0], *of(session, exam, Correction)])[-1]
    assert last.number
    return last.number


def correct(session: Session, exam: ExamRow, number: PatientAlias, inputs: Json) -> None:
    position = len(of(session, exam, Correction))
    session.add(Correction(exam_id=exam.id, position=position, number=number, inputs=inputs))


def note_misfiling(session: Session, exam: ExamRow) -> None:
    """Records that an exam was filed under the wrong patient. Call this before moving the exam.

    The new patient's report of this exam will be a first report, not an amendment.
    """
    session.add(Misfiling(exam_id=exam.id, filing=exam.filing, eye_id=exam.eye.id))
    exam.filing, exam.issued_at, exam.amended = exam.filing + 1, None, False


def all_of(session: Session, exam: ExamRow) -> list[Layer]:
    return [*of(session, exam, SentExam), *of(session, exam, Correction)]


def _details_that_count(layers: Sequence[Layer], patient_id: UUID) -> defaultdict[str, set[str]]:
    """Finds which details in an exam's uploads, such as age, really describe this patient.

    A detail counts if it was sent with the patient's own record number. It also counts if a
    reviewer moved the exam here and the detail was kept.
    """
    found = defaultdict[str, set[str]](set)
    for each in layers:
        if each.number and each.number.patient_id == patient_id:
            found[str(each.number.id)] |= {*OF_THE_PATIENT}
            for number_id, carried in each.inputs.get(CARRIED, {}).items():
                found[number_id] |= {*carried}
    return found


def rebuild(session: Session, exam: ExamRow) -> None:
    """Recomputes an exam's inputs from its uploads and corrections.

    The exam's patient, eye and time do not change.
    """
    said = merged_inputs(all_of(session, exam), exam.eye.patient_id)
    inputs = kinds.inputs(said | exams.filing_of(exam))
    exam.inputs = inputs.stored()
    for name in Remarks.model_fields:
        setattr(exam, name, getattr(inputs, name))
    if isinstance(inputs, Measurement):
        exam.content_sha256 = inputs.content_sha256


def state_of(exam: ExamRow) -> Json:
    """Returns an exam's editable state: its inputs and its excluded, baseline and noisy flags."""
    judged = {"excluded": exam.excluded, "baseline": exam.baseline, "noisy": exam.noisy}
    return dict(to_jsonable_python(exams.stated(exam) | judged))


def record_change(
    session: Session, caller: Caller, exam: ExamRow, reason: str, before: Json
) -> list[str]:
    """Logs an exam's changes since the state `before`, and returns the changed fields' names."""
    after = state_of(exam)
    if changed := [name for name in before | after if before.get(name) != after.get(name)]:
        was, now = ({name: state.get(name) for name in changed} for state in (before, after))
        own = {"id": (change_id := uuid4()), "exam_id": exam.id, "actor_id": caller.actor_id}
        session.add(Change(**own, reason=reason, before=was, after=now))
        left = patients.find_id(session, before["patient_id"]) if "patient_id" in changed else None
        who = filter(None, (left, exam.eye.patient_id))
        audit.record(session, caller, "exam.changed", who, exam.id, subject_id=change_id)
        if exam.issued_at and _REPORTED.intersection(changed):
            issue(exam)
    return changed


def issue(exam: ExamRow) -> None:
    """Notes that an exam's report has changed. Every report after the first is an amendment."""
    exam.amended, exam.issued_at = exam.issued_at is not None, base.now()


def score_again(session: Session, rows: Sequence[ExamRow], queue: Queue) -> None:
    """Queues exams to be scored again, and withdraws their outdated results at once."""
    for exam in rows:
        exam.revision += 1
        exam.eye.revision += 1
        exam.status, exam.result_id, exam.failure, exam.attempts = Status.QUEUED, None, None, 0
    jobs.queue_eyes(session, [exam.eye.id for exam in rows], queue)
