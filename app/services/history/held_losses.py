"""Keeping a finding of progression (a "loss") on the worklist until a person has dealt with it.

The analysis may stop finding a loss after later visits, a new baseline or a change of method. The
loss stays listed until someone reviews the eye, or changes the exams that showed the loss.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from uuid import UUID

from sqlalchemy import select

from app.domain.triage import Concern
from app.storage.database import Session
from app.storage.json_shapes import HeldLoss
from app.storage.tables import ExamRow, WorklistEntry
from app.triage.record import EyeRecord
from app.triage.rules import Rule
from app.triage.worsening import Loss, losses_of


def stamp(rows: Iterable[ExamRow]) -> str:
    """A hash that changes if any of the exams is excluded, flagged, corrected or removed."""
    facts = [(str(r.id), str(r.acquired_on), r.device, r.noisy, r.excluded, r.inputs) for r in rows]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]


def with_held(entry: WorklistEntry, rows: Sequence[ExamRow], record: EyeRecord) -> EyeRecord:
    """Adds earlier findings of progression that nobody has reviewed, so that triage lists them.

    A finding is skipped if its exams have changed, or if the latest analysis finds the same loss.
    """
    shown = {(loss.concern, loss.exam.kind) for loss in losses_of(record)}
    shown |= {(Concern.POSSIBLE_PROGRESSION, kind) for _, kind in shown}
    facts = {str(exam.id): exam for exam in record.exams}
    by_id, held = {str(row.id): row for row in rows}, []
    for each in (each for each in entry.held if each["exam_id"] in facts):
        loss = Loss(Concern(each["concern"]), facts[each["exam_id"]])
        if _is_settled(entry, loss) or (loss.concern, loss.exam.kind) in shown:
            continue
        # The stamp reads every exam's values, so it is checked last.
        if each["stamp"] == stamp(by_id[i] for i in each["exam_ids"] if i in by_id):
            held.append((loss.concern, loss.exam.id))
    return replace(record, held=tuple(held))


def to_hold(entry: WorklistEntry, rows: Sequence[ExamRow], record: EyeRecord) -> list[HeldLoss]:
    """Returns the findings of progression that must stay on the worklist until the eye is reviewed.

    A new finding is not kept while the eye's exams may be incomplete: during an upload of old
    exams, or while some are unscored.
    """
    live = {row.id for row in rows if not row.backfill and record.unscored_until is None}
    before = {(each["concern"], UUID(each["exam_id"])): each for each in entry.held}
    by_id = {exam.id: exam for exam in record.exams}

    def stamped(concern: Concern, exam_id: UUID) -> HeldLoss:
        exam = by_id[exam_id]
        own = [row for row in rows if row.kind == exam.kind and row.acquired_on <= exam.day]
        exam_ids = [str(row.id) for row in own]
        return HeldLoss(concern=concern, exam_id=str(exam_id), exam_ids=exam_ids, stamp=stamp(own))

    shown = ((x.concern, x.exam.id) for x in losses_of(record) if not _is_settled(entry, x))
    return [
        *(stamped(*each) for each in shown if each in before or each[1] in live),
        *(before.get(each) or stamped(*each) for each in record.held),
    ]


def carry_over(session: Session, source_id: UUID, target_id: UUID) -> None:
    """Moves an eye's unreviewed findings of progression to the surviving patient in a merge."""
    found = select(WorklistEntry).where(WorklistEntry.eye_id.in_([source_id, target_id]))
    entries = {entry.eye_id: entry for entry in session.scalars(found)}
    if (source := entries.get(source_id)) and (target := entries.get(target_id)):
        target.held = [*target.held, *source.held]
        target.told_urgent = sorted({*target.told_urgent, *source.told_urgent})
    elif source:
        source.eye_id = target_id


def _is_settled(entry: WorklistEntry, loss: Loss) -> bool:
    """True if this progression was reviewed, or is listed as already known to the clinic."""
    is_known = (r.exam_id == loss.exam.id for r in entry.reasons if r.rule == Rule.KNOWN_LOSS.code)
    return loss.exam.key(loss.concern) in entry.settled or any(is_known)
