"""Deciding who may correct an exam.

A clinician can correct any exam. An uploader can correct their own, until the eye is reviewed or
someone else edits the exam.
"""

from sqlalchemy import ColumnElement, exists, select

from app.domain.access import Caller, Scope
from app.domain.errors import NotPermitted
from app.storage.database import Session
from app.storage.tables import Change, ExamRow, ReviewRow, SentExam, Submission


def may_correct(session: Session, caller: Caller, exams: ColumnElement[bool]) -> bool:
    """Whether the caller may correct every exam that meets the SQL condition `exams`."""
    if caller.may(Scope.REVIEW) or not caller.may(Scope.UPLOAD):
        return caller.may(Scope.REVIEW)
    is_own = exists().where(
        SentExam.exam_id == ExamRow.id,
        SentExam.position == 0,
        SentExam.submission_id == Submission.id,
        Submission.actor_id == caller.actor_id,
    )
    is_reviewed = exists().where(
        ReviewRow.eye_id == ExamRow.eye_id, ReviewRow.created_at >= ExamRow.received_at
    )
    is_changed = exists().where(Change.exam_id == ExamRow.id, Change.actor_id != caller.actor_id)
    others = select(ExamRow.id).where(exams, ~is_own | is_reviewed | is_changed)
    return session.scalar(others.limit(1)) is None


def require_may_correct(session: Session, caller: Caller, exams: ColumnElement[bool]) -> None:
    if not may_correct(session, caller, exams):
        raise NotPermitted(
            "missing_scope",
            "You can change only exams that you sent, and only until they are reviewed. Ask a "
            "clinician.",
        )
