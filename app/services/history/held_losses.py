"""Losses that stay on the worklist until a person has dealt with them.

Later visits, a new baseline or a new method may stop a loss from showing. It is still listed until
the eye is reviewed, or until someone changes the exams that showed it.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from uuid import UUID

from sqlalchemy import select

from app.domain.exam import Status
from app.domain.worklist import OF_LOSS, Concern, EndedExam, Reason
from app.storage.base import Json
from app.storage.database import Session
from app.storage.tables import ExamRow, WorklistEntry


def stamp(rows: Iterable[ExamRow]) -> str:
    """A hash of the exams, which changes if one is excluded, flagged, corrected or missing."""
    facts = [(str(r.id), str(r.acquired_on), r.device, r.noisy, r.excluded, r.inputs) for r in rows]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]


def to_hold(entry: WorklistEntry, rows: Sequence[ExamRow], now: Sequence[Reason]) -> list[Json]:
    """The losses to hold for review. New ones from backfill or mid-scoring rest on too little."""
    is_whole = all(Status(row.status).ended for row in rows)
    live = {row.id for row in rows if not row.backfill}
    before = {f"{each['concern']} {each['exam_id']}": each for each in entry.held or ()}

    def record(reason: Reason) -> Json:
        if reason.earlier and reason.key in before:
            return before[reason.key] | {"earlier": True}
        own = [r for r in rows if r.kind == reason.exam.kind and r.acquired_on <= reason.exam.day]
        return {
            "concern": reason.concern,
            "exam_id": str(reason.exam.id),
            "exam_ids": [str(row.id) for row in own],
            "stamp": stamp(own),
            "earlier": reason.earlier,
        }

    return [
        record(reason)
        for reason in now
        if reason.concern in OF_LOSS and reason.key not in entry.settled
        if reason.earlier or reason.key in before or (is_whole and reason.exam.id in live)
    ]


def carry_over(session: Session, source_id: UUID, target_id: UUID) -> None:
    """Moves the held losses to the target, when two records of one eye are merged."""
    found = select(WorklistEntry).where(WorklistEntry.eye_id.in_([source_id, target_id]))
    entries = {entry.eye_id: entry for entry in session.scalars(found)}
    if (source := entries.get(source_id)) and (target := entries.get(target_id)):
        target.held = [*(target.held or ()), *(source.held or ())]
    elif source:
        source.eye_id = target_id


def no_longer_shown(
    entry: WorklistEntry, rows: Sequence[ExamRow], seen: Sequence[EndedExam], now: Sequence[Reason]
) -> list[Reason]:
    """The held losses that nobody has dealt with, and that no current finding covers."""
    shown = {(reason.concern, reason.exam.kind) for reason in now}
    shown |= {(Concern.POSSIBLE_PROGRESSION, kind) for concern, kind in shown if concern in OF_LOSS}

    def is_due(reason: Reason) -> bool:
        return reason.key not in entry.settled and (reason.concern, reason.exam.kind) not in shown

    if entry.held is None:
        return list(filter(is_due, _listed_before_the_upgrade(entry, seen, now)))
    by_id, by_row = {str(exam.id): exam for exam in seen}, {str(row.id): row for row in rows}
    # The stamp reads every exam's values, so it is checked last.
    return [
        reason
        for each in entry.held
        if (exam := by_id.get(each["exam_id"]))
        if is_due(reason := Reason(Concern(each["concern"]), exam, earlier=True))
        if each["stamp"] == stamp(by_row[i] for i in each["exam_ids"] if i in by_row)
    ]


def _listed_before_the_upgrade(
    entry: WorklistEntry, seen: Sequence[EndedExam], now: Sequence[Reason]
) -> list[Reason]:
    """The loss of an entry older than `held`. It names no kind, so any loss as grave covers it."""
    gravest = max((reason.concern.rank for reason in now if reason.concern in OF_LOSS), default=0)
    listed = (each for each in OF_LOSS if each.bit & entry.concerns and each.rank > gravest)
    reasons = (Reason(concern, exam, earlier=True) for concern in listed for exam in seen)
    return [reason for reason in reasons if reason.key in entry.evidence][-1:]
