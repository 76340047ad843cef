"""The `noise` recipe: how much each measure varies between visits, from eyes seen repeatedly.

It needs no labels. Each value's own straight line is taken out first, so an eye may be worsening.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.special import chdtri

from app.analysis.case import Case
from app.analysis.progression.rates import line
from app.analysis.progression.readings import measures
from app.analysis.progression.readings.measures import FIELD, MEASURES, Measure
from app.analysis.progression.readings.noise import Noise, NoiseModel, log_fits, standardised, tamed
from app.analysis.progression.readings.point_events import local_changes
from app.analysis.progression.readings.reading import Reading
from app.analysis.progression.readings.runs import Run, runs_of
from app.domain.arrays import Floats
from app.domain.errors import InvalidInput
from app.domain.models.performance import TrainingRecord

LEAST_EYES = 20

_ROUNDS, _RARE_PATTERN = 40, 0.003
_FIELD_PATTERNS = np.array(list(product((0.1, 0.3, 0.8, 2, 6), (5, 8, 12), (0.03, 0.2, 1.5))))
_RING_PATTERNS = np.array(list(product((0, 0.7), (8,), (0, 0.15, 0.5, 2, 8))))
_RING_WEIGHTS = np.outer((0.6, 0.4), (0.3, 0.3, 0.22, 0.13, 0.05)).ravel()

# The SD of the whole; then levels, and a value's SD at each. Fields start from weekly retests, and
# the RNFL's whole is that of Urata et al. (2020) between visits. The others are assumptions.
_ASSUMED: dict[Measure, tuple[float, tuple[float, ...], tuple[float, ...]]] = {
    FIELD: (0.7, (2.5, 7.5, 12.5, 17.5, 22.5, 27.5, 32), (3.4, 6, 5.5, 4.2, 2.7, 1.7, 1.4)),
    measures.RNFL: (1.95, (50, 150), (3.6, 4.4)),
    measures.RIM_WIDTH: (4, (100, 400), (7, 9)),
    measures.POLARIMETRY: (1.8, (40, 80), (2, 3)),
    measures.RIM_AREA: (0.06, (0.1, 0.4, 1.2, 2), (0.02, 0.03, 0.06, 0.08)),
    measures.CUP_AREA: (0.06, (0.1, 0.4, 1.2, 2), (0.02, 0.03, 0.06, 0.08)),
    measures.RIM_VOLUME: (0.03, (0.01, 0.1, 0.3, 0.8), (0.005, 0.014, 0.03, 0.06)),
    measures.CUP_VOLUME: (0.03, (0.01, 0.1, 0.5, 1.5), (0.005, 0.015, 0.04, 0.09)),
    measures.CUP_SHAPE: (0.025, (-0.3, 0.1), (0.04, 0.04)),
    measures.HRT_RNFL: (0.025, (0.1, 0.3), (0.025, 0.025)),
}


def train(cases: Sequence[Case]) -> tuple[NoiseModel, TrainingRecord]:
    """A measure with three visits of twenty eyes is fitted, and any other stays as assumed."""
    runs = _runs(cases)
    fitted = {m: _fit(m, runs[m]) for m in MEASURES if len(runs[m]) >= LEAST_EYES}
    if not fitted:
        raise InvalidInput(
            "too_few_patients",
            f"Noise needs three or more dated visits of {LEAST_EYES} eyes, in some measure. "
            f"There are {max(map(len, runs.values()))}.",
        )
    noise = {m.name: fitted.get(m) or _assumed(m) for m in MEASURES}
    figures = {
        f"Noise of each measure: {m.name}": {
            "eyes fitted on": float(len(runs[m]) * (m in fitted)),
            "SD of the whole": noise[m.name].whole_sd,
        }
        for m in MEASURES
    }
    return NoiseModel(noise), TrainingRecord(None, figures=figures)


def _runs(cases: Sequence[Case]) -> dict[Measure, list[Run]]:
    """An eye is known by its table too, since tables may number their patients alike."""
    eyes: dict[tuple[str, ...], list[Reading]] = defaultdict(list)
    for case in cases:
        if case.reading:
            eyes[case.place, case.patient_id, case.reading.measurement.eye].append(case.reading)
    found: dict[Measure, list[Run]] = {measure: [] for measure in MEASURES}
    for readings in eyes.values():
        for run in runs_of(sorted(readings, key=lambda each: each.day)):
            if run.timeline.freedom >= 2:
                found[run.measure].append(run)
    return found


def _assumed(measure: Measure) -> Noise:
    whole_sd, levels, sd = _ASSUMED[measure]
    patterns = _FIELD_PATTERNS if measure is FIELD else _RING_PATTERNS
    weights = np.full(len(patterns), 1 / len(patterns)) if measure is FIELD else _RING_WEIGHTS
    return Noise(
        np.array(levels, dtype=float), np.array(sd, dtype=float), whole_sd, patterns, weights,
        scales=np.ones(len(patterns)), scale_freedom=10 if measure is FIELD else 5,
        worse_from=1.645 * 1.5**0.5 * np.array(sd),
    )  # fmt: skip


def _fit(measure: Measure, runs: Sequence[Run]) -> Noise:
    start = _assumed(measure)
    sd = _sd_by_level(start, runs)
    scatter = [line(run.timeline, run.on_one_scale @ run.layout.shares).scatter for run in runs]
    usual = [
        each / np.sqrt(chdtri(_freedom(r), 0.5) / _freedom(r))
        for each, r in zip(scatter, runs, strict=True)
    ]
    noise = replace(start, sd=sd, whole_sd=max(float(np.median(usual)), start.whole_sd / 4))
    noise = _with_patterns(noise, runs)
    return replace(noise, worse_from=_limits(noise, runs)) if measure is FIELD else noise


def _sd_by_level(start: Noise, runs: Sequence[Run]) -> Floats:
    """The median eye's. Each is first brought to that scale, so that noisy eyes do not prevail."""
    levels = [run.on_one_scale.mean(axis=0) for run in runs]
    variances = [(_residuals(run) ** 2).sum(axis=0) / _freedom(run) for run in runs]
    pairs = zip(variances, levels, strict=True)
    scales = np.array([(v / start.sd_at(level) ** 2).mean() for v, level in pairs]).clip(0.05)
    scaled = np.concatenate([v / scale for v, scale in zip(variances, scales, strict=True)])
    freedom = np.concatenate([[_freedom(run)] * len(run.layout.columns) for run in runs])
    near = _shares(np.concatenate(levels), start.levels) * freedom
    # Each level leans on its assumed SD as if five values had shown it.
    return np.asarray(
        np.sqrt(np.median(scales) * (near @ scaled + 5 * start.sd**2) / (near.sum(axis=1) + 5))
    )


def _with_patterns(noise: Noise, runs: Sequence[Run]) -> Noise:
    """How common each pattern is among eyes, and its scale, by expectation-maximisation."""
    changes = []
    for run in runs:
        is_field, cells = run.measure is FIELD, run.layout.cells
        level = cells @ run.on_one_scale.mean(axis=0)
        own = standardised(_residuals(run) @ cells.T, level, noise, is_field)[0]
        changes.append(run.timeline.changes(tamed(own, _freedom(run))) if is_field else own)
    counts = np.array([_freedom(run) * len(run.layout.cells) for run in runs])[:, None]
    for _ in range(_ROUNDS):
        each = [
            log_fits(noise, r.layout, c, _freedom(r)) for r, c in zip(runs, changes, strict=True)
        ]
        fits, squares = np.transpose(each, (1, 0, 2))
        belongs = np.exp(fits)
        precisions = (belongs * (noise.scale_freedom + counts) / squares).sum(axis=0)
        # A rare pattern's scale leans on that of all eyes, and none is ruled out.
        scales = (belongs.sum(axis=0) + 2) / (precisions + 2 * precisions.sum() / len(runs))
        # An eye with more visits shows its pattern more surely.
        weights = np.average(belongs, axis=0, weights=counts[:, 0]) + _RARE_PATTERN
        noise = replace(noise, weights=weights / weights.sum(), scales=scales)
    return noise


def _limits(noise: Noise, runs: Sequence[Run]) -> Floats:
    """The fall that one point in twenty shows. It is taken at the third field, before much loss."""
    levels, falls = [], []
    for run in runs:
        baseline, changes = local_changes(run.on_one_scale[:3])
        levels.append(baseline)
        falls.append(-changes[0])
    near, every = _shares(np.concatenate(levels), noise.levels) + 1e-9, np.concatenate(falls)
    limits = [np.quantile(every, 0.95, weights=row, method="inverted_cdf") for row in near]
    return np.asarray(np.maximum(limits, 1.0))


def _residuals(run: Run) -> Floats:
    changes, trend = run.timeline.changes(run.on_one_scale), run.timeline.trend
    return np.asarray(changes - np.outer(trend, trend @ changes) / (trend @ trend))


def _freedom(run: Run) -> int:
    return run.timeline.freedom - 1


def _shares(values: Floats, levels: Floats) -> Floats:
    """A row a level, with each value's share in it."""
    return np.array([np.interp(values, levels, row) for row in np.eye(len(levels))])
