"""Telling subscribers what an eye's history has found, once for each finding."""

from collections.abc import Collection, Iterator, Sequence
from uuid import UUID

from app.analysis.progression.history import EyeAnalysis
from app.domain.events import EventType
from app.domain.exam import Kind
from app.domain.history import Progression
from app.services.history.held_losses import stamp
from app.services.notify import events
from app.storage import exams
from app.storage.base import Json
from app.storage.database import Session
from app.storage.tables import ExamRow, PatientEye


def tell_of_noise(session: Session, rows: Sequence[ExamRow], found: EyeAnalysis) -> None:
    """Announces exams that became noisy or were cleared. Excluding one does not clear it."""
    for row in rows:
        flags = found.noise_flags.get(row.id)
        if flags and not row.excluded and not row.backfill and flags.noisy != row.told_noisy:
            row.told_noisy = flags.noisy
            kind = EventType.EXAM_NOISY if flags.noisy else EventType.EXAM_NOISY_CLEARED
            events.about_exam(session, kind, row, flags.noisy_reasons)


def tell_of_losses(
    session: Session,
    eye: PatientEye,
    rows: Sequence[ExamRow],
    found: EyeAnalysis,
    known_kinds: Collection[Kind] | None,
) -> None:
    """Announces new likely progression and large drops, and withdraws alerts that no longer hold.

    `known_kinds` is given if only the method has changed: the kinds that showed a loss before.
    Those are not announced, so that an upgrade repeats nothing.
    """
    drops = [alert for alert in eye.alerts if "drop" in alert]
    told = [alert for alert in eye.alerts if "drop" not in alert]
    flags = list(_still_standing(session, told, rows, found))
    likely = _showing_likely_loss(rows, found)
    is_new = any(row.kind not in (known_kinds or ()) for row in likely)
    if is_new and not any(_rests_on(alert, likely) for alert in flags):
        latest = max(likely, key=lambda row: (row.acquired_at, not row.backfill))
        if not latest.backfill:
            kinds = sorted({row.kind for row in likely})
            events.about_exam(session, EventType.PROGRESSION_DETECTED, latest, kinds)
            flags.append(_resting({"exam_id": str(latest.id), "device": latest.device}, likely))
    eye.alerts = [*flags, *_tell_of_drops(session, drops, rows, found, known_kinds)]


def _tell_of_drops(
    session: Session,
    told: Sequence[Json],
    rows: Sequence[ExamRow],
    found: EyeAnalysis,
    known_kinds: Collection[Kind] | None,
) -> list[Json]:
    """Announces new large drops. Returns the exams that show one, so none is announced twice."""
    own = {str(row.id) for row in rows}
    announced = {exam_id for alert in told for exam_id in alert["drop"]} & own
    used = {exam_id for each in found.series for exam_id in each.series.exam_ids}
    for finding in (each for each in found.progression.findings if each.large_drop):
        low = [r for r in rows if r.kind == finding.kind and r.acquired_on >= finding.since]
        first = next(row for row in low if row.id in used)
        # After an upgrade, only a drop that still waits to be repeated is news.
        is_news = known_kinds is None or finding.awaits_a_repeat
        if is_news and str(first.id) not in announced:
            events.about_exam(session, EventType.LARGE_DROP, first, [first.kind])
        announced |= {str(row.id) for row in low if row.id in used}
    return [{"drop": sorted(announced)}] if announced else []


def _still_standing(
    session: Session, told: Sequence[Json], rows: Sequence[ExamRow], found: EyeAnalysis
) -> Iterator[Json]:
    """Yields the alerts that still hold, and withdraws the rest.

    Only a change to an alert's own exams withdraws it. Later visits and methods do not.
    """
    likely = [set(s.series.exam_ids) for s in found.series if s.series.status is Progression.LIKELY]
    groups = [_showing_likely_loss(rows, found), *([r for r in rows if r.id in s] for s in likely)]
    for alert in told:
        exam_ids = set(alert["exam_ids"])
        own = [row for row in rows if str(row.id) in exam_ids and not (row.excluded or row.noisy)]
        if showing := next((group for group in groups if _rests_on(alert, group)), None):
            yield _resting(alert, showing)
        elif len(own) == len(exam_ids) and alert.get("stamp") in (
            None,
            (same := _resting(alert, own))["stamp"],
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
    """Whether the alert shares exams of two days with these. One may be only a shared baseline."""
    exam_ids = set(alert["exam_ids"])
    return len({row.acquired_on for row in showing if str(row.id) in exam_ids}) >= 2


def _resting(alert: Json, showing: Sequence[ExamRow]) -> Json:
    exam_ids = [str(row.id) for row in showing]
    return alert | {"exam_ids": exam_ids, "stamp": stamp(showing)}
