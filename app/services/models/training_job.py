"""The background job that trains or validates a clinic's model. It imports scikit-learn."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

from sqlalchemy import delete, func, select, update

from app.analysis.bundle import AnyBundle, Provenance
from app.analysis.case import Case
from app.analysis.progression.series_model import SeriesModel
from app.domain.errors import InvalidInput, NotFound
from app.domain.job import Claim
from app.domain.models.recipe_names import Recipe
from app.domain.models.recipes import Options
from app.domain.models.runs import RunProgress, RunRequest, RunStatus, Validation
from app.services.models import catalog, clinic_cases, evaluation, management, runs, training
from app.services.runtime.context import Context
from app.storage import jobs
from app.storage.database import Session
from app.storage.tables import ExamRow, TrainingExam, TrainingRun, ValidationRow
from app.training.cohort import without_repeats
from app.training.recipes import any_recipe, series_recipe

_KINDS = {
    Recipe.ZERNIKE: "topography",
    Recipe.SUBTYPES: "subtypes",
    Recipe.RIM: "rim",
    Recipe.FIELDS: "field_norms",
    Recipe.SERIES: "series",
}


class _Cancelled(Exception):
    pass


def run(context: Context, claim: Claim) -> None:
    try:
        _progress(context, claim, "Reading exams", 0, 1)
        with context.db.read(claim.clinic_id) as session:
            row = session.scalars(select(TrainingRun).filter_by(id=claim.subject_id)).one()
        if row.request:
            _train(context, claim, RunRequest.model_validate(row.request))
        else:
            _validate(context, claim, row.version or "")
    except _Cancelled:
        pass
    except (InvalidInput, NotFound) as refusal:
        runs.give_up(context, claim, refusal.detail)


def _train(context: Context, claim: Claim, request: RunRequest) -> None:
    recipe, graded = request.recipe, request.recipe is Recipe.SEVERITY
    with context.db.snapshot(claim.clinic_id) as session:
        if recipe is Recipe.SERIES:
            cases = list(origins := clinic_cases.read_series(session, request.device))
        else:
            origins = clinic_cases.read(session, (request.reads(recipe),), request.device)
            cases = without_repeats(list(origins))
        kind = _KINDS.get(recipe, "severity" if graded else "diagnosis")
        active = _model_to_beat(catalog.serving(session).of_kind(kind), cases)
        seen = clinic_cases.trained_on(session, active) if active else set()
    scoreless = recipe in (Recipe.SUBTYPES, Recipe.FIELDS, Recipe.SERIES)
    held_out_ids = set() if scoreless else clinic_cases.held_out(cases, seen, graded)
    trained = [case for case in cases if case.patient_id not in held_out_ids]
    tested = [case for case in cases if case.patient_id in held_out_ids]
    options = Options(**request.model_dump(include=set(Options.model_fields)))
    bundle, files = training.train(
        request.name or f"local-{recipe}", recipe, options, trained, _provenance(trained),
        partial(_progress, context, claim),
    )  # fmt: skip
    comparison = clinic_cases.compare(bundle, active, tested, seen) if active else None
    validations = clinic_cases.validations(bundle, tested, origins)
    exam_ids = [origins[case].exam_id for case in trained]
    with context.write(claim.clinic_id, alone=True) as session:
        catalog.mark_changed(session)
        remaining = session.scalar(select(func.count(ExamRow.id)).where(ExamRow.id.in_(exam_ids)))
        if remaining != len(exam_ids):
            raise InvalidInput(
                "patient_erased",
                "A patient in the training data was erased during the run. Train again.",
            )
        if jobs.end(session, claim):
            if row := management.store(session, management.ModelSummary.of(bundle), files):
                session.add_all(TrainingExam(model_id=row.id, exam_id=each) for each in exam_ids)
            _finish(session, claim, bundle, validations)
            _set(session, claim, comparison=comparison and asdict(comparison))


def _validate(context: Context, claim: Claim, version: str) -> None:
    with context.db.snapshot(claim.clinic_id) as session:
        bundle = catalog.find(session, version)
        if isinstance(bundle.model, SeriesModel):
            origins = clinic_cases.read_series(session, None)
        else:
            origins = clinic_cases.read(session, management.ModelSummary.of(bundle).reads, None)
        cases = evaluation.unseen(bundle, list(origins), clinic_cases.trained_on(session, bundle))
    if not cases and not isinstance(bundle.model, SeriesModel):
        raise InvalidInput(
            "too_few_patients",
            "Validation needs labelled exams of patients that the model was not trained on, "
            "and there are none. Label more exams.",
        )
    _progress(context, claim, "Validating", 0, 1)
    if isinstance(bundle.model, SeriesModel):
        validations = [series_recipe.validation(bundle.model, cases)]
    else:
        validations = clinic_cases.validations(bundle, cases, origins)
    with context.write(claim.clinic_id, alone=True) as session:
        catalog.mark_changed(session)
        if jobs.end(session, claim):
            _finish(session, claim, bundle, validations)


def _model_to_beat(bundles: Sequence[AnyBundle], cases: Sequence[Case]) -> AnyBundle | None:
    """Picks the rival for a new model: an active model that can score most of the exams."""
    sample = cases[:: len(cases) // 40 + 1]
    scoring = (bundle for bundle in bundles if bundle.metrics.evaluation)
    able = (b for b in scoring if len(any_recipe.scorable(b.model, sample).cases) > len(sample) / 2)
    return next(able, None)


def _provenance(cases: Sequence[Case]) -> Provenance:
    patients = len({case.patient_id for case in cases})
    return Provenance(
        f"{len(cases)} exams of {patients} patients of one clinic.",
        "The clinic's own data.",
        "This model may contain measurements of individual eyes, so treat it as patient data.",
    )


def _finish(session: Session, claim: Claim, bundle: AnyBundle, found: list[Validation]) -> None:
    session.execute(delete(ValidationRow).filter_by(version=bundle.version))
    session.add_all(
        ValidationRow(
            version=bundle.version, device=v.device or "", passed=v.passed, figures=asdict(v)
        )
        for v in found
    )
    _set(session, claim, status=RunStatus.DONE, version=bundle.version, progress=None)


def _progress(context: Context, claim: Claim, stage: str, done: int, total: int) -> None:
    with context.write(claim.clinic_id) as session:
        if not jobs.renew(session, claim):
            raise _Cancelled
        progress = asdict(RunProgress(stage, done, total))
        _set(session, claim, status=RunStatus.RUNNING, progress=progress)


def _set(session: Session, claim: Claim, **values: object) -> None:
    session.execute(update(TrainingRun).filter_by(id=claim.subject_id).values(**values))
