"""Runs a file import, inside the request or as a background job that can resume after a crash."""

import time
from collections import Counter
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from uuid import uuid4

from sqlalchemy import delete

from app.domain.access import ActorKind, Caller
from app.domain.errors import InvalidInput, NotAuthenticated, TooLarge, TooMany, Unavailable
from app.domain.exam import Status
from app.domain.inputs.imports import ImportedRow, ImportForm, ImportJob, ImportReport, Outcome
from app.domain.inputs.parsing import parse_inputs
from app.domain.job import Claim, JobKind, Queue
from app.domain.naming import Naming
from app.formats.contents import Family, family_of, head_of
from app.services.access import keys
from app.services.intake import import_reports, imports, refusals
from app.services.intake.imports import Import, Step
from app.services.runtime import spool
from app.services.runtime.context import Context
from app.storage import files, jobs
from app.storage.base import Json
from app.storage.database import Session
from app.storage.tables import Actor, FilePart, ImportOutcome, ImportRun, Submission

_TURN_S = 120
"""How many seconds an import runs before it pauses to let other imports run."""

_BACKLOG_PAUSE_S = 30
_UNFINISHED = "Only part of the file is imported. If the import has stopped, send the file again."


class _TakenOver(Exception):
    """Another worker has claimed this import job, so this worker must stop."""


class _PatientErased(Exception):
    """Restarts an import because a patient was erased. The restart skips that patient's rows."""


def run_now(
    context: Context, caller: Caller, sent: Mapping[str, object], path: Path
) -> ImportReport:
    """Imports a file during the HTTP request. After an interruption, the file can be resent."""
    is_dry, import_id = parse_inputs(ImportForm, sent).dry_run, uuid4()
    is_unattended = caller.kind is ActorKind.KEY and not is_dry

    def stored_run(session: Session) -> ImportRun:
        if (import_run := session.get(ImportRun, import_id)) is None:
            source = Submission(actor_id=caller.actor_id)
            session.add(
                import_run := ImportRun(id=import_id, submission=source, form={}, dry_run=False)
            )
            session.flush()
        return import_run

    def record(session: Session, step: Step) -> None:
        _save_step(session, import_run := stored_run(session), step)
        ended = (Status.DONE, None) if step.progress == 1 else (Status.FAILED, _UNFINISHED)
        import_run.status, import_run.failure = ended

    rows, ignored, encoding = list[ImportedRow](), dict[str, None](), None
    try:
        for step in Import(context, caller, sent, None if is_dry else record).steps(path):
            rows += step.rows
            ignored |= dict.fromkeys(step.ignored_columns)
            encoding = _with_encoding(encoding, step)
    except imports.REFUSALS as error:
        if is_unattended:
            with context.write(caller.clinic_id) as session:
                import_run = stored_run(session)
                import_run.status, import_run.failure = Status.FAILED, error.detail
            refusals.count_one(context.db, caller.clinic_id)
        raise
    counted = Counter(row.outcome for row in rows)
    if is_unattended and counted[Outcome.REFUSED]:
        refusals.count_one(context.db, caller.clinic_id)
    counts = {outcome: counted[outcome] for outcome in Outcome}
    kept_as = import_id if rows and not is_dry else None
    return ImportReport(is_dry, counts, list(ignored), encoding, rows, kept_as)


def start(context: Context, caller: Caller, sent: Mapping[str, object], path: Path) -> ImportJob:
    """Stores an uploaded file and queues its import. A small file is imported at once."""
    dry_run, is_small = parse_inputs(ImportForm, sent).dry_run, runs_at_once(path)
    imports.require_importable_size(path)
    with context.write(caller.clinic_id) as session:
        context.throttle.count_exams(session, Queue.SCORING if is_small else Queue.BACKFILL)
        source = Submission(actor_id=caller.actor_id, file_bytes=path.stat().st_size)
        session.add(import_run := ImportRun(submission=source, form=dict(sent), dry_run=dry_run))
        session.flush()
        files.store(session, source.id, path)
        job_id = jobs.add(session, JobKind.IMPORT, Queue.IMPORTS, import_run.id)
        held = jobs.claim(session, job_id) if is_small else None
    if held:
        # The file is stored, and a runner takes the job once its lease has run out.
        with suppress(Unavailable):
            run(context, held)
    return import_reports.job_of(import_run, [])


def runs_at_once(path: Path) -> bool:
    head = head_of(path)
    return family_of(head) is not Family.ZIP and not imports.is_large(head, path.stat().st_size)


def run(context: Context, held: Claim) -> None:
    with context.db.read(held.clinic_id) as session:
        import_run = session.get_one(ImportRun, held.subject_id)
        sender = session.get(Actor, import_run.submission.actor_id)
    erased = [Naming(**each) for each in import_run.erased or ()]
    try:
        work = Import(
            context,
            keys.caller_of(sender),
            import_run.form,
            partial(_record, held, import_run.erased),
            erased,
        )
        is_whole = _take_a_turn(context, work, import_run)
    except (InvalidInput, TooLarge, NotAuthenticated) as error:
        finish(context, held, error.detail)
    except TooMany:
        _queue_again(context, held, _BACKLOG_PAUSE_S)
    except _PatientErased:
        _queue_again(context, held, 0)
    except _TakenOver:
        pass
    else:
        if is_whole:
            finish(context, held, None)
        else:
            _queue_again(context, held, 0)


def _take_a_turn(context: Context, work: Import, import_run: ImportRun) -> bool:
    """Runs an import for about `_TURN_S` seconds. Returns True if the import is complete."""
    until = time.monotonic() + _TURN_S
    with (
        spool.on_disk(files.parts(context.db, import_run.submission)) as path,
        closing(work.steps(path, (import_run.next_file, import_run.next_exam))) as steps,
    ):
        return all(time.monotonic() < until or step.progress == 1 for step in steps)


def _record(held: Claim, erased: list[Json] | None, session: Session, step: Step) -> None:
    if not jobs.note_progress(session, held):
        raise _TakenOver
    import_run = session.get_one(ImportRun, held.subject_id)
    if import_run.erased != erased:
        raise _PatientErased
    _save_step(session, import_run, step)


def _save_step(session: Session, import_run: ImportRun, step: Step) -> None:
    shared, first = {"import_id": import_run.id}, sum(import_run.counts.values())
    rows = [
        shared | vars(row) | {"position": first + i, "faults": list(map(vars, row.faults))}
        for i, row in enumerate(step.rows)
    ]
    session.insert_all(ImportOutcome, rows)
    import_run.counts = dict(
        Counter(import_run.counts) + Counter(row.outcome.value for row in step.rows)
    )
    import_run.ignored_columns = list(
        dict.fromkeys([*import_run.ignored_columns, *step.ignored_columns])
    )[:2000]
    import_run.encoding = _with_encoding(import_run.encoding, step)
    import_run.next_file, import_run.next_exam = step.member, step.exams
    import_run.status, import_run.progress = Status.RUNNING, step.progress


def _with_encoding(so_far: str | None, step: Step) -> str | None:
    """Adds a file's text encoding to an import's comma-separated list of encodings."""
    each = dict.fromkeys([*(so_far or "").split(", "), step.encoding])
    return ", ".join(filter(None, each)) or None


def _queue_again(context: Context, held: Claim, delay_s: float) -> None:
    with context.write(held.clinic_id) as session:
        if jobs.note_progress(session, held):
            jobs.postpone(session, held, delay_s)


def finish(context: Context, held: Claim, failure: str | None) -> None:
    """Marks an import as done or failed. Deletes the uploaded file and options, for privacy."""
    with context.write(held.clinic_id) as session:
        if not jobs.end(session, held):
            return
        import_run = session.get_one(ImportRun, held.subject_id)
        import_run.status, import_run.failure = Status.FAILED if failure else Status.DONE, failure
        import_run.form, import_run.erased, import_run.submission.file_bytes = {}, None, None
        import_run.progress = import_run.progress if failure else 1
        session.execute(delete(FilePart).filter_by(submission_id=import_run.submission_id))
        sender = session.get(Actor, import_run.submission.actor_id)
        is_unattended = sender and sender.kind == ActorKind.KEY and not import_run.dry_run
        is_refused = failure or import_run.counts.get(Outcome.REFUSED)
    if is_unattended and is_refused:
        refusals.count_one(context.db, held.clinic_id)
