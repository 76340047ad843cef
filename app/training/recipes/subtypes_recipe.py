"""Clustering optic discs into subtypes by shape, as in stage 3 of Abidi et al.

Ten self-organising maps are trained. A Gaussian mixture then clusters the best map's units.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from sklearn.mixture import GaussianMixture

from app.analysis.case import Case
from app.analysis.topography.hexagons import u_matrix
from app.analysis.topography.morphology import NAMES
from app.analysis.topography.subtypes import Subtype, SubtypeModel
from app.analysis.topography.zernike import magnitude_names
from app.domain.arrays import Floats, Ints
from app.domain.models.performance import TrainingRecord
from app.domain.models.recipes import MIN_PATIENTS_PER_CLASS, Options
from app.training.cohort import Cohort
from app.training.dataset import Dataset
from app.training.evaluation.nested import Progress, in_parallel
from app.training.learners import som

_RESTARTS = 10
_PAPERS_ORDER = 12


def train(
    cases: Sequence[Case], options: Options, progress: Progress
) -> tuple[SubtypeModel, TrainingRecord]:
    cohort = Cohort.of_discs(cases)
    cohort.data.require(MIN_PATIENTS_PER_CLASS, "Training", cohort.unusable)
    names = magnitude_names(_PAPERS_ORDER) if options.features == "zernike" else NAMES
    return fit_subtypes(cohort.data, names, options.seed, progress)


def fit_subtypes(
    data: Dataset,
    names: Sequence[str],
    seed: int,
    progress: Progress,
    plans: Sequence[som.Plan] = som.PLANS,
) -> tuple[SubtypeModel, TrainingRecord]:
    """Trains a self-organising map and clusters its units. Diagnoses do not affect the clusters."""
    values = data.table.columns(names)
    low, span = values.min(axis=0), np.ptp(values, axis=0)
    span[span == 0] = 1
    scaled = (values - low) / span
    tasks = [partial(som.train_map, scaled, plan, seed + k) for k, plan in enumerate(plans)]
    maps = list(in_parallel(tasks, "Training maps", progress))
    errors = [som.quantisation_error(scaled, codebook) for codebook in maps]
    codebook = maps[int(np.argmin(errors))]
    units = codebook.reshape(-1, len(names))
    winner = som.winners(scaled, units)
    cluster, bic = cluster_units(units, seed)
    numbers, subtypes = _describe(data, cluster, winner, units)
    model = SubtypeModel(
        tuple(names), low, span, codebook, u_matrix(codebook),
        numbers.reshape(codebook.shape[:2]).astype(float), subtypes,
    )  # fmt: skip
    figures = {
        "Quantisation error by map": {f"M{k}": error for k, error in enumerate(errors, 1)},
        "BIC short of the best, by K": {str(k): float(round(v)) for k, v in bic.items()},
    }
    return model, TrainingRecord(None, figures=figures)


def cluster_units(units: Floats, seed: int) -> tuple[Ints, dict[int, float]]:
    """Clusters a map's units with a Gaussian mixture. BIC chooses among 2 to 10 components.

    Also returns, for each number of components, that mixture's BIC minus the best BIC.
    """
    mixtures = {
        k: GaussianMixture(k, n_init=_RESTARTS, random_state=seed).fit(units) for k in range(2, 11)
    }
    # scikit-learn's BIC is -2 times the paper's.
    bic = {k: mixture.bic(units) / 2 for k, mixture in mixtures.items()}
    best = min(bic, key=bic.__getitem__)
    return mixtures[best].predict(units), {k: float(v - bic[best]) for k, v in bic.items()}


def _describe(
    data: Dataset, cluster: Ints, winner: Ints, units: Floats
) -> tuple[Ints, tuple[Subtype, ...]]:
    """Numbers the clusters of disc shape by their share of glaucoma eyes, and describes each."""
    # A cluster with no training eye cannot be described, so its units join the nearest cluster.
    held = np.isin(cluster, cluster[winner])
    cluster = cluster[held][som.winners(units, units[held])]
    cups = data.table.columns(["cup_depth_um", "cup_radius_um"])

    def facts(c: int) -> tuple[float, float, float, int]:
        eyes = cluster[winner] == c
        depth, radius = np.median(cups[eyes], axis=0).round().tolist()
        return round(float(data.positive[eyes].mean()), 3), radius, depth, int(eyes.sum())

    ordered = sorted(np.unique(cluster).tolist(), key=facts)
    subtypes = []
    for number, (share, radius, depth, eyes) in enumerate(map(facts, ordered), 1):
        cup = f"a cup {depth:.0f} um deep and {radius:.0f} um in radius" if depth else "no cup"
        description = f"Typically {cup}; {share:.0%} of its {eyes} training eyes have glaucoma."
        subtypes.append(Subtype(number, eyes, share, depth, radius, description))
    return np.array([ordered.index(c) + 1 for c in cluster]), tuple(subtypes)
