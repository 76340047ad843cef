"""Labelled training data, and cross-validation folds that keep a patient's exams together."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from sklearn.model_selection import LeaveOneGroupOut, StratifiedGroupKFold

from app.domain.arrays import Bools, Floats, Ints
from app.domain.errors import InvalidInput
from app.domain.models.recipes import Folds
from app.domain.models.table import Table

DIAGNOSES, GRADES = ("healthy", "glaucoma"), ("early", "advanced")
COURSES = "stable", "progressing"


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table of features, with each row's class (`positive`) and patient number."""

    table: Table
    positive: Bools
    patients: Ints
    classes: tuple[str, str] = DIAGNOSES
    _folds: dict[object, list[tuple[Ints, Ints]]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.table)

    def rows(self, which: Ints | Bools) -> "Dataset":
        table, positive = self.table.rows(which), self.positive[which]
        return replace(self, table=table, positive=positive, patients=self.patients[which])

    def column(self, name: str) -> Floats:
        """The values of the named feature, or all NaN if the table lacks that feature."""
        if name not in self.table.names:
            return np.full(len(self), np.nan)
        return self.table.columns([name])[:, 0]

    def folds(self, seed: int, count: Folds = 5) -> list[tuple[Ints, Ints]]:
        """Each fold's training and held-out rows, split by patient and stratified by class."""
        if (seed, count) not in self._folds:
            splitter = (
                LeaveOneGroupOut()
                if count == "loo"
                else StratifiedGroupKFold(count, shuffle=True, random_state=seed)
            )
            split = splitter.split(self.positive, self.positive, self.patients)
            self._folds[seed, count] = list(split)
        return self._folds[seed, count]

    def patients_by_class(self) -> tuple[int, int]:
        return len(set(self.patients[~self.positive])), len(set(self.patients[self.positive]))

    def require(self, least: int, purpose: str, unusable: int) -> None:
        counts = self.patients_by_class()
        if min(counts) < least:
            found = " and ".join(
                f"{n} {name}" for n, name in zip(counts, self.classes, strict=True)
            )
            raise InvalidInput(
                "too_few_patients" if min(counts) else "one_class",
                f"{purpose} needs usable exams of at least {least} patients in each class. The "
                f"data have {found}. Exams left out as unusable or incomplete: {unusable}.",
            )


def even_weights(positive: Bools) -> Floats:
    """Row weights, with a mean of 1, that give both classes the same total weight."""
    share = float(positive.mean())
    return np.where(positive, 0.5 / share, 0.5 / (1 - share))


def number_patients(patient_ids: Sequence[str]) -> Ints:
    return np.unique(patient_ids, return_inverse=True)[1]
