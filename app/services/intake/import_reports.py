"""Reports on past imports. Each exam is shown with its current patient, eye and date."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, Select, func, select

from app.domain.access import Caller, Scope
from app.domain.errors import no_such
from app.domain.exam import Exam, Page, Paging, Status
from app.domain.eye import Eye
from app.domain.inputs.imports import CellFault, ImportedRow, ImportJob, Outcome
from app.domain.results import Verdict
from app.domain.triage import HAZARDS, Concern, Priority, Reason, rank_of
from app.services.access import audit
from app.services.runtime.context import Context
from app.storage import exams
from app.storage.database import Session
from app.storage.paging import page
from app.storage.tables import (
    Actor,
    ExamRow,
    ImportOutcome,
    ImportRun,
    Patient,
    PatientEye,
    Result,
    Submission,
    WorklistEntry,
)
from app.triage.verdict import PRIORITY_STEP

ROWS_SHOWN = 200
_CONCERNS_TO_TELL = *HAZARDS, Concern.CLINICIAN_REVIEW, Concern.CHECK_FILING


class Listing(StrEnum):
    REFUSED = "refused"
    FAULTY = "faulty"
    STORED = "stored"


@dataclass(frozen=True)
class PastImport:
    """A summary of one import. If the import was undone, `withdrawn` counts the exams excluded."""

    id: UUID
    status: Status
    received_at: datetime
    sent_by: str
    dry_run: bool
    counts: dict[Outcome, int]
    withdrawn: int
    failure: str | None


@dataclass(frozen=True)
class ImportView:
    """What an import's web page shows: its progress, its rows, and urgent findings in its exams."""

    job: ImportJob
    past: PastImport
    may_withdraw: bool
    unscored: int
    to_tell: list[tuple[Exam, Reason]]
    listings: dict[Listing, Page[ImportedRow]]
    faulty: dict[UUID, Exam]


def list_all(
    context: Context, caller: Caller, wanted: Paging, only_refused: bool = False
) -> Page[PastImport]:
    """Lists a clinic's imports, newest first. A key without the read scope sees only its own."""
    query = select(ImportRun).join(ImportRun.submission)
    if only_refused:
        refused_rows = ImportRun.counts[Outcome.REFUSED.value].as_integer()
        query = query.where(ImportRun.failure.is_not(None) | (refused_rows > 0))
    if not caller.may(Scope.READ):
        query = query.where(Submission.actor_id == caller.actor_id)
    with context.db.snapshot(caller.clinic_id) as session:
        runs, more = page(session, query, (Submission.received_at, ImportRun.id), wanted)
        return Page(items=summaries(session, runs), next=more)


def get(context: Context, caller: Caller, import_id: UUID, only: Outcome | None) -> ImportJob:
    with context.db.snapshot(caller.clinic_id) as session:
        run = require(session, caller, import_id)
        query = _rows_of(run).where(ImportOutcome.outcome == only) if only else _rows_of(run)
        found = session.execute(query).all() if Status(run.status).ended else []
    _audit(context, caller, run, (row.patient for row in found))
    return job_of(run, list(map(_row, found)))


def for_its_page(
    context: Context, caller: Caller, import_id: UUID, starts: Mapping[Listing, int]
) -> ImportView:
    """Loads the data for an import's web page. `starts` gives the first row of each list shown."""
    with context.db.snapshot(caller.clinic_id) as session:
        run = require(session, caller, import_id)
        own = select(ImportOutcome.exam_id).filter_by(import_id=run.id)
        in_use = ExamRow.id.in_(own) & ~ExamRow.excluded
        waiting = ExamRow.status.in_([each for each in Status if not each.ended])
        unscored = session.scalar(select(func.count(ExamRow.id)).where(in_use, waiting)) or 0
        reasons = _findings_to_tell(session, in_use) if caller.may(Scope.READ) else []
        rows = {
            name: session.execute(
                _rows_of(run)
                .where(condition, ImportOutcome.position >= starts.get(name, 0))
                .limit(ROWS_SHOWN + 1)
            ).all()
            for name, condition in _conditions().items()
        }
        shown = {r.exam_id for r in reasons} | {r.exam_id for r in rows[Listing.FAULTY]}
        found = session.by_ids(ExamRow, list(shown))
        views = {row.id: exams.view(row) for row in found}
        (past,) = summaries(session, [run])
    who = [row.patient for each in rows.values() for row in each]
    _audit(context, caller, run, [*who, *(row.eye.patient_id for row in found)])
    listings = {
        name: Page[ImportedRow](
            items=list(map(_row, each[:ROWS_SHOWN])),
            next=str(each[-1].position) if each[ROWS_SHOWN:] else None,
        )
        for name, each in rows.items()
    }
    to_tell = [(views[each.exam_id], each) for each in reasons]
    may_withdraw = caller.may(Scope.REVIEW) or run.submission.actor_id == caller.actor_id
    return ImportView(job_of(run, []), past, may_withdraw, unscored, to_tell, listings, views)


def require(session: Session, caller: Caller, import_id: UUID) -> ImportRun:
    """Finds an import or raises NotFound. An upload-only key can find only its own imports."""
    run = session.require(ImportRun, "import", id=import_id)
    is_own = run.submission.actor_id == caller.actor_id
    if not (is_own or caller.may(Scope.READ) or caller.may(Scope.REVIEW)):
        raise no_such("import")
    return run


def job_of(run: ImportRun, rows: list[ImportedRow]) -> ImportJob:
    return ImportJob(
        run.dry_run, _counts(run), run.ignored_columns, run.encoding, rows, run.id,
        Status(run.status), round(run.progress, 3), run.submission.received_at, run.failure,
    )  # fmt: skip


def summaries(session: Session, runs: Sequence[ImportRun]) -> list[PastImport]:
    senders = select(Actor).where(Actor.id.in_({run.submission.actor_id for run in runs}))
    names: dict[UUID | None, str] = {each.id: each.label for each in session.scalars(senders)}
    # Asked by way of the excluded exams, which are few.
    gone = select(ExamRow.id).where(ExamRow.excluded, ExamRow.withdrawn.is_(True))
    counted = select(ImportOutcome.import_id, func.count()).group_by(ImportOutcome.import_id)
    counted = counted.where(ImportOutcome.exam_id.in_(gone)).filter_by(outcome=Outcome.CREATED)
    withdrawn = dict(session.execute(counted).all())
    return [
        PastImport(
            run.id, Status(run.status), run.submission.received_at,
            names.get(run.submission.actor_id, ""), run.dry_run, _counts(run),
            withdrawn.get(run.id, 0), run.failure,
        )
        for run in runs
    ]  # fmt: skip


def _counts(run: ImportRun) -> dict[Outcome, int]:
    return {outcome: run.counts.get(outcome, 0) for outcome in Outcome}


def _conditions() -> dict[Listing, ColumnElement[bool]]:
    is_refused = ImportOutcome.outcome == Outcome.REFUSED
    is_poor = ExamRow.result.has(Result.verdict != Verdict.GOOD) | (ExamRow.status == Status.FAILED)
    faulty = is_poor & ~ExamRow.excluded
    return {Listing.REFUSED: is_refused, Listing.FAULTY: faulty, Listing.STORED: ~is_refused}


def _findings_to_tell(session: Session, in_use: ColumnElement[bool]) -> list[Reason]:
    """Lists the findings to point out after an import: urgent ones, and likely mix-ups."""
    eyes = select(ExamRow.eye_id).where(in_use)
    concerns = WorklistEntry.concerns.bitwise_and(sum(each.bit for each in _CONCERNS_TO_TELL))
    listed = select(WorklistEntry.reasons).where(
        WorklistEntry.eye_id.in_(eyes),
        (concerns != 0) | (WorklistEntry.urgency >= rank_of(Priority.URGENT) * PRIORITY_STEP),
    )
    found = [
        reason
        for stored in session.scalars(listed)
        for reason in stored
        if reason.is_open
        and (reason.priority is Priority.URGENT or reason.concern in _CONCERNS_TO_TELL)
    ]
    own = set(session.scalars(select(ExamRow.id).where(in_use))) if found else set()
    return sorted((r for r in found if r.exam_id in own), key=lambda r: -rank_of(r.priority))


def _rows_of(run: ImportRun) -> Select[Any]:
    filed = Patient.external_id.label("number"), PatientEye.side, ExamRow.acquired_at.label("at")
    query = select(ImportOutcome.__table__, Patient.id.label("patient"), *filed)
    query = query.outerjoin(ExamRow, ExamRow.id == ImportOutcome.exam_id).outerjoin(ExamRow.eye)
    query = query.outerjoin(PatientEye.patient).where(ImportOutcome.import_id == run.id)
    return query.order_by(ImportOutcome.position)


def _row(found: Any) -> ImportedRow:
    side = found.side or found.eye
    return ImportedRow(
        found.row, Outcome(found.outcome), found.exam_id, found.number or found.patient_id,
        side and Eye(side), found.at or found.acquired_at,
        tuple(CellFault(**fault) for fault in found.faults), found.file,
    )  # fmt: skip


def _audit(context: Context, caller: Caller, run: ImportRun, who: Iterable[UUID | None]) -> None:
    if run.submission.actor_id != caller.actor_id:
        audit.note_read(context, caller, "import.read", filter(None, who))
