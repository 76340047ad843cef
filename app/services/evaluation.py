"""Measuring a bundle on labelled maps that it has not seen."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import logit

from app.analysis.bundle import TopographyBundle
from app.analysis.topography.scoring import analyse
from app.domain.errors import InvalidInput
from app.domain.performance import Evaluation
from app.formats.manifest import read_manifest
from app.services.local_scans import labelled_scans
from app.training.dataset import number_patients
from app.training.metrics import Judge


@dataclass(frozen=True)
class Outcome:
    """`evaluation` is None when the model was trained on every patient."""

    evaluation: Evaluation | None
    maps_left_out: int


def evaluate(bundle: TopographyBundle, manifest: Path) -> Outcome:
    """A patient with any map in the model's training data is left out whole."""
    training_maps, seen, cases = set(bundle.training_maps), set(), []
    for case in labelled_scans(read_manifest(manifest)):
        if case.scan.fingerprint() in training_maps:
            seen.add(case.patient_id)
        assessment = analyse(case.scan, bundle.model, bundle.info).assessment
        cases.append((case.patient_id, case.glaucoma, assessment))
    new = [case for case in cases if case[0] not in seen]
    if not new:
        return Outcome(None, len(cases))
    scored = [case for case in new if case[2].probability is not None]
    if len({glaucoma for _, glaucoma, _ in scored}) < 2:
        raise InvalidInput(
            "one_class",
            f"Evaluation needs both healthy and glaucoma maps. Of {len(cases)} maps, "
            f"{len(cases) - len(new)} are of patients that the model was trained on and "
            f"{len(new) - len(scored)} are unusable.",
        )
    patient_ids, positive, assessments = zip(*scored, strict=True)
    scores = [{"headline": a.probability, **a.scores} for a in assessments]
    evaluation = Judge(np.array(positive), number_patients(list(patient_ids))).evaluation(
        {name: logit([row[name] for row in scores]) for name in scores[0]},
        [assessment.category for assessment in assessments],
        unusable=len(new) - len(scored),
    )
    return Outcome(evaluation, len(cases) - len(new))
