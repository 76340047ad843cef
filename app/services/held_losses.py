"""Losses that stay on the worklist until a person has dealt with them.

Later visits, a new baseline or a new method may stop a loss from showing. It is still listed until
the eye is reviewed, or until someone changes the exams that showed it.
"""

import hashlib
import json
from collections.abc import Collection, Sequence
from datetime import date

from app.domain.exam import Status
from app.domain.worklist import OF_LOSS, Concern, Ground, Seen
from app.storage.base import Json
from app.storage.tables import ExamRow, WorklistEntry


def stamp(rows: Sequence[ExamRow], kinds: Collection[str], until: date) -> str:
    """It changes if one of these kinds' exams up to that day is added, set aside or corrected."""
    facts = [
        (str(row.id), str(row.acquired_on), row.device, row.noisy, row.inputs)
        for row in rows
        if row.kind in kinds and row.acquired_on <= until and not row.excluded
    ]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]


def to_hold(entry: WorklistEntry, rows: Sequence[ExamRow], now: Sequence[Ground]) -> list[Json]:
    """What shows in an archive, or while exams are still being scored, rests on too little."""
    is_whole = all(Status(row.status).ended for row in rows)
    live = {row.id for row in rows if not row.backfill}
    kept = {(each["concern"], each["exam_id"]) for each in entry.held or ()}
    return [
        {
            "concern": ground.concern,
            "exam_id": str(ground.exam.id),
            "stamp": stamp(rows, [ground.exam.kind], ground.exam.day),
            "earlier": ground.earlier,
        }
        for ground in now
        if ground.concern in OF_LOSS and ground.key not in entry.settled
        if ground.earlier
        or (ground.concern, str(ground.exam.id)) in kept
        or (is_whole and ground.exam.id in live)
    ]


def no_longer_shown(
    entry: WorklistEntry, rows: Sequence[ExamRow], seen: Sequence[Seen], now: Sequence[Ground]
) -> list[Ground]:
    """The held losses that nobody has dealt with, and that no present one stands for."""
    shown = {(ground.concern, ground.exam.kind) for ground in now}
    shown |= {(Concern.POSSIBLE_PROGRESSION, kind) for concern, kind in shown if concern in OF_LOSS}
    by_id = {str(exam.id): exam for exam in seen}
    held = [
        Ground(Concern(each["concern"]), exam, earlier=True)
        for each in entry.held or ()
        if (exam := by_id.get(each["exam_id"]))
        if each["stamp"] == stamp(rows, [exam.kind], exam.day)
    ]
    if entry.held is None:
        held = _listed_before_the_upgrade(entry, seen, now)
    return [g for g in held if g.key not in entry.settled and (g.concern, g.exam.kind) not in shown]


def _listed_before_the_upgrade(
    entry: WorklistEntry, seen: Sequence[Seen], now: Sequence[Ground]
) -> list[Ground]:
    """Such an entry does not say which kind showed its loss, so any present one stands for it."""
    gravest = max((ground.concern.rank for ground in now if ground.concern in OF_LOSS), default=0)
    listed = (each for each in OF_LOSS if each.bit & entry.concerns and each.rank > gravest)
    grounds = (Ground(concern, exam, earlier=True) for concern in listed for exam in seen)
    return [ground for ground in grounds if ground.key in entry.evidence][-1:]
