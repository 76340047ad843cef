"""Reading a clinic's stored exams as training data, and evaluating models on those exams."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast
from uuid import UUID

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import joinedload

from app.analysis.bundle import AnyBundle
from app.analysis.case import Case
from app.analysis.measurements.measurement import Measurement
from app.analysis.measurements.scoring import ADVANCED_BELOW_DB
from app.analysis.predictors.scorer import HEADLINE
from app.analysis.topography.rim import with_age
from app.domain.exam import Kind
from app.domain.eye import Eye
from app.domain.history import NoisyReason
from app.domain.inputs.filing import device_key
from app.domain.inputs.measurements import MD
from app.domain.models.recipes import MAX_CASES, MAX_IN_SERIES
from app.domain.models.runs import Comparison, Validation
from app.formats.grids.stored_grids import unpack_disc
from app.services.access import keys
from app.services.models import catalog, evaluation, runs
from app.storage import exams
from app.storage.database import Session
from app.storage.tables import ClinicModel, ExamRow, HistoryEntry, PatientEye, Result, TrainingExam
from app.training.cohort import without_repeats
from app.training.evaluation import delong
from app.training.evaluation.metrics import evaluation_of
from app.training.recipes import any_recipe


@dataclass(frozen=True)
class Origin:
    exam_id: UUID
    site: str


def read(session: Session, kinds: tuple[Kind, ...], device: str | None) -> dict[Case, Origin]:
    """Reads the newest labelled exams for training, skipping any that may be of the wrong eye."""
    flagged = select(HistoryEntry.exam_id, HistoryEntry.noisy_reasons).filter_by(noisy=True)
    misfiled = {exam for exam, why in session.execute(flagged) if NoisyReason.ANOTHER_EYE in why}
    query = runs.labelled(session, kinds, device).options(
        joinedload(ExamRow.result).undefer(Result.disc)
    )
    rows = session.scalars(query.order_by(ExamRow.acquired_at.desc(), ExamRow.id).limit(MAX_CASES))
    return {_case(r): Origin(r.id, exams.site_of(r)) for r in rows if r.id not in misfiled}


def read_series(session: Session, device: str | None) -> dict[Case, Origin]:
    """Reads a limited number of visual fields for training, grouped by patient. Needs no labels."""
    query = runs.scored(session, (Kind.VISUAL_FIELD,), device).join(PatientEye)
    rows = session.scalars(query.order_by(PatientEye.patient_id, ExamRow.id).limit(MAX_IN_SERIES))
    norms, found = catalog.serving(session).field_norms().model, {}
    # Sorted by the clinic's ids, not our random ones, so that the same series give the same model.
    for row in sorted(rows, key=lambda r: (r.eye.patient.external_id, r.eye.side, r.acquired_at)):
        stated = {
            "patient_id": keys.digest(row.eye.patient.external_id),
            "age_years": exams.age_of(row),
        }
        field = cast(Measurement, exams.inputs_of(row).model_copy(update=stated))
        if not any(exams.filing_doubts(row)) and (case := Case.in_a_series(field, "", norms)):
            found[case] = Origin(row.id, exams.site_of(row))
    return found


def trained_on(session: Session, bundle: AnyBundle) -> set[str]:
    """The ids of the patients to whom a model's training exams currently belong."""
    query = select(PatientEye.patient_id).join(ExamRow).join(TrainingExam).join(ClinicModel)
    return set(map(str, session.scalars(query.where(ClinicModel.version == bundle.version))))


def held_out(cases: Sequence[Case], avoided: set[str], graded: bool) -> set[str]:
    """Picks a random quarter of each class's patients to test a new model on.

    Patients in `avoided`, whom the present model was trained on, are picked last.
    """
    classes = {
        case.patient_id: case.values[MD] < ADVANCED_BELOW_DB if graded else case.glaucoma
        for case in cases
        if not graded or (case.glaucoma and MD in case.values)
    }
    # Patients' ids are random, so sorting by id shuffles them.
    order = sorted(classes, key=lambda patient: (patient in avoided, patient))
    groups = ([patient for patient in order if classes[patient] == k] for k in (False, True))
    return {patient for group in groups for patient in group[: len(group) // 4]}


def validations(
    bundle: AnyBundle, cases: Sequence[Case], origins: dict[Case, Origin]
) -> list[Validation]:
    found = []
    sites = {device_key(each.site): each.site for each in map(origins.__getitem__, cases)}
    for key, site in sorted(sites.items()):
        own = without_repeats([case for case in cases if device_key(origins[case].site) == key])
        cohort = any_recipe.scorable(bundle.model, own)
        counts, figures = cohort.data.patients_by_class(), None
        if min(counts) >= 2:
            figures = evaluation_of(
                cohort.data, any_recipe.judge(bundle.model, cohort), cohort.unusable
            )
        patients = dict(zip(cohort.data.classes, counts, strict=True))
        found.append(Validation.of(site or None, patients, figures))
    return found


def compare(
    new: AnyBundle, active: AnyBundle, cases: Sequence[Case], seen_by_active: set[str]
) -> Comparison | None:
    """Compares two models' AUROCs on patients new to both. None if there are too few patients."""
    cases = evaluation.unseen(active, cases, seen_by_active)
    shared = any_recipe.scorable(active.model, any_recipe.scorable(new.model, cases).cases)
    if min(shared.data.patients_by_class()) < 2:
        return None
    scores = [
        any_recipe.judge(bundle.model, any_recipe.scorable(bundle.model, shared.cases))[0][HEADLINE]
        for bundle in (new, active)
    ]
    labels = shared.data.positive, shared.data.patients
    new_auroc, active_auroc = (delong.delong(*labels, each) for each in scores)
    p_value = delong.p_of_difference(*labels, *scores)
    return Comparison(len(np.unique(labels[1])), new_auroc, active_auroc, active.version, p_value)


def _case(row: ExamRow) -> Case:
    inputs, patient, place = exams.inputs_of(row), str(row.eye.patient_id), f"Exam {row.id}"
    if isinstance(inputs, Measurement):
        return Case.of_measurement(inputs.model_copy(update={"patient_id": patient}), place)
    assert row.result
    measured = row.result.details.get("stereometry") or {"values": {}}
    return Case(
        kind=Kind.TOPOGRAPHY,
        patient_id=patient,
        glaucoma=row.label == "glaucoma",
        fingerprint=row.result.fingerprint or "",
        place=place,
        usable=row.result.disc is not None,
        values=with_age(measured["values"], row.age_years),
        disc=unpack_disc(row.result.disc) if row.result.disc else None,
        eye=Eye(row.eye.side),
    )
