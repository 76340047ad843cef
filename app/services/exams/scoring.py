"""The jobs that score an exam, and that score it again with other models, contour or witnesses."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic_core import to_jsonable_python
from sqlalchemy import bindparam, select

from app.analysis import kinds
from app.analysis.assessing import Assessed, Models
from app.analysis.kinds.topography import assess_scan
from app.analysis.measurements.measurement import Measurement
from app.analysis.topography.outlines import Outlined
from app.analysis.topography.witnesses import Witness
from app.domain.errors import NotFound
from app.domain.events import EventType
from app.domain.exam import Status
from app.domain.inputs.filing import device_key
from app.domain.job import Claim, JobKind, Queue
from app.formats.grids.height_maps import read_height_map
from app.formats.grids.stored_grids import pack_disc, pack_field, unpack_field
from app.services.exams import identity, layers, twins, vouching
from app.services.models import catalog
from app.services.notify import events
from app.services.runtime.context import Context
from app.storage import exams, files, jobs
from app.storage.base import Json
from app.storage.database import Session
from app.storage.tables import ExamRow, Result

log = logging.getLogger(__name__)

_LAST = (
    select(Result).filter_by(exam_id=bindparam("exam")).order_by(Result.created_at.desc()).limit(1)
)


@dataclass(frozen=True, eq=False)
class _Task:
    """An exam's inputs, with the models, and any borrowed contour and witnesses, to score it by."""

    inputs: kinds.Inputs
    models: Models
    contour_source: str = ""
    borrowed: Outlined | None = None
    witnesses_key: str = ""
    witnesses: Sequence[Witness] = ()

    @classmethod
    def of(cls, session: Session, exam: ExamRow) -> "_Task":
        inputs, models = exams.inputs_of(exam), catalog.serving(session)
        drawn = [] if isinstance(inputs, Measurement) else exams.outlined(session, exam.eye_id)
        source = _contour_source(drawn, exam)
        if not (source and source.result and source.result.wide_field):
            return cls(inputs, models)
        outline = np.array(source.result.details["stereometry"]["outline_mm"])
        borrowed = Outlined(source.id, outline, unpack_field(source.result.wide_field))
        return cls(inputs, models, _key_of(source), borrowed)

    def with_witnesses(self, session: Session, exam: ExamRow) -> "_Task":
        chosen = vouching.witnesses_of(exam, exams.of_eye(session, exam.eye_id))
        return replace(self, witnesses_key=vouching.key_of(chosen), witnesses=vouching.load(chosen))

    @property
    def model_versions(self) -> str:
        if isinstance(self.inputs, Measurement):
            return " ".join(self.inputs.model_versions(self.models))
        versions = self.inputs.model_versions(self.models, self.borrowed is not None)
        return " ".join([*versions, self.contour_source]) + self.witnesses_key

    def run(self, read_file: Callable[[], bytes]) -> Json:
        """Scores the exam, and returns the columns of its result row."""
        if isinstance(inputs := self.inputs, Measurement):
            fingerprint = inputs.content_sha256[:12] if inputs.is_distinctive else None
            return _columns(inputs.assess(self.models)) | {"fingerprint": fingerprint}
        scan = read_height_map(read_file(), inputs)
        found = assess_scan(scan, inputs, self.models, self.borrowed, self.witnesses)
        measured = found.details.get("stereometry")
        return _columns(found) | {
            "rows": scan.heights_um.shape[0],
            "columns": scan.heights_um.shape[1],
            "fingerprint": scan.fingerprint(),
            "outlined": bool(inputs.contour and measured and measured.values),
            "contour_source": self.contour_source,
        }


def run(context: Context, held: Claim) -> None:
    """Scores an exam and stores the result. No transaction is open while the analysis runs."""
    with context.db.snapshot(held.clinic_id) as session:
        exam, task = _if_wanted(exams.get(session, held.subject_id), held), None
        if exam and not (exam.result and _is_current(session, exam, exam.result)):
            task, source = _Task.of(session, exam), files.source_of(session, exam.id)
    try:
        columns = task.run(lambda: files.whole(context.db, source)) if task else None
        if exam and task and columns and vouching.is_needed(exam, columns["quality"]):
            with context.db.snapshot(held.clinic_id) as session:
                task = task.with_witnesses(session, exam)
            if task.witnesses:
                columns = task.run(lambda: files.whole(context.db, source))
    except NotFound:
        # An erasure has taken the file, or saved it anew. The next attempt sees which.
        with context.write(held.clinic_id) as session:
            jobs.postpone(session, held, 0)
        return
    with context.write(held.clinic_id) as session:
        exam = _if_wanted(exams.lock(session, held.subject_id), held)
        if not (jobs.end(session, held) and exam):
            return
        result = exam.result
        if task and columns:
            result = _record(session, exam, task.model_versions, columns)
        # A model or a witness that was withdrawn meanwhile must not have the last word.
        if result and not _is_current(session, exam, result):
            jobs.add(session, JobKind.RESCORE, Queue.SCORING, exam.id, exam.revision)


def give_up(context: Context, held: Claim, reason: str) -> None:
    """Ends the job and marks the exam as failed. After a failed rescore, its result stays."""
    log.error("Exam %s was not scored. %s", held.subject_id, reason)
    with context.write(held.clinic_id) as session:
        exam = _if_wanted(exams.lock(session, held.subject_id), held)
        if jobs.end(session, held) and exam is not None and held.kind is JobKind.SCORE:
            exam.status, exam.failure = Status.FAILED, reason
            queue = Queue.BACKFILL if exam.backfill else Queue.HISTORY
            jobs.mark_changed(session, [exam.eye], queue)
            events.about_exam(session, EventType.EXAM_FAILED, exam)


def requeue_dependent_scans(session: Session, rows: Sequence[ExamRow]) -> None:
    """Queues a rescore of each scan whose borrowed contour or witnesses have changed."""
    outlined = [row for row in rows if row.result and row.result.outlined]
    for row in rows:
        if row.result and row.result.rows:
            wanted = _key_of(_contour_source(outlined, row))
            is_open = vouching.is_outdated(row, row.result, rows)
            if (is_open or wanted != row.result.contour_source) and not jobs.exists(
                session, row.id
            ):
                queue = Queue.SCORING if is_open and not row.backfill else Queue.BACKFILL
                jobs.add(session, JobKind.RESCORE, queue, row.id, row.revision)


def _is_current(session: Session, exam: ExamRow, result: Result) -> bool:
    """Whether the result's models, contour and witnesses are still those to use."""
    task = _Task.of(session, exam)
    if vouching.is_doubted(exam, result):
        task = task.with_witnesses(session, exam)
    return result.model_versions == task.model_versions


def _contour_source(outlined: Sequence[ExamRow], exam: ExamRow) -> ExamRow | None:
    """The exam to borrow a contour from: the device's last earlier one, or else its first."""
    drawn = [
        row
        for row in outlined
        if not (row.excluded or row.noisy) and "contour" not in exam.inputs
        if device_key(row.device) == device_key(exam.device)
    ]
    earlier = [row for row in drawn if row.acquired_at <= exam.acquired_at]
    return earlier[-1] if earlier else next(iter(drawn), None)


def _key_of(source: ExamRow | None) -> str:
    return f"{source.id}/{source.revision}" if source else ""


def _columns(found: Assessed) -> Json:
    parts = {"quality": found.quality, "assessment": found.assessment, "details": found.details}
    return {
        "category": found.assessment.category,
        "verdict": found.quality.verdict,
        "probability": found.assessment.probability,
        "features": found.features,
        "morphology": found.features and found.features.get("morphology"),
        "disc": found.disc and pack_disc(found.disc),
        "wide_field": found.wide_field and pack_field(found.wide_field),
        **to_jsonable_python(parts),
    }


def _if_wanted(exam: ExamRow | None, held: Claim) -> ExamRow | None:
    """The exam, or None if it has since been revised or erased, or no longer needs the job."""
    if exam is None or exam.revision != held.revision:
        return None
    again = held.kind is JobKind.RESCORE
    return (
        exam if (exam.status == Status.DONE if again else not Status(exam.status).ended) else None
    )


def _record(session: Session, exam: ExamRow, versions: str, columns: Json) -> Result:
    replaced, own = exam.result, {"revision": exam.revision, "model_versions": versions}
    previous = replaced or (session.scalar(_LAST, {"exam": exam.id}) if exam.revision > 1 else None)
    # Going back to an earlier model goes back to its result.
    result = session.first(Result, exam_id=exam.id, **own) if replaced else None
    session.add(result := result or Result(exam_id=exam.id, **own, **columns))
    session.flush()
    exam.result_id, exam.status = result.id, Status.DONE
    if not (exam.issued_at and previous and _reported(previous) == _reported(result)):
        layers.issue(exam)
    _tell_histories(session, exam, result, is_urgent=not (exam.backfill or replaced))
    codes = [finding["code"] for finding in result.quality["findings"]]
    codes += [finding.code for finding in exams.filing_doubts(exam)]
    if replaced is None:
        ended = EventType.EXAM_AMENDED if previous else EventType.EXAM_COMPLETED
        events.about_exam(session, ended, exam, codes)
        if codes:
            events.about_exam(session, EventType.EXAM_QUALITY_FLAGGED, exam, codes)
    elif replaced.category != result.category:
        events.about_exam(session, EventType.EXAM_AMENDED, exam, codes)
    return result


def _reported(result: Result) -> object:
    field = {k: v for k, v in (result.details.get("visual_field") or {}).items() if k != "model"}
    return result.category, result.probability, result.quality, result.morphology, field


def _tell_histories(session: Session, exam: ExamRow, result: Result, is_urgent: bool) -> None:
    """Queues the history of the exam's eye, and of eyes that gain or lose a duplicate of it."""
    others = twins.eyes_to_mark(session, [exam]) if exam.twin_id else []
    # Unusable maps, such as blank ones, are often alike. One of the wrong eye is not blank.
    faults = vouching.refusals(result.quality)
    exam.fingerprint = result.fingerprint if faults <= {"other_eye"} else None
    twins.mark(session, [exam])
    others += twins.eyes_to_mark(session, [exam]) if exam.twin_id else []
    others += identity.refresh(session, exam.eye.patient) if identity.may_change(exam) else []
    queue = Queue.HISTORY if is_urgent else Queue.BACKFILL
    jobs.mark_changed(session, [exam.eye], queue, others)
