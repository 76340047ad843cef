"""The jobs that score an exam, and that score it again with other models or another contour."""

import logging

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.domain.events import EventType
from app.domain.exam import Status
from app.domain.job import Claim, JobKind, Queue
from app.services.exams import assessing
from app.services.history import histories
from app.services.notify import events
from app.services.runtime.context import Context
from app.storage import exams, files, jobs
from app.storage.tables import ExamRow, Result

log = logging.getLogger(__name__)


def run(context: Context, held: Claim) -> None:
    """No transaction is open while the analysis runs."""
    with context.db.snapshot(held.clinic_id) as session:
        exam = _if_wanted(exams.get(session, held.subject_id), held)
        task = assessing.task_for(session, exam) if exam else None
        if exam and task and exam.result and exam.result.basis == task.basis:
            task = None

    def read_file() -> bytes:
        with context.db.read(held.clinic_id) as session:
            return files.whole(session, held.subject_id)

    columns = task.run(read_file) if task else {}
    with context.write(held.clinic_id) as session:
        exam = _if_wanted(exams.lock(session, held.subject_id), held)
        if jobs.end(session, held) and exam and task:
            _record(session, exam, task.basis, columns)


def give_up(context: Context, held: Claim, reason: str) -> None:
    """An exam that cannot be scored again keeps the result that it has."""
    log.error("Exam %s was not scored. %s", held.subject_id, reason)
    with context.write(held.clinic_id) as session:
        exam = _if_wanted(exams.lock(session, held.subject_id), held)
        if jobs.end(session, held) and exam is not None and held.kind is JobKind.SCORE:
            exam.status, exam.failure = Status.FAILED, reason
            histories.mark_changed(session, exam.eye, backfill=exam.backfill)
            events.about_exam(session, EventType.EXAM_FAILED, exam)


def _if_wanted(exam: ExamRow | None, held: Claim) -> ExamRow | None:
    """None if it has since been revised or erased, or needs no such job."""
    if exam is None or exam.revision != held.revision:
        return None
    again = held.kind is JobKind.RESCORE
    return (
        exam if (exam.status == Status.DONE if again else not Status(exam.status).ended) else None
    )


def _record(session: Session, exam: ExamRow, basis: str, columns: assessing.Columns) -> None:
    replaced, own = exam.result, select(Result.id).filter_by(exam_id=exam.id).limit(1)
    had_result = exam.revision > 1 and session.scalar(own)
    # Going back to an earlier model goes back to its result.
    exam.result_id = (
        session.scalar(own.filter_by(revision=exam.revision, basis=basis)) if replaced else None
    )
    if exam.result_id is None:
        session.add(
            result := Result(exam_id=exam.id, revision=exam.revision, basis=basis, **columns)
        )
        session.flush()
        exam.result_id = result.id
    exam.status = Status.DONE
    histories.mark_changed(session, exam.eye, backfill=exam.backfill or replaced is not None)
    codes = [finding["code"] for finding in columns["quality"]["findings"]]
    if replaced is None:
        ended = EventType.EXAM_AMENDED if had_result else EventType.EXAM_COMPLETED
        events.about_exam(session, ended, exam, codes)
        if codes:
            events.about_exam(session, EventType.EXAM_QUALITY_FLAGGED, exam, codes)
    elif replaced.category != columns["category"]:
        events.about_exam(session, EventType.EXAM_AMENDED, exam, codes)
    # A model that was rolled back during the analysis must not have the last word.
    events.take_turn(session, 0)
    if assessing.task_for(session, exam).basis != basis:
        jobs.add(session, JobKind.RESCORE, Queue.SCORING, exam.id, exam.revision)
