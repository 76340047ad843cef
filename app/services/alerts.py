"""Telling subscribers what an eye's history has found, once for each finding."""

from collections.abc import Collection, Iterator, Sequence
from uuid import UUID

from sqlalchemy.orm import Session

from app.analysis.progression.history import EyeAnalysis
from app.domain.events import EventType
from app.domain.exam import Kind
from app.domain.history import Progression
from app.services import events
from app.services.held_losses import stamp
from app.storage import exams
from app.storage.base import Json
from app.storage.tables import ExamRow, PatientEye


def tell_of_noise(session: Session, rows: Sequence[ExamRow], found: EyeAnalysis) -> None:
    """An excluded exam is not judged, which is not the same as being cleared."""
    for row in rows:
        standing = found.standings.get(row.id)
        if standing and not row.excluded and not row.backfill and standing.noisy != row.told_noisy:
            row.told_noisy = standing.noisy
            kind = EventType.EXAM_NOISY if standing.noisy else EventType.EXAM_NOISY_CLEARED
            events.about_exam(session, kind, row, standing.noisy_reasons)


def tell_of_losses(
    session: Session,
    eye: PatientEye,
    rows: Sequence[ExamRow],
    found: EyeAnalysis,
    known_kinds: Collection[Kind] | None,
) -> None:
    """`known_kinds` is given if only the method has changed: the kinds that showed a loss before.

    Then an eye is announced only if it showed none, so that an upgrade repeats nothing.
    """
    drops = [alert for alert in eye.alerts if "drop" in alert]
    told = [alert for alert in eye.alerts if "drop" not in alert]
    standing = list(_still_standing(session, told, rows, found))
    likely = _showing_likely_loss(rows, found)
    if likely and not known_kinds and not any(_rests_on(alert, likely) for alert in standing):
        latest = max(likely, key=lambda row: (row.acquired_at, not row.backfill))
        if not latest.backfill:
            kinds = sorted({row.kind for row in likely})
            events.about_exam(session, EventType.PROGRESSION_DETECTED, latest, kinds)
            standing.append(
                _resting({"exam_id": str(latest.id), "device": latest.device}, likely, rows)
            )
    eye.alerts = [*standing, *_tell_of_drops(session, drops, rows, found, known_kinds)]


def _tell_of_drops(
    session: Session,
    told: Sequence[Json],
    rows: Sequence[ExamRow],
    found: EyeAnalysis,
    known_kinds: Collection[Kind] | None,
) -> list[Json]:
    """Returns all that have been told, of the exams that the eye still has."""
    own = {str(row.id) for row in rows}
    announced = [alert["drop"] for alert in told if alert["drop"] in own]
    used = {exam_id for each in found.series for exam_id in each.series.exam_ids}
    for finding in (each for each in found.progression.findings if each.large_drop):
        visit = [r for r in rows if (r.kind, r.acquired_on) == (finding.kind, finding.since)]
        if not any(str(row.id) in announced for row in visit):
            exam = next(row for row in visit if row.id in used)
            announced.append(str(exam.id))
            # After an upgrade, only a drop that still waits to be repeated is news.
            if known_kinds is None or (not known_kinds and finding.since == finding.until):
                events.about_exam(session, EventType.LARGE_DROP, exam, [exam.kind])
    return [{"drop": exam_id} for exam_id in announced]


def _still_standing(
    session: Session, told: Sequence[Json], rows: Sequence[ExamRow], found: EyeAnalysis
) -> Iterator[Json]:
    """Only a change to its own exams withdraws an alert. Later visits and methods do not."""
    likely = [set(s.series.exam_ids) for s in found.series if s.series.status is Progression.LIKELY]
    groups = [_showing_likely_loss(rows, found), *([r for r in rows if r.id in s] for s in likely)]
    for alert in told:
        exam_ids = set(alert["exam_ids"])
        own = [row for row in rows if str(row.id) in exam_ids and not (row.excluded or row.noisy)]
        if showing := next((group for group in groups if _rests_on(alert, group)), None):
            yield _resting(alert, showing, rows)
        elif len(own) == len(exam_ids) and alert.get("stamp") in (
            None,
            (same := _resting(alert, own, rows))["stamp"],
        ):
            yield same
        else:
            # Its exam may have been refiled under a patient who has since been erased.
            named = exams.get(session, UUID(alert["exam_id"])) or (rows[-1] if rows else None)
            kind = EventType.PROGRESSION_WITHDRAWN
            events.publish(session, kind, named.id if named else None, alert["device"])


def _showing_likely_loss(rows: Sequence[ExamRow], found: EyeAnalysis) -> list[ExamRow]:
    """The exams since the baseline, of the kinds that have a likely finding."""
    kinds = {each.kind for each in found.progression.findings if each.status is Progression.LIKELY}
    return [row for row in rows if row.kind in kinds and row.id in found.counted]


def _rests_on(alert: Json, showing: Sequence[ExamRow]) -> bool:
    """Whether they share exams of two days. Series on either side of a baseline share one."""
    exam_ids = set(alert["exam_ids"])
    return len({row.acquired_on for row in showing if str(row.id) in exam_ids}) >= 2


def _resting(alert: Json, showing: Sequence[ExamRow], rows: Sequence[ExamRow]) -> Json:
    kinds, until = {row.kind for row in showing}, showing[-1].acquired_on
    exam_ids = [str(row.id) for row in showing]
    return alert | {"exam_ids": exam_ids, "stamp": stamp(rows, kinds, until)}
