"""The job that trains or validates a clinic's model. It loads the learning libraries."""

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
from app.domain.models.runs import RunRequest, RunStatus, Validation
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


def run(context: Context, held: Claim) -> None:
    try:
        _progress(context, held, "Reading exams", 0, 1)
        with context.db.read(held.clinic_id) as session:
            row = session.scalars(select(TrainingRun).filter_by(id=held.subject_id)).one()
        if row.request:
            _train(context, held, RunRequest.model_validate(row.request))
        else:
            _validate(context, held, row.version or "")
    except _Cancelled:
        pass
    except (InvalidInput, NotFound) as refusal:
        runs.give_up(context, held, refusal.detail)


def _train(context: Context, held: Claim, request: RunRequest) -> None:
    recipe, graded = request.recipe, request.recipe is Recipe.SEVERITY
    with context.db.snapshot(held.clinic_id) as session:
        if recipe is Recipe.SERIES:
            cases = list(origins := clinic_cases.read_series(session, request.device))
        else:
            origins = clinic_cases.read(session, (request.reads(recipe),), request.device)
            cases = without_repeats(list(origins))
        kind = _KINDS.get(recipe, "severity" if graded else "diagnosis")
        active = _active(catalog.serving(session).of_kind(kind), cases)
        seen = clinic_cases.trained_on(session, active) if active else set()
    scoreless = recipe in (Recipe.SUBTYPES, Recipe.FIELDS, Recipe.SERIES)
    kept_back = set() if scoreless else clinic_cases.held_out(cases, seen, graded)
    trained, tested = (
        [c for c in cases if (c.patient_id in kept_back) is k] for k in (False, True)
    )
    options = Options(**request.model_dump(include=set(Options.model_fields)))
    bundle, files = training.train(
        request.name or f"local-{recipe}", recipe, options, trained, _provenance(trained),
        partial(_progress, context, held),
    )  # fmt: skip
    comparison = clinic_cases.compare(bundle, active, tested, seen) if active else None
    validations = clinic_cases.validations(bundle, tested, origins)
    exam_ids = [origins[case].exam_id for case in trained]
    with context.write(held.clinic_id, alone=True) as session:
        catalog.mark_changed(session)
        remaining = session.scalar(select(func.count(ExamRow.id)).where(ExamRow.id.in_(exam_ids)))
        if remaining != len(exam_ids):
            raise InvalidInput("patient_erased", "A patient was erased meanwhile. Train again.")
        if jobs.end(session, held):
            if row := management.store(session, management.ModelSummary.of(bundle), files):
                session.add_all(TrainingExam(model_id=row.id, exam_id=each) for each in exam_ids)
            _finish(session, held, bundle, validations)
            _set(session, held, comparison=comparison and asdict(comparison))


def _validate(context: Context, held: Claim, version: str) -> None:
    with context.db.snapshot(held.clinic_id) as session:
        bundle = catalog.find(session, version)
        if isinstance(bundle.model, SeriesModel):
            origins = clinic_cases.read_series(session, None)
        else:
            origins = clinic_cases.read(session, management.ModelSummary.of(bundle).reads, None)
        cases = evaluation.unseen(bundle, list(origins), clinic_cases.trained_on(session, bundle))
    if not cases and not isinstance(bundle.model, SeriesModel):
        raise InvalidInput(
            "too_few_patients", "No labelled exam is of a patient who is new to the model."
        )
    _progress(context, held, "Validating", 0, 1)
    if isinstance(bundle.model, SeriesModel):
        validations = [series_recipe.validation(bundle.model, cases)]
    else:
        validations = clinic_cases.validations(bundle, cases, origins)
    with context.write(held.clinic_id, alone=True) as session:
        catalog.mark_changed(session)
        if jobs.end(session, held):
            _finish(session, held, bundle, validations)


def _active(bundles: Sequence[AnyBundle], cases: Sequence[Case]) -> AnyBundle | None:
    """The best of the bundles that can score most of a sample of these cases."""
    sample = cases[:: len(cases) // 40 + 1]
    scoring = (bundle for bundle in bundles if bundle.metrics.evaluation)
    able = (b for b in scoring if len(any_recipe.scorable(b.model, sample).cases) > len(sample) / 2)
    return next(able, None)


def _provenance(cases: Sequence[Case]) -> Provenance:
    patients = len({case.patient_id for case in cases})
    return Provenance(
        f"{len(cases)} exams of {patients} patients of one clinic.",
        "The clinic's own data.",
        "It can hold features of single eyes, so treat it as patient data.",
    )


def _finish(session: Session, held: Claim, bundle: AnyBundle, found: list[Validation]) -> None:
    session.execute(delete(ValidationRow).filter_by(version=bundle.version))
    session.add_all(
        ValidationRow(
            version=bundle.version, device=v.device or "", passed=v.passed, figures=asdict(v)
        )
        for v in found
    )
    _set(session, held, status=RunStatus.DONE, version=bundle.version, progress=None)


def _progress(context: Context, held: Claim, stage: str, done: int, total: int) -> None:
    with context.write(held.clinic_id) as session:
        if not jobs.renew(session, held):
            raise _Cancelled
        progress = {"stage": stage, "done": done, "total": total}
        _set(session, held, status=RunStatus.RUNNING, progress=progress)


def _set(session: Session, held: Claim, **values: object) -> None:
    session.execute(update(TrainingRun).filter_by(id=held.subject_id).values(**values))
