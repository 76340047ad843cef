"""The learned quality checks: real discs against copies that were spoiled on purpose."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from app.analysis.predictors.forms import Predictor
from app.analysis.topography.features import extract, shape_names
from app.analysis.topography.frame import R_MM, SURROUND, StandardDisc
from app.analysis.topography.quality.anatomy import AnatomyGate, LearnedCheck
from app.analysis.topography.zernike import signed_names
from app.domain.arrays import Floats, Ints
from app.domain.models.table import Table
from app.training.dataset import Dataset
from app.training.learners.classifiers import Learner, Mahalanobis, Svm

Copies = dict[str, Table]
"""Features of altered copies of each real disc, row for row, by the kind of copy."""


def copies_of(discs: Sequence[StandardDisc], seed: int) -> Copies:
    rng = np.random.default_rng(seed)
    copies = [_copies(disc, rng) for disc in discs]
    return {kind: Table.stacked([copy[kind] for copy in copies]) for kind in copies[0]}


def _copies(disc: StandardDisc, rng: np.random.Generator) -> dict[str, Table]:
    """Features of a disc's mirrored, inverted, swollen and cupless copies, all simulated.

    Copies face either way at random, so that the wrong eye is not mistaken for another fault.
    """

    def either_way() -> StandardDisc:
        return disc.mirrored() if rng.random() < 0.5 else disc

    swelling = _dome(rng.uniform(350, 900), rng.uniform(0.7, 1.35), rng.uniform(2, 3))
    fullness = _dome(rng.uniform(0, 200), rng.uniform(0.6, 0.9), 2)
    altered = {
        "mirrored": disc.mirrored(),
        "inverted": either_way().negated(),
        "swollen": _raised(either_way(), swelling, filled=max(rng.uniform(-0.9, 0.9), 0)),
        "cupless": _raised(either_way(), fullness, filled=rng.uniform(0.85, 1)),
    }
    return {kind: extract(copy).row for kind, copy in altered.items()}


def fit_gate(data: Dataset, copies: Copies, seed: int) -> AnatomyGate:
    """Trains the checks. Each limit flags a set share of real discs, out of fold."""
    names = copies["mirrored"].names
    data, shape = replace(data, table=Table(names, data.table.columns(names))), shape_names(names)
    asymmetry = [*signed_names(10), *(name for name in shape if not name.startswith("z_"))]
    sound = [data.table, copies["mirrored"], copies["cupless"]]
    inverted = _Contrast(Svm(shape, 3, 0.5), sound, [copies["inverted"]])
    swollen = _Contrast(Svm(shape, 3, 0.4), sound, [copies["swollen"]])
    other_eye = _Contrast(Svm(asymmetry, 3, 0.7), [data.table], [copies["mirrored"]])
    unfamiliar = _Contrast(Mahalanobis(signed_names(10)), [data.table], [])
    return AnatomyGate(
        inverted=inverted.check(data, seed, suspect=0.01, unusable=0.003),
        swollen=swollen.check(data, seed, suspect=0.025, unusable=0.003),
        other_eye=other_eye.check(data, seed, suspect=0.018, unusable=None),
        unfamiliar=unfamiliar.check(data, seed, suspect=0.02, unusable=0.005),
    )


@dataclass(frozen=True, eq=False)
class _Contrast:
    learner: Learner
    sound: Sequence[Table]
    spoiled: Sequence[Table]

    def fit(self, data: Dataset, rows: Ints) -> Predictor:
        tables = [*self.sound, *self.spoiled]
        stacked = Table.stacked([table.rows(rows) for table in tables])
        is_spoiled = np.arange(len(stacked)) >= len(self.sound) * len(rows)
        return self.learner(Dataset(stacked, is_spoiled, np.tile(data.patients[rows], len(tables))))

    def check(
        self, data: Dataset, seed: int, *, suspect: float, unusable: float | None
    ) -> LearnedCheck:
        scores = np.empty(len(data))
        for training, held_out in data.folds(seed):
            scores[held_out] = self.fit(data, training).score(data.table.rows(held_out))

        def limit(share: float) -> float:
            return float(np.quantile(scores, 1 - share))

        # With few eyes the quantile is just their maximum, which sound discs may exceed. So a
        # disc is refused only if it is also on the spoiled side, or twice as far as is usual.
        least = 0.0 if self.spoiled else 2 * float(np.median(scores))
        return LearnedCheck(
            self.fit(data, np.arange(len(data))),
            suspect=limit(suspect),
            unusable=None if unusable is None else max(limit(unusable), least),
        )


def _dome(height_um: float, reach_mm: float, power: float) -> Floats:
    return np.asarray(height_um * np.exp(-((R_MM / reach_mm) ** power)))


def _raised(disc: StandardDisc, dome_um: Floats, filled: float) -> StandardDisc:
    heights = disc.heights_um - filled * np.minimum(disc.heights_um, 0) + dome_um
    return replace(disc, heights_um=heights - heights[SURROUND].mean())
