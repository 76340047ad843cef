"""Starting, following and cancelling the runs that train or validate a model."""

from uuid import UUID

from pydantic import TypeAdapter
from sqlalchemy import Select, delete, func, select

from app.domain.access import Caller
from app.domain.errors import Conflict, InvalidInput
from app.domain.exam import Kind, Page, Status
from app.domain.inputs.filing import device_key
from app.domain.job import Claim, JobKind, Queue
from app.domain.models.recipe_names import Recipe
from app.domain.models.runs import Run, RunRequest, RunStatus
from app.reports.wording import KINDS
from app.services.access import audit
from app.services.models import catalog
from app.services.runtime.context import Context
from app.storage import jobs
from app.storage.database import Session
from app.storage.tables import ExamRow, Job, PatientEye, TrainingRun

LEAST_PATIENTS = 30
"""The fewest patients in each class that training accepts. A quarter are kept for testing."""

UNFINISHED = (RunStatus.QUEUED, RunStatus.RUNNING)
_MAX_UNFINISHED = 10
_RUN = TypeAdapter(Run)


def labelled(session: Session, kinds: tuple[Kind, ...], device: str | None) -> Select[ExamRow]:
    return scored(session, kinds, device).where(ExamRow.label.is_not(None))


def scored(session: Session, kinds: tuple[Kind, ...], device: str | None) -> Select[ExamRow]:
    query = select(ExamRow).where(ExamRow.kind.in_(kinds))
    query = query.filter_by(status=Status.DONE, excluded=False).where(ExamRow.noisy.is_not(True))
    if device is None:
        return query
    names = session.scalars(query.with_only_columns(ExamRow.device).distinct())
    return query.where(
        ExamRow.device.in_([n for n in names if device_key(n) == device_key(device)])
    )


def start(context: Context, caller: Caller, request: RunRequest) -> Run:
    if request.features != "morphology":
        raise InvalidInput(
            "invalid_fields",
            "The features option must be 'morphology'. The service supports no other value.",
        )
    if request.recipe is Recipe.PROGRESSION:
        raise InvalidInput(
            "no_labels",
            "Stored exams are not labelled stable or progressing, so this model cannot be trained "
            "here. Train it with `papilla train progression`, and import the result.",
        )
    if request.recipe is Recipe.NOISE:
        raise InvalidInput(
            "invalid_fields",
            "The model of test-retest noise cannot be trained in the service. Train it with "
            "`papilla train noise`, and import the result.",
        )
    with context.write(caller.clinic_id) as session:
        if request.recipe is not Recipe.SERIES:
            _require_patients(session, request)
        asked = request.model_dump(exclude_defaults=True)
        audit.record_for_clinic(session, caller, "training.started", after=asked)
        return _add(session, TrainingRun(request=request.model_dump(mode="json")))


def start_validation(context: Context, caller: Caller, version: str) -> Run:
    with context.write(caller.clinic_id) as session:
        bundle = catalog.find(session, version)
        has_a_score = bundle.metrics.evaluation and bundle.recipe is not Recipe.PROGRESSION
        if not (has_a_score or bundle.recipe is Recipe.SERIES):
            raise InvalidInput(
                "wrong_model",
                "This model cannot be validated, since it gives no score to compare with the "
                "labels healthy and glaucoma.",
            )
        audit.record_for_clinic(
            session, caller, "validation.started", catalog.title(session, version)
        )
        return _add(session, TrainingRun(version=bundle.version))


def get(context: Context, caller: Caller, run_id: UUID) -> Run:
    with context.db.read(caller.clinic_id) as session:
        return _view(_find(session, run_id))


def latest(context: Context, caller: Caller) -> Page[Run]:
    with context.db.read(caller.clinic_id) as session:
        query = select(TrainingRun).order_by(TrainingRun.created_at.desc()).limit(200)
        return Page(items=[_view(row) for row in session.scalars(query)])


def cancel(context: Context, caller: Caller, run_id: UUID) -> Run:
    """Cancels a training or validation run by deleting its job; the worker then stops it."""
    with context.write(caller.clinic_id) as session:
        row = _find(session, run_id)
        if session.scalar(delete(Job).filter_by(subject_id=run_id).returning(Job.id)):
            row.status = RunStatus.CANCELLED
            action = "training.cancelled" if row.request else "validation.cancelled"
            audit.record_for_clinic(session, caller, action, row.version)
        elif row.status != RunStatus.CANCELLED:
            raise Conflict("run_ended", "This run has already ended, so it cannot be cancelled.")
        return _view(row)


def give_up(context: Context, claim: Claim, reason: str) -> None:
    with context.write(claim.clinic_id) as session:
        if jobs.end(session, claim):
            row = _find(session, claim.subject_id)
            row.status, row.failure = RunStatus.FAILED, reason


def _require_patients(session: Session, request: RunRequest) -> None:
    kind = request.reads(request.recipe)
    query = labelled(session, (kind,), request.device).join(PatientEye).group_by(ExamRow.label)
    counted = query.with_only_columns(ExamRow.label, func.count(PatientEye.patient_id.distinct()))
    counts = {label: count for label, count in session.execute(counted)}  # noqa: C416
    healthy, glaucoma = counts.get("healthy", 0), counts.get("glaucoma", 0)
    own_rules = {Recipe.SEVERITY: glaucoma // 2, Recipe.FIELDS: healthy}
    fewest = own_rules.get(request.recipe, min(healthy, glaucoma))
    if fewest < LEAST_PATIENTS:
        raise InvalidInput(
            "one_class" if not fewest and counts else "too_few_patients",
            f"Training needs scored, labelled exams ({KINDS[kind]}) of at least {LEAST_PATIENTS} "
            f"patients in each class. There are {healthy} healthy and {glaucoma} with glaucoma. "
            "Label more exams.",
        )


def _add(session: Session, row: TrainingRun) -> Run:
    waiting = select(func.count(TrainingRun.id)).where(TrainingRun.status.in_(UNFINISHED))
    if session.scalars(waiting).one() >= _MAX_UNFINISHED:
        raise Conflict(
            "too_many_runs",
            f"{_MAX_UNFINISHED} training runs are already queued. Cancel one, or wait.",
        )
    row.status = RunStatus.QUEUED
    session.add(row)
    session.flush()
    jobs.add(session, JobKind.TRAIN, Queue.TRAINING, row.id)
    return _view(row)


def _find(session: Session, run_id: UUID) -> TrainingRun:
    return session.require(TrainingRun, "run", id=run_id)


def _view(row: TrainingRun) -> Run:
    shown = ("id", "status", "created_at", "progress", "comparison", "failure")
    recipe = row.request and row.request["recipe"]
    return _RUN.validate_python(
        {name: getattr(row, name) for name in shown} | {"recipe": recipe, "model": row.version}
    )
