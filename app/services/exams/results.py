"""Storing the new results of an eye's exams, and announcing them to webhook subscribers."""

from collections.abc import Mapping, Sequence
from uuid import UUID

from sqlalchemy import bindparam, inspect, select
from sqlalchemy.orm.attributes import set_committed_value

from app.domain.events import EventType
from app.domain.results import FILED_TWICE
from app.services.exams import layers, reference_scans, twins
from app.services.notify import events
from app.storage import exams
from app.storage.database import Session
from app.storage.tables import ExamRow, Result

Replaced = Mapping[ExamRow, Result | None]
"""Maps each exam that has a new, unsaved result to its previous result, if it had one."""

_EARLIER = select(Result).where(Result.exam_id.in_(bindparam("exams"))).order_by(Result.created_at)
_COLUMNS = {
    each.key: each.columns[0].name
    for each in inspect(Result).column_attrs
    if each.key != "clinic_id"
}


def fingerprint_of(result: Result) -> str | None:
    """Returns the hash used to find duplicates of an exam, or None if the exam is unusable.

    Unusable scans get no hash, because unrelated blank scans can be identical. The exception is a
    scan that was rejected only for resembling the patient's other eye.
    """
    return result.fingerprint if reference_scans.refusals(result.quality) <= {"other_eye"} else None


def store(session: Session, rows: Sequence[ExamRow], replaced: Replaced) -> set[UUID]:
    """Stores the new results of an eye's exams, and sends webhook events about them.

    Returns the ids of the eyes whose duplicate-exam flags must now be checked again.
    """
    had_twins = [exam for exam in replaced if exam.twin_id]
    others = twins.eyes_to_mark(session, had_twins) if had_twins else []
    previous = _save(session, replaced)
    session.flush()
    twinned = twins.mark(session, [row for row in rows if row.fingerprint or row.twin_id])
    for exam in twinned:
        if exam not in replaced or replaced[exam]:
            events.about_exam(session, EventType.EXAM_QUALITY_FLAGGED, exam, [FILED_TWICE])
    for exam, old in sorted(replaced.items(), key=lambda each: each[0].acquired_at):
        _announce(session, exam, old, is_first=exam.id not in previous)
    others += twins.eyes_to_mark(session, twinned) if twinned else []
    return set(others)


def _save(session: Session, replaced: Replaced) -> dict[UUID, Result]:
    """Inserts the exams' new results, and returns each exam's previous result by the exam's id."""
    again = [exam.id for exam, old in replaced.items() if old or exam.revision > 1]
    earlier = session.scalars(_EARLIER, {"exams": again}).all() if again else []
    stored = {(each.exam_id, each.revision, each.model_versions): each for each in earlier}
    previous = {each.exam_id: each for each in (*earlier, *filter(None, replaced.values()))}
    new = []
    for exam in replaced:
        result = exam.result
        assert result
        # Going back to an earlier model goes back to its result.
        if same := stored.get((exam.id, exam.revision, result.model_versions)):
            set_committed_value(exam, "result", result := same)
        else:
            new.append({column: getattr(result, name) for name, column in _COLUMNS.items()})
        exam.result_id, exam.fingerprint = result.id, fingerprint_of(result)
        last = previous.get(exam.id)
        if not (exam.issued_at and last and _reported(last) == _reported(result)):
            layers.issue(exam)
    session.insert_all(Result, new)
    return previous


def _announce(session: Session, exam: ExamRow, old: Result | None, is_first: bool) -> None:
    assert exam.result
    codes = [each.code for each in (*exam.result.quality.findings, *exams.filing_doubts(exam))]
    if old is None:
        ended = EventType.EXAM_COMPLETED if is_first else EventType.EXAM_AMENDED
        events.about_exam(session, ended, exam, codes)
        if codes:
            events.about_exam(session, EventType.EXAM_QUALITY_FLAGGED, exam, codes)
    elif old.category != exam.result.category:
        events.about_exam(session, EventType.EXAM_AMENDED, exam, codes)


def _reported(result: Result) -> object:
    field = {k: v for k, v in (result.details.get("visual_field") or {}).items() if k != "model"}
    return result.category, result.probability, result.quality, result.morphology, field
