"""Triage: priorities, recall, discharge, and an eye's diagnosis, lens and other disease."""

from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_TIME = sa.DateTime(timezone=True)
_OPTIONAL: dict[str, dict[str, Any]] = {
    "patients": {"discharged_at": _TIME},
    "eyes": {
        "diagnosis": sa.Text, "lens": sa.Text, "other_disease": sa.Text,
        "other_disease_at": _TIME, "due_set_at": _TIME,
    },
    "worklist": {
        "record": sa.JSON, "grid": sa.Text, "first_stage": sa.Text, "opened_at": _TIME,
        "due_on": sa.Date, "changes_on": sa.Date,
    },
}  # fmt: skip
_REQUIRED: list[tuple[str, str, Any, Any]] = [
    ("eyes", "facts_on", sa.JSON, "{}"),
    ("worklist", "reasons", sa.JSON, "[]"),
    ("worklist", "told_urgent", sa.JSON, "[]"),
    ("worklist", "due_is_suggested", sa.Boolean, sa.false()),
    ("worklist", "is_only_eye", sa.Boolean, sa.false()),
]
_SOON_BITS, _ROUTINE_BITS, _PRIORITY_STEP = 128 + 256 + 512, 8 + 16 + 32 + 64 + 1024, 10_000_000


def _table(name: str, **columns: Any) -> sa.TableClause:
    return sa.table(name, *(sa.column(column, kind) for column, kind in columns.items()))


_WORKLIST = _table(
    "worklist", eye_id=sa.Uuid, is_open=sa.Boolean, urgency=sa.Integer, concerns=sa.Integer,
    evidence=sa.JSON, settled=sa.JSON, reviewed_at=_TIME,
)  # fmt: skip
_EXAMS = _table(
    "exams", id=sa.Uuid, clinic_id=sa.Uuid, eye_id=sa.Uuid, kind=sa.Text, revision=sa.Integer,
    content_sha256=sa.Text, result_id=sa.Uuid,
)  # fmt: skip
_CHANGES = _table("exam_changes", exam_id=sa.Uuid, after=sa.JSON, created_at=_TIME)
_RESULTS = _table("results", id=sa.Uuid, category=sa.Text, verdict=sa.Text)
_JOBS = _table(
    "jobs", id=sa.Uuid, clinic_id=sa.Uuid, kind=sa.Text, queue=sa.Text, subject_id=sa.Uuid,
    revision=sa.Integer, attempt=sa.Integer, excused=sa.Integer, due_at=_TIME, created_at=_TIME,
)  # fmt: skip


def upgrade() -> None:
    for table, columns in _OPTIONAL.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind))
    for table, name, kind, default in _REQUIRED:
        op.add_column(table, sa.Column(name, kind, nullable=False, server_default=default))
    _move_due_dates()
    _give_priorities()
    _stamp_reviews()
    _rescore_unjudged_exams()


def _move_due_dates() -> None:
    op.execute(
        "UPDATE eyes SET due_set_at = (SELECT min(created_at) FROM reviews "
        "WHERE reviews.eye_id = eyes.id AND reviews.next_due = eyes.next_due)"
    )
    op.execute("UPDATE worklist SET due_on = (SELECT next_due FROM eyes WHERE id = eye_id)")
    op.drop_index("ix_eyes_due", "eyes")
    due = sa.text("coalesce(due_on, '9999-12-31')")
    op.create_index("ix_worklist_due", "worklist", ["clinic_id", due, "eye_id"])
    op.create_index("ix_worklist_clinic_id_changes_on", "worklist", ["clinic_id", "changes_on"])


def _give_priorities() -> None:
    """These stand until each eye's history has been computed again."""
    each = _WORKLIST.c
    rank = sa.case(
        (each.concerns.bitwise_and(_SOON_BITS) > 0, 2),
        (each.concerns.bitwise_and(_ROUTINE_BITS) > 0, 1),
        else_=0,
    )
    urgency, is_open = rank * _PRIORITY_STEP + each.urgency, sa.and_(each.is_open, rank > 0)
    op.execute(_WORKLIST.update().values(urgency=urgency, is_open=is_open))


def _stamp_reviews() -> None:
    """A review's keys gain their exam's values. One corrected since its review loses its key."""
    connection = op.get_bind()
    for eye_id in connection.scalars(sa.select(_WORKLIST.c.eye_id)).all():
        own, of_eye = _WORKLIST.c.eye_id == eye_id, _EXAMS.c.eye_id == eye_id
        entry = connection.execute(sa.select(_WORKLIST).where(own)).one()
        if not (entry.evidence or entry.settled):
            continue
        exams = connection.execute(sa.select(_EXAMS.c.id, _EXAMS.c.content_sha256).where(of_eye))
        stamps, unseen = {str(exam_id): sha256[:8] for exam_id, sha256 in exams}, set()
        if entry.settled:
            reviewed_at = sa.select(_WORKLIST.c.reviewed_at).where(own).scalar_subquery()
            later = sa.select(_CHANGES.c.exam_id, _CHANGES.c.after).where(
                _CHANGES.c.exam_id == _EXAMS.c.id, of_eye, _CHANGES.c.created_at > reviewed_at
            )
            changes = connection.execute(later)
            unseen = {str(i) for i, after in changes if {"values", "points"} & _inputs(after)}
        seen = {exam_id: stamp for exam_id, stamp in stamps.items() if exam_id not in unseen}
        keys = {
            "evidence": _stamped(entry.evidence, stamps),
            "settled": _stamped(entry.settled, seen),
        }
        connection.execute(_WORKLIST.update().where(own).values(**keys))


def _inputs(changed: dict[str, Any]) -> set[str]:
    return set(changed.get("inputs", changed))


def _stamped(keys: list[str], stamps: dict[str, str]) -> list[str]:
    pairs = (key.split()[:2] for key in keys)
    return sorted({f"{concern} {i} {stamps[i]}" for concern, i in pairs if i in stamps})


def _rescore_unjudged_exams() -> None:
    """Gross damage is now found in exams that no model or norms could judge."""
    connection, now, exam = op.get_bind(), datetime.now(UTC), _EXAMS.c
    unjudged = sa.select(exam.id, exam.clinic_id, exam.revision).where(
        exam.kind.in_(["oct", "visual_field"]),
        exam.result_id == _RESULTS.c.id,
        _RESULTS.c.category == "cannot_assess",
        _RESULTS.c.verdict != "unusable",
    )
    shared = {"kind": "rescore", "queue": "backfill", "attempt": 0, "excused": 0}
    shared |= {"due_at": now, "created_at": now}
    if jobs := [
        shared | {"id": uuid4(), "clinic_id": clinic_id, "subject_id": exam_id, "revision": number}
        for exam_id, clinic_id, number in connection.execute(unjudged)
    ]:
        connection.execute(_JOBS.insert(), jobs)
