"""The worklist: the eyes that need a clinician's attention, the most urgent first."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from sqlalchemy import ColumnElement, Select, select

from app.analysis.fields.norms import FieldNorms
from app.domain.access import Caller
from app.domain.errors import Unavailable
from app.domain.exam import Kind, Page
from app.domain.eye import Eye
from app.domain.history import Series
from app.domain.job import Queue
from app.domain.triage import PRIORITIES, Concern, Priority, rank_of
from app.domain.worklist import Entry, WorklistFilter, WorklistQuery
from app.services.access import audit
from app.services.history import held_losses, key_figures, triaging
from app.services.history.eye_records import RECORD
from app.services.runtime.context import Context
from app.storage import patient_search
from app.storage.database import Session
from app.storage.paging import Order, page
from app.storage.tables import ExamRow, Job, PatientEye, WorklistEntry
from app.storage.tables.history import WORST_FIRST
from app.triage.record import EyeRecord
from app.triage.verdict import PRIORITY_STEP
from app.triage.worsening import losses_of

_URGENT_FIRST = (
    WorklistEntry.is_open, WorklistEntry.urgency, WorklistEntry.last_visit, WorklistEntry.eye_id,
)  # fmt: skip
_RISING: dict[str, Order] = {k: (figure, WorklistEntry.eye_id) for k, figure in WORST_FIRST.items()}
_FIGURES = "stage", "grid", "md_db", "md_db_per_year", "rnfl_um_per_year", "iop_mmhg"
_TRIAGED_BEFORE_A_READ = 50


def update(
    session: Session,
    triage: triaging.PatientTriage,
    eye: PatientEye,
    rows: Sequence[ExamRow],
    record: EyeRecord,
    series: Sequence[Series],
    norms: FieldNorms,
    known_kinds: Collection[Kind] = (),
) -> None:
    """Rewrites an eye's worklist entry from its new history, and triages the patient's two eyes.

    A new version of Papilla reanalyses every eye, and must not put reviewed progression back on the
    worklist. `known_kinds` therefore lists the kinds of exam that showed progression before that
    reanalysis.
    """
    entry = triage.entries.get(eye.id)
    if not rows:
        if entry:
            session.delete(triage.entries.pop(eye.id))
        triage.records.pop(eye.id, None)
        triage.store()
        return
    if entry is None:
        entry = WorklistEntry(eye=eye, urgency=0, concerns=0, last_visit=rows[-1].acquired_on)
        entry.evidence, entry.settled, entry.held = [], [], []
        entry.reasons, entry.told_urgent = [], []
    if entry.reviewed_at and not entry.is_open:
        covered = (
            loss.exam.key(loss.concern)
            for loss in losses_of(record)
            if loss.exam.kind in known_kinds
            if loss.concern is not Concern.LARGE_DROP or not loss.findings[0].awaits_a_repeat
        )
        entry.settled = sorted({*entry.settled, *covered})
    record = held_losses.with_held(entry, rows, record)
    entry.held, entry.last_visit = held_losses.to_hold(entry, rows, record), rows[-1].acquired_on
    entry.record = RECORD.dump_python(record, mode="json", exclude_defaults=True)
    key_figures.set_figures(entry, rows, record, series, norms)
    triage.entries[eye.id], triage.records[eye.id] = entry, record
    with session.no_autoflush:
        session.add(entry)
        triage.store()


def bring_up_to_today(context: Context, caller: Caller) -> None:
    """Puts eyes that have just become overdue on the worklist.

    If the database cannot be written, as on a full disk, this does nothing, so that the worklist
    can still be read.
    """
    with suppress(Unavailable):
        triaging.catch_up(context, caller.clinic_id, caller.today, _TRIAGED_BEFORE_A_READ)


def search(context: Context, caller: Caller, wanted: WorklistQuery) -> Page[Entry]:
    bring_up_to_today(context, caller)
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


def view(row: WorklistEntry) -> Entry:
    in_order = [concern for reason in row.reasons for concern in reason.concerns]
    # An entry from before an upgrade has no reasons until its eye's job has run.
    in_order += [concern for concern in reversed(Concern) if concern.bit & row.concerns]
    return Entry(
        patient_id=row.eye.patient.external_id,
        eye=Eye(row.eye.side),
        concerns=list(dict.fromkeys(in_order)),
        last_visit=row.last_visit,
        reviewed_at=None if row.is_open else row.reviewed_at,
        evidence=hashlib.sha256(" ".join(row.evidence).encode()).hexdigest()[:16],
        name=row.eye.patient.name,
        **{name: getattr(row, name) for name in _FIGURES},
        target_iop_mmhg=row.eye.target_iop_mmhg,
        next_due=row.due_on,
        note=row.eye.note,
        priority=PRIORITIES[row.urgency // PRIORITY_STEP],
        reasons=row.reasons,
        next_due_suggested=row.due_is_suggested,
        diagnosis=row.eye.diagnosis,
        only_eye=row.is_only_eye,
        discharged=row.eye.patient.discharged_at is not None,
    )


def has_priority(priority: Priority) -> ColumnElement[bool]:
    least = rank_of(priority) * PRIORITY_STEP
    return WorklistEntry.urgency.between(least, least + PRIORITY_STEP - 1)


def _matching(session: Session, wanted: WorklistFilter) -> Select[WorklistEntry]:
    query = select(WorklistEntry)
    if wanted.state != "all":
        query = query.filter_by(is_open=wanted.state == "open")
    if wanted.state == "reviewed":
        query = query.where(WorklistEntry.reviewed_at.is_not(None))
    if wanted.priority:
        query = query.where(has_priority(wanted.priority))
    if wanted.concern:
        query = query.where(WorklistEntry.concerns.bitwise_and(wanted.concern.bit) > 0)
    if wanted.search:
        query = query.join(PatientEye).where(
            PatientEye.patient_id.in_(patient_search.matching(session, wanted.search))
        )
    if wanted.due_before:
        query = query.where(WORST_FIRST["due"] < wanted.due_before)
    return query
