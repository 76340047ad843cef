"""Listing, importing, exporting, activating and rolling back a clinic's models."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python
from sqlalchemy import delete, select, update
from sqlalchemy.orm import undefer

from app.analysis.bundle import AnyBundle, Provenance
from app.analysis.measurements.scoring import MeasurementModel
from app.analysis.predictors.scorer import HEADLINE
from app.analysis.topography.rim import RimModel
from app.analysis.topography.subtypes import Subtype, SubtypeModel
from app.analysis.trial import try_out
from app.domain.access import Caller
from app.domain.errors import Conflict
from app.domain.exam import Kind, Page, Status
from app.domain.job import Queue
from app.domain.models.performance import Estimate, TrainingRecord
from app.domain.models.recipe_names import Recipe
from app.domain.models.runs import Validation
from app.formats.bundles import BundleFiles, read_bundle
from app.reports.model_cards.card import model_card
from app.services.access import audit
from app.services.models import bundles, catalog
from app.services.runtime.context import Context
from app.storage import exams, jobs
from app.storage.base import now
from app.storage.database import Session
from app.storage.tables import ClinicModel, ExamRow, EyeHistory, Result, ValidationRow


@dataclass(frozen=True)
class ModelSummary:
    """A summary of a model, whose id is its `version`.

    `auroc` is from nested cross-validation on the training data. `metrics` is given only when a
    single model is read, and not in lists.
    """

    version: str
    name: str
    kind: str
    recipe: Recipe
    reads: tuple[Kind, ...]
    inputs: tuple[str, ...]
    instruments: tuple[str, ...]
    provenance: Provenance
    auroc: Estimate | None
    subtypes: tuple[Subtype, ...] | None
    shipped: bool = False
    active: bool = False
    created_at: datetime | None = None
    validations: list[Validation] = field(default_factory=list)
    metrics: TrainingRecord | None = None

    @classmethod
    def of(cls, bundle: AnyBundle) -> "ModelSummary":
        model, evaluation = bundle.model, bundle.metrics.evaluation
        measures = model if isinstance(model, MeasurementModel) else None
        reads = (bundle.options.reads(bundle.recipe),)
        return cls(
            bundle.version, bundle.name, model.kind, bundle.recipe,
            reads=(Kind.TOPOGRAPHY, Kind.HRT_PARAMETERS) if model.kind == "rim" else reads,
            inputs=model.inputs if isinstance(model, MeasurementModel | RimModel) else (),
            instruments=measures.instruments if measures else (),
            provenance=bundle.provenance,
            auroc=evaluation.scores[HEADLINE].auroc if evaluation else None,
            subtypes=model.subtypes if isinstance(model, SubtypeModel) else None,
        )  # fmt: skip


@dataclass(frozen=True)
class Rescoring:
    """The number of exams queued for rescoring. An exam keeps its old result until rescored."""

    exams: int


_SUMMARY, _VALIDATION = TypeAdapter(ModelSummary), TypeAdapter(Validation)


def list_all(context: Context, caller: Caller) -> Page[ModelSummary]:
    with context.db.read(caller.clinic_id) as session:
        return Page(items=_summaries(session))


def get(context: Context, caller: Caller, version: str) -> ModelSummary:
    with context.db.read(caller.clinic_id) as session:
        return replace(_summary(session, version), metrics=catalog.find(session, version).metrics)


def export(context: Context, caller: Caller, version: str) -> bytes:
    with context.write(caller.clinic_id) as session:
        bundle, row = catalog.find(session, version), session.first(ClinicModel, version=version)
        files = BundleFiles(row.manifest, row.arrays) if row else bundles.shipped_files(bundle.name)
        _audit(session, caller, "exported", version)
    return files.zipped(model_card(bundle))


def unpack(path: Path) -> tuple[ModelSummary, BundleFiles]:
    """Reads and test-runs a zipped model. The file is untrusted, so use a child process."""
    bundle = read_bundle(files := BundleFiles.unzipped(path.read_bytes()))
    try_out(bundle)
    return ModelSummary.of(bundle), files


def add(
    context: Context, caller: Caller, summary: ModelSummary, files: BundleFiles
) -> ModelSummary:
    with context.write(caller.clinic_id, alone=True) as session:
        if store(session, summary, files):
            _audit(session, caller, "added", summary.version)
        return _summary(session, summary.version)


def store(session: Session, summary: ModelSummary, files: BundleFiles) -> ClinicModel | None:
    """Stores a model, inactive, and returns its row. None if the clinic already has the model."""
    catalog.mark_changed(session)
    if any(each.version == summary.version for each in _summaries(session)):
        return None
    slot = " ".join([summary.kind, *summary.inputs, *summary.instruments])
    row = ClinicModel(
        version=summary.version, kind=summary.kind, slot=slot, summary=to_jsonable_python(summary),
        manifest=files.manifest, arrays=files.arrays,
    )  # fmt: skip
    session.add(row)
    session.flush()
    return row


def activate(context: Context, caller: Caller, version: str) -> ModelSummary:
    """Puts a model into use. Activating a built-in model deactivates the clinic's rival models."""
    with context.write(caller.clinic_id, alone=True) as session:
        catalog.mark_changed(session)
        wanted = _summary(session, version)
        rivals = [
            each.version
            for each in _summaries(session)
            if (each.kind, each.reads) == (wanted.kind, wanted.reads)
        ]
        before = _own_in_use(session)
        changed = ClinicModel.version.in_(rivals if wanted.shipped else [version])
        when = None if wanted.shipped else now()
        session.execute(update(ClinicModel).where(changed).values(activated_at=when))
        _audit(session, caller, "activated", version, before)
        refresh_outdated_histories(session)
        return _summary(session, version)


def roll_back(context: Context, caller: Caller, version: str) -> Rescoring:
    with context.write(caller.clinic_id, alone=True) as session:
        before, count = _own_in_use(session), withdraw(session, _own(session, version))
        _audit(session, caller, "rolled_back", version, before, exams_to_rescore=count)
        return Rescoring(count)


def withdraw(session: Session, row: ClinicModel) -> int:
    """Deactivates a model and queues the exams it scored for rescoring. Returns their number."""
    catalog.mark_changed(session)
    row.activated_at = None
    refresh_outdated_histories(session)
    scored_by_it = ExamRow.result.has(Result.model_versions.contains(row.version))
    return exams.ask_to_rescore(session, scored_by_it)


def rescore(context: Context, caller: Caller, version: str) -> Rescoring:
    """Queues for rescoring every exam of the kinds that a model reads."""
    with context.write(caller.clinic_id, alone=True) as session:
        summary = _summary(session, version)
        if not summary.active:
            raise Conflict("model_not_active", "Activate this model before rescoring with it.")
        done = ExamRow.kind.in_(summary.reads), ExamRow.status == Status.DONE
        count = exams.ask_to_rescore(session, *done)
        _audit(session, caller, "rescored", version, exams_to_rescore=count)
        return Rescoring(count)


def remove(context: Context, caller: Caller, version: str) -> None:
    with context.write(caller.clinic_id, alone=True) as session:
        retire(session, caller, _own(session, version))


def retire(session: Session, caller: Caller, row: ClinicModel) -> None:
    before, count = _own_in_use(session), withdraw(session, row)
    _audit(session, caller, "deleted", row.version, before, exams_to_rescore=count or None)
    session.execute(delete(ValidationRow).filter_by(version=row.version))
    session.delete(row)


def refresh_outdated_histories(session: Session) -> None:
    """Queues a new progression analysis for each eye that an older method or model analysed."""
    method = catalog.load(session).for_histories().method
    outdated = session.scalars(select(EyeHistory.eye_id).where(EyeHistory.method != method))
    jobs.queue_eyes(session, outdated, Queue.BACKFILL)


def _own_in_use(session: Session) -> dict[str, list[str]]:
    return {
        "own_models_in_use": [catalog.title(session, r.version) for r in catalog.in_use(session)]
    }


def _audit(
    session: Session,
    caller: Caller,
    done: str,
    version: str,
    before: audit.State = None,
    **facts: object,
) -> None:
    """Audits an action on a model. If the active models changed, logs the old and new sets too."""
    if before and (after := _own_in_use(session)) != before:
        facts |= after
    else:
        before = None
    subject = catalog.title(session, version)
    audit.record_for_clinic(session, caller, f"model.{done}", subject, before, facts)


def _own(session: Session, version: str) -> ClinicModel:
    if row := session.first(ClinicModel, version=catalog.find(session, version).version):
        return row
    raise Conflict("shipped_model", "Papilla's built-in models cannot be deleted or rolled back.")


def _summary(session: Session, version: str) -> ModelSummary:
    version = catalog.find(session, version).version
    return next(each for each in _summaries(session) if each.version == version)


def _summaries(session: Session) -> list[ModelSummary]:
    in_use = catalog.in_use(session)
    replaced = {row.kind for row in in_use} - {"diagnosis", "severity", "rim"}
    every = select(ClinicModel).options(undefer(ClinicModel.summary))
    own = [
        replace(_SUMMARY.validate_python(r.summary), active=r in in_use, created_at=r.created_at)
        for r in session.scalars(every.order_by(ClinicModel.created_at.desc()))
    ]
    shipped = [
        replace(ModelSummary.of(bundles.shipped(name)), shipped=True, active=kind not in replaced)
        for name, kind in bundles.SHIPPED.items()
    ]
    rows = session.scalars(select(ValidationRow).order_by(ValidationRow.device)).all()
    for each in own + shipped:
        figures = (row.figures for row in rows if row.version == each.version)
        each.validations.extend(map(_VALIDATION.validate_python, figures))
    return own + shipped
