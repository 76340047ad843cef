"""Labelled eyes, and folds that never split a patient."""

from dataclasses import dataclass, field

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from app.domain.arrays import Bools, Floats, Ints
from app.domain.table import Table

FOLDS = 5


@dataclass(frozen=True, eq=False)
class Dataset:
    """`positive` is true for glaucoma. `patients` numbers each row's patient."""

    table: Table
    positive: Bools
    patients: Ints
    _folds: dict[int, list[tuple[Ints, Ints]]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.table)

    def rows(self, which: Ints | Bools) -> "Dataset":
        return Dataset(self.table.rows(which), self.positive[which], self.patients[which])

    def folds(self, seed: int) -> list[tuple[Ints, Ints]]:
        """Training and held-out rows, stratified by class."""
        if seed not in self._folds:
            splitter = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=seed)
            self._folds[seed] = list(splitter.split(self.positive, self.positive, self.patients))
        return self._folds[seed]


def even_weights(positive: Bools) -> Floats:
    """Weights with a mean of 1 that give both classes the same total."""
    share = float(positive.mean())
    return np.where(positive, 0.5 / share, 0.5 / (1 - share))


def number_patients(patient_ids: list[str]) -> Ints:
    return np.unique(patient_ids, return_inverse=True)[1]
