"""The eyes to look at, the most urgent first. An entry is kept with the eye's history."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from uuid import UUID

from sqlalchemy import Select, select

from app.analysis.progression.history import EyeAnalysis
from app.domain import worklist
from app.domain.access import Caller
from app.domain.exam import Kind, Page, Status
from app.domain.eye import Eye
from app.domain.history import EyeStatus, NoiseFlags, Series
from app.domain.inputs.measurements import MD
from app.domain.job import Queue
from app.domain.results import Category
from app.domain.worklist import (
    OF_LOSS,
    Concern,
    EndedExam,
    Entry,
    Plan,
    Reason,
    WorklistFilter,
    WorklistQuery,
)
from app.services.access import audit
from app.services.history import held_losses
from app.services.runtime.context import Context
from app.storage import exams, patient_search, patients
from app.storage.database import Session
from app.storage.paging import Order, page
from app.storage.tables import ExamRow, Job, PatientEye, WorklistEntry
from app.storage.tables.history import WORST_FIRST
from app.storage.tables.patients import DUE_ON

_STEPS_OF_HARM = 10_000
_URGENT_FIRST = (
    WorklistEntry.is_open, WorklistEntry.urgency, WorklistEntry.last_visit, WorklistEntry.eye_id,
)  # fmt: skip
_RISING: dict[str, Order] = {
    **{name: (figure, WorklistEntry.eye_id) for name, figure in WORST_FIRST.items()},
    "due": (DUE_ON, PatientEye.id),
}
_FIGURES = "stage", "md_db", "md_db_per_year", "rnfl_um_per_year", "iop_mmhg"


def reasons_of(
    session: Session,
    rows: Sequence[ExamRow],
    noise_flags: Mapping[UUID, NoiseFlags],
    status: EyeStatus,
    series: Sequence[Series],
    entry: WorklistEntry | None,
) -> tuple[list[Reason], list[EndedExam]]:
    """The eye's current reasons, then the losses that `entry` holds for review; and its exams."""
    counted = [row for row in rows if Status(row.status).ended and not row.excluded]
    on_record_twice = bool(rows and patients.look_alikes(session, rows[0].eye.patient_id))
    seen = [
        EndedExam(
            row.id,
            Kind(row.kind),
            row.acquired_on,
            Category(row.result.category) if row.result else None,
            exams.quality_of(row),
            noise_flags.get(row.id, NoiseFlags()),
            may_be_misfiled=any(exams.filing_doubts(row))
            or (on_record_twice and row is counted[0]),
            parts=exams.parts_seen(row),
            iop_mmhg=exams.pressure_of(row),
        )
        for row in counted
    ]
    now = worklist.reasons(seen, status, series, rows[0].eye.target_iop_mmhg if rows else None)
    earlier = held_losses.no_longer_shown(entry, rows, seen, now) if entry else []
    return worklist.in_order([*now, *earlier]), seen


def update(
    session: Session,
    eye_id: UUID,
    rows: Sequence[ExamRow],
    found: EyeAnalysis,
    known_kinds: Collection[Kind],
) -> None:
    """Rewrites the eye's entry. A reviewed one reopens only for a reason new since its review.

    In `known_kinds`, the same exams showed a loss by another method, so a review has covered it.
    It has not covered a drop that still awaits its repeat.
    """
    entry = stored(session, eye_id)
    if not rows:
        if entry:
            session.delete(entry)
        return
    series = [each.series for each in found.series]
    now, seen = reasons_of(session, rows, found.noise_flags, found.progression, series, entry)
    entry = entry or WorklistEntry(eye_id=eye_id, settled=[], is_open=True)
    if known_kinds and not entry.is_open:
        waiting = {f.kind for f in found.progression.findings if f.awaits_a_repeat}
        known = (g for g in now if g.concern in OF_LOSS and g.exam.kind in known_kinds)
        covered = (
            g.key
            for g in known
            if g.concern is not Concern.LARGE_DROP or g.exam.kind not in waiting
        )
        entry.settled = sorted({*entry.settled, *covered})
    rank = max((reason.concern.rank for reason in now), default=0)
    entry.concerns = sum({reason.concern.bit for reason in now})
    entry.urgency = rank * _STEPS_OF_HARM + int(found.harm * _STEPS_OF_HARM)
    entry.last_visit, entry.evidence = (
        rows[-1].acquired_on,
        sorted(worklist.covered_by_review(seen, now)),
    )
    entry.is_open = not entry.reviewed_at or bool({g.key for g in now} - set(entry.settled))
    entry.held = held_losses.to_hold(entry, rows, now)
    _set_figures(entry, rows, found)
    session.add(entry)


def _set_figures(entry: WorklistEntry, rows: Sequence[ExamRow], found: EyeAnalysis) -> None:
    """The latest reliable field's stage and MD, the latest series' rates, and the last pressure."""
    flags = found.noise_flags
    sound = (r for r in rows if not (r.excluded or flags.get(r.id, NoiseFlags()).noisy))
    fields = ((row, row.result.details.get("visual_field") or {}) for row in sound if row.result)
    staged = [(row, field) for row, field in fields if field.get("stage")]
    staged = sorted(staged, key=lambda each: (each[0].acquired_on, -each[1]["md_db"]))[-1:]
    field = next((field for row, field in staged if not is_overtaken(row.id, rows)), {})
    entry.stage, entry.md_db = field.get("stage"), field.get("md_db")
    latest = {each.series.followed: each.series for each in found.series if each.series.exam_ids}

    def rate_of(name: str) -> float | None:
        if not (series := latest.get(name)) or name not in series.rates:
            return None
        stands = series.status.shows_loss or not is_overtaken(series.exam_ids[-1], rows)
        return series.rates[name].per_year if stands and series.has_telling_rates else None

    entry.md_db_per_year, entry.rnfl_um_per_year = rate_of(MD), rate_of("rnfl_g_um")
    measured = [(row.acquired_on, iop) for row in rows if (iop := exams.pressure_of(row))]
    entry.iop_mmhg = max(measured)[1] if measured else None


def is_overtaken(exam_id: UUID, rows: Sequence[ExamRow], after_days: int = 365) -> bool:
    """Whether the same part was tested again this much later, however that test turned out."""
    exam = next(row for row in rows if row.id == exam_id)
    later = (row for row in rows if (row.acquired_on - exam.acquired_on).days > after_days)
    alike = (row for row in later if row.kind == exam.kind and not (row.excluded or row.noisy))
    return any(exams.parts_seen(row) & exams.parts_seen(exam) for row in alike)


def search(context: Context, caller: Caller, wanted: WorklistQuery) -> Page[Entry]:
    with context.db.read(caller.clinic_id) as session:
        rising = wanted.sort in _RISING
        order = _RISING.get(wanted.sort, _URGENT_FIRST)
        rows, more = page(session, _matching(session, wanted), order, wanted, rising=rising)
    audit.note_read(context, caller, "worklist.read", (row.eye.patient_id for row in rows))
    return Page(items=[view(row) for row in rows], next=more)


def is_filling(context: Context, caller: Caller) -> bool:
    """Whether exams that are being imported or analysed may still change the worklist."""
    soon = Job.queue.in_([Queue.SCORING, Queue.HISTORY, Queue.BACKFILL, Queue.IMPORTS])
    with context.db.read(caller.clinic_id) as session:
        return session.scalar(select(Job.id).where(soon).limit(1)) is not None


def every(context: Context, caller: Caller, wanted: WorklistFilter) -> Iterator[list[Entry]]:
    query = WorklistQuery(**wanted.model_dump(), limit=200)
    yield (found := search(context, caller, query)).items
    while found.next:
        query.cursor = found.next
        yield (found := search(context, caller, query)).items


def stored(session: Session, eye_id: UUID) -> WorklistEntry | None:
    return session.first(WorklistEntry, eye_id=eye_id)


def view(row: WorklistEntry) -> Entry:
    return Entry(
        patient_id=row.eye.patient.external_id,
        eye=Eye(row.eye.side),
        concerns=[concern for concern in Concern if concern.bit & row.concerns],
        last_visit=row.last_visit,
        reviewed_at=None if row.is_open else row.reviewed_at,
        evidence=hashlib.sha256(" ".join(row.evidence).encode()).hexdigest()[:16],
        name=row.eye.patient.name,
        **{name: getattr(row, name) for name in _FIGURES},
        **{name: getattr(row.eye, name) for name in Plan.model_fields},
    )


def _matching(session: Session, wanted: WorklistFilter) -> Select[WorklistEntry]:
    query = select(WorklistEntry)
    if wanted.state != "all":
        query = query.filter_by(is_open=wanted.state == "open")
    if wanted.concern:
        query = query.where(WorklistEntry.concerns.bitwise_and(wanted.concern.bit) > 0)
    if wanted.search or wanted.due_before or wanted.sort == "due":
        query = query.join(PatientEye)
    if wanted.search:
        query = query.where(
            PatientEye.patient_id.in_(patient_search.matching(session, wanted.search))
        )
    if wanted.due_before:
        query = query.where(wanted.due_before > DUE_ON)
    return query
