"""The job that scores a topography."""

from dataclasses import asdict

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.analysis.topography.frame import FRAME
from app.analysis.topography.scoring import Analysis, analyse
from app.domain.events import EventType
from app.domain.exam import Status
from app.domain.fields import ScanFields
from app.domain.job import Claim
from app.formats.height_maps import read_height_map
from app.formats.wide_fields import pack_field
from app.services import bundles, events, histories
from app.services.context import Context
from app.storage import exams, files, jobs
from app.storage.tables import ExamRow, Result


def run(context: Context, held: Claim) -> None:
    """No transaction is open while the analysis runs."""
    with context.write(held.clinic_id) as session:
        if (exam := _current(session, held)) is None:
            jobs.end(session, held)
            return
        exam.status = Status.RUNNING
        fields = ScanFields.model_validate({**exam.inputs, "eye": exam.eye.side})
    scan = read_height_map(_file(context, held), fields)
    bundle = bundles.topography()
    analysis = analyse(scan, bundle.model, bundle.info)
    with context.write(held.clinic_id) as session:
        exam = _current(session, held)
        if jobs.end(session, held) and exam is not None:
            _record(session, exam, analysis, scan.heights_um.shape)


def give_up(context: Context, held: Claim, reason: str) -> None:
    with context.write(held.clinic_id) as session:
        exam = _current(session, held)
        if jobs.end(session, held) and exam is not None:
            exam.status, exam.failure = Status.FAILED, reason
            histories.mark_changed(session, exam.eye, backfill=exam.backfill)
            events.about_exam(session, EventType.EXAM_FAILED, exam)


def _file(context: Context, held: Claim) -> bytes:
    with context.db.read(held.clinic_id) as session:
        return files.whole(session, held.subject_id)


def _current(session: Session, held: Claim) -> ExamRow | None:
    """The locked exam, unless it has since been revised, erased or finished."""
    exam = exams.lock(session, held.subject_id)
    waiting = exam and exam.revision == held.revision and not Status(exam.status).ended
    return exam if waiting else None


def _record(session: Session, exam: ExamRow, analysis: Analysis, shape: tuple[int, ...]) -> None:
    report = analysis.features.report() if analysis.features else None
    had_result = session.scalar(select(Result.id).filter_by(exam_id=exam.id).limit(1))
    result = Result(
        exam_id=exam.id,
        revision=exam.revision,
        model_version=analysis.assessment.model.version,
        category=analysis.assessment.category,
        quality=asdict(analysis.quality),
        assessment=asdict(analysis.assessment),
        rows=shape[0],
        columns=shape[1],
        wide_field=pack_field(analysis.field) if analysis.field else None,
        morphology=report and report["morphology"],
        features=report and {"frame": FRAME, **report},
    )
    session.add(result)
    session.flush()
    exam.status, exam.result_id = Status.DONE, result.id
    histories.mark_changed(session, exam.eye, backfill=exam.backfill)
    codes = [finding.code for finding in analysis.quality.findings]
    ended = EventType.EXAM_AMENDED if had_result else EventType.EXAM_COMPLETED
    events.about_exam(session, ended, exam, codes)
    if codes:
        events.about_exam(session, EventType.EXAM_QUALITY_FLAGGED, exam, codes)
