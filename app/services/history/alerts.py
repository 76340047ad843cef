"""Sending webhook events about an eye's progression and noisy exams, once for each finding."""

from collections.abc import Collection, Iterator, Sequence
from uuid import UUID

from app.analysis.progression.history import EyeAnalysis
from app.domain.events import EventType
from app.domain.exam import Kind
from app.domain.history import Progression
from app.services.history.held_losses import stamp
from app.services.notify import events
from app.storage import exams
from app.storage.database import Session
from app.storage.json_shapes import Alert
from app.storage.tables import ExamRow, PatientEye


def tell_of_noise(session: Session, rows: Sequence[ExamRow], found: EyeAnalysis) -> None:
    """Sends a webhook event whenever an exam becomes, or stops being, an outlier in its series.

    Nothing is sent when a reviewer excludes the exam.
    """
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
    """Sends webhook events for an eye's new progression and large drops. Retracts mistaken events.

    `known_kinds` prevents repeats after an upgrade: it lists the kinds of exam that already showed
    progression under the old method.
    """
    drops = [alert for alert in eye.alerts if "drop" in alert]
    told = [alert for alert in eye.alerts if "drop" not in alert]
    standing = list(_still_standing(session, told, rows, found))
    likely = _showing_likely_loss(rows, found)
    is_new = any(row.kind not in (known_kinds or ()) for row in likely)
    if is_new and not any(_is_same_loss(alert, likely) for alert in standing):
        latest = max(likely, key=lambda row: (row.acquired_at, not row.backfill))
        if not latest.backfill:
            kinds = sorted({row.kind for row in likely})
            events.about_exam(session, EventType.PROGRESSION_DETECTED, latest, kinds)
            standing.append(
                _with_exams({"exam_id": str(latest.id), "device": latest.device}, likely)
            )
    eye.alerts = [*standing, *_tell_of_drops(session, drops, rows, found, known_kinds)]


def _tell_of_drops(
    session: Session,
    told: Sequence[Alert],
    rows: Sequence[ExamRow],
    found: EyeAnalysis,
    known_kinds: Collection[Kind] | None,
) -> list[Alert]:
    """Sends an event for each new large drop in an eye's measurements.

    Returns the ids of the exams that show a drop. The caller stores them to avoid repeat events.
    """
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
    session: Session, told: Sequence[Alert], rows: Sequence[ExamRow], found: EyeAnalysis
) -> Iterator[Alert]:
    """Retracts each progression alert whose exams were corrected or excluded. Yields the rest.

    Later visits and new methods of analysis never cause a retraction.
    """
    likely = [set(s.series.exam_ids) for s in found.series if s.series.status is Progression.LIKELY]
    groups = [_showing_likely_loss(rows, found), *([r for r in rows if r.id in s] for s in likely)]
    for alert in told:
        exam_ids = set(alert["exam_ids"])
        own = [row for row in rows if str(row.id) in exam_ids and not (row.excluded or row.noisy)]
        if showing := next((group for group in groups if _is_same_loss(alert, group)), None):
            yield _with_exams(alert, showing)
        elif len(own) == len(exam_ids) and alert["stamp"] == stamp(own):
            yield alert
        else:
            # Its exam may have been refiled under a patient who has since been erased.
            named = exams.get(session, UUID(alert["exam_id"])) or (rows[-1] if rows else None)
            kind = EventType.PROGRESSION_WITHDRAWN
            events.publish(session, kind, named.id if named else None, alert["device"])


def _showing_likely_loss(rows: Sequence[ExamRow], found: EyeAnalysis) -> list[ExamRow]:
    kinds = {each.kind for each in found.progression.findings if each.status is Progression.LIKELY}
    return [row for row in rows if row.kind in kinds and row.id in found.counted]


def _is_same_loss(alert: Alert, showing: Sequence[ExamRow]) -> bool:
    """True if a loss was already announced, judged by whether the alert used the same exams.

    Exams from two different days must be shared, because two separate losses can have one baseline.
    """
    exam_ids = set(alert["exam_ids"])
    return len({row.acquired_on for row in showing if str(row.id) in exam_ids}) >= 2


def _with_exams(alert: Alert, showing: Sequence[ExamRow]) -> Alert:
    exam_ids = [str(row.id) for row in showing]
    return alert | {"exam_ids": exam_ids, "stamp": stamp(showing)}
