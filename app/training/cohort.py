"""Labelled scans, measured once for training."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from app.analysis.topography.features import extract
from app.analysis.topography.inspection import inspect
from app.domain.arrays import Ints
from app.domain.errors import InvalidInput
from app.domain.height_map import LabelledScan
from app.domain.table import Table
from app.training.dataset import Dataset, number_patients
from app.training.gate import Copies, copies_of

MIN_PATIENTS_PER_CLASS = 20


@dataclass(frozen=True, eq=False)
class Cohort:
    """`kept` gives each row's place among the scans; the others were unusable."""

    data: Dataset
    copies: Copies
    kept: Ints
    fingerprints: tuple[str, ...]

    @property
    def unusable(self) -> int:
        return len(self.fingerprints) - len(self.kept)

    def copies_in(self, rows: Ints) -> Copies:
        return {kind: table.rows(rows) for kind, table in self.copies.items()}


def measure_cohort(scans: Iterable[LabelledScan], seed: int) -> Cohort:
    rng = np.random.default_rng(seed)
    kept, features, copies, positive, patient_ids = [], [], [], [], []
    seen: dict[str, int] = {}
    for place, labelled in enumerate(scans):
        if (first := seen.setdefault(labelled.scan.fingerprint(), labelled.row)) != labelled.row:
            raise InvalidInput(
                "repeated_map",
                f"Rows {first} and {labelled.row} hold the same map, which could then be in both "
                "the training and the test data. List it once.",
            )
        if (disc := inspect(labelled.scan).disc) is not None:
            kept.append(place)
            features.append(extract(disc).row)
            copies.append(copies_of(disc, rng))
            positive.append(labelled.glaucoma)
            patient_ids.append(labelled.patient_id)
    _require_both_classes(positive, patient_ids, unusable=len(seen) - len(kept))
    return Cohort(
        Dataset(Table.stacked(features), np.array(positive), number_patients(patient_ids)),
        {kind: Table.stacked([copy[kind] for copy in copies]) for kind in copies[0]},
        np.array(kept),
        tuple(sorted(seen)),
    )


def _require_both_classes(positive: list[bool], patient_ids: list[str], unusable: int) -> None:
    patients = set(zip(positive, patient_ids, strict=True))
    glaucoma = sum(is_glaucoma for is_glaucoma, _ in patients)
    if min(glaucoma, len(patients) - glaucoma) < MIN_PATIENTS_PER_CLASS:
        raise InvalidInput(
            "too_few_patients",
            f"Training needs usable maps of at least {MIN_PATIENTS_PER_CLASS} patients in each "
            f"class. There are {len(patients) - glaucoma} healthy and {glaucoma} with glaucoma, "
            f"and {unusable} maps were unusable.",
        )
