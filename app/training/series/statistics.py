"""Training the progression test, which tells worsening fields from fields in random order."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from app.analysis.progression.conclusion import ALPHA
from app.analysis.progression.readings import features
from app.analysis.progression.readings.measures import Measure
from app.analysis.progression.readings.noise import Noise, assumed
from app.analysis.progression.readings.odd_visits import flags_among
from app.analysis.progression.readings.statistic import SHARES, Statistic, groups_of, with_noise
from app.analysis.progression.timeline import Timeline
from app.domain.arrays import Floats, Ints
from app.domain.history import NoiseFlags
from app.domain.models.table import Table
from app.training.evaluation.nested import Progress
from app.training.learners import boosting
from app.training.series import draws
from app.training.series.draws import Sample

FOLDS = 4
_LEAST_IN_A_GROUP = 25
FALSE_ALARMS = "shuffled series flagged"


@dataclass(frozen=True, eq=False)
class _Example:
    patient_id: str
    inputs: Floats
    groups: tuple[str, ...]


def folds_of(patient_ids: Iterable[str]) -> Ints:
    return np.array([zlib.crc32(f"fold {each}".encode()) % FOLDS for each in patient_ids])


def fit(
    measure: Measure, samples: Sequence[Sample], noise: Noise, seed: int, progress: Progress
) -> tuple[Statistic, dict[str, float]]:
    """Trains the test for field progression, and measures its detections and false alarms.

    The test's p-values come from cross-validated scores.
    """
    rng, names = np.random.default_rng(seed), features.names(samples[0].layout)
    examples, pools = list[_Example](), list[draws.Pool]()
    for done, pool in enumerate(draws.POOLS):
        progress(f"Drawing series of {measure.name}", done, len(draws.POOLS))
        if not samples[0].is_md_only or draws.diffuse_gain not in pool.steps:
            drawn = [_example(measure, s, noise.levels, noise.sd) for s in pool.drawn(samples, rng)]
            examples, pools = examples + drawn, pools + [pool] * len(drawn)
    table = Table(names, np.array([e.inputs for e in examples]))
    folds = folds_of(e.patient_id for e in examples)
    counts = Counter(map(id, pools))
    weights = np.array([pool.weight / counts[id(pool)] for pool in pools])
    is_loss = np.array([pool.is_loss for pool in pools])
    rising = [*map(features.only_rises_with_loss, names)]
    forests, scores = [], np.zeros(len(table))
    for fold in range(FOLDS + 1):
        progress(f"Fitting the test of {measure.name}", fold, FOLDS + 1)
        used = folds != fold
        forests.append(
            boosting.log_odds(table.rows(used), is_loss[used], weights[used], rising, seed)
        )
        scores[~used] = forests[-1].score(table.rows(~used)) if fold < FOLDS else 0

    def statistic(fold: int) -> Statistic:
        shuffles = (i for i, p in enumerate(pools) if p is draws.SHUFFLED and folds[i] != fold)
        limits = _limits([(examples[i], scores[i]) for i in shuffles])
        return Statistic(noise.levels, noise.sd, forests[fold], limits)

    *by_fold, final = map(statistic, range(FOLDS + 1))
    return final, evaluate(measure, samples, by_fold, seed)


def evaluate(
    measure: Measure, samples: Sequence[Sample], by_fold: Sequence[Statistic], seed: int
) -> dict[str, float]:
    """Measures how often real, shuffled, reversed and simulated series are flagged for loss."""
    rng, real = np.random.default_rng(seed + 1), [s for s in samples if not s.is_retest_study]
    shuffles = list(draws.Pool([draws.shuffled], False, 4000, 1).drawn(real, rng))
    trials = {
        FALSE_ALARMS: shuffles,
        "flagged backwards": [each.backwards() for each in real],
        "real series flagged": real,
        "simulated losses flagged": [draws.local_loss(each, rng) for each in shuffles[:1500]],
    }

    def is_flagged(sample: Sample) -> bool:
        test: Statistic = by_fold[folds_of([sample.patient_id])[0]]
        return test.test(sample.layout, *_as_tested(measure, sample, test.levels, test.sd)) <= ALPHA

    shares = {name: float(np.mean([*map(is_flagged, each)])) for name, each in trials.items()}
    return {"series": float(len(real)), **shares}


def _as_tested(
    measure: Measure, sample: Sample, levels: Floats, sd: Floats
) -> tuple[Timeline, Floats]:
    """Removes outlier visits from a series, just as Papilla does before testing for progression."""
    noise = replace(assumed(measure), levels=levels, sd=sd)
    flags = flags_among(measure, noise, sample.years, sample.db)
    kept = np.array([each == NoiseFlags() for each in flags])
    kept |= kept.sum() < 2
    return Timeline.of_one_setup(sample.years[kept]), sample.db[kept]


def _example(measure: Measure, sample: Sample, levels: Floats, sd: Floats) -> _Example:
    timeline, db = _as_tested(measure, sample, levels, sd)
    inputs = features.of_series(sample.layout, timeline, *with_noise(sample.layout, db, levels, sd))
    return _Example(sample.patient_id, inputs, groups_of(sample.layout, timeline))


def _limits(shuffles: Sequence[tuple[_Example, float]]) -> dict[str, Floats]:
    """The null distributions of the progression score, from series whose visits are shuffled.

    There is one overall, one for each number of visits, and a set for irregular grids such as the
    Octopus G.
    """
    scores, patients = defaultdict[str, list[float]](list), defaultdict[str, set[str]](set)
    for example, score in shuffles:
        for group in (*example.groups[: len(example.groups) // 2], example.groups[-1]):
            scores[group].append(score)
            patients[group].add(example.patient_id)
    large = (group for group in scores if len(patients[group]) >= _LEAST_IN_A_GROUP)
    return {group: np.quantile(scores[group], 1 - SHARES) for group in large}
