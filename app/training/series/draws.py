"""Training examples for the progression test: real, shuffled and simulated series of fields."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from app.analysis.progression.readings.layouts import Layout
from app.analysis.progression.readings.runs import Run
from app.analysis.progression.readings.weighing import without_ageing
from app.domain.arrays import Bools, Floats

Rng = np.random.Generator
MOST_DRAWS_AN_EYE = 80


@dataclass(frozen=True, eq=False)
class Sample:
    """One eye's series of fields or MDs, with normal ageing and offsets between devices removed.

    `db` has a row for each visit.
    """

    patient_id: str
    layout: Layout
    years: Floats
    db: Floats

    @classmethod
    def of(cls, run: Run) -> "Sample":
        years, patient_id = run.timeline.years, run.readings[0].measurement.patient_id
        db = without_ageing(run.measure, years, run.on_one_scale)
        return cls(patient_id, run.layout, years, db.mean(axis=0) + run.timeline.changes(db))

    @property
    def is_retest_study(self) -> bool:
        """True if visits are typically under a month apart, so that they vary very little."""
        return bool(np.median(np.diff(self.years)) < 1 / 12)

    @property
    def is_md_only(self) -> bool:
        return len(self.layout.columns) == 1

    def backwards(self) -> "Sample":
        return replace(self, years=-self.years[::-1], db=self.db[::-1])

    def losing(self, db: Floats) -> "Sample":
        if self.is_md_only:
            return replace(self, db=self.db - db)
        return replace(self, db=np.where(self.db > 0.5, (self.db - db).clip(0), self.db))


def real_or_shortened(sample: Sample, rng: Rng) -> Sample:
    """Makes a training example from a real series of fields, sometimes with visits left out."""
    count, choice = len(sample.years), rng.random()
    kept = np.delete(np.arange(count), rng.integers(count)) if choice < 0.25 else np.arange(count)
    kept = kept[: rng.integers(2, count + 1)] if choice > 0.75 else kept
    return replace(sample, years=sample.years[kept], db=sample.db[kept])


def shuffled(sample: Sample, rng: Rng) -> Sample:
    """Shuffles the visits of a series of fields, to remove any trend.

    Some visits may be left out.
    """
    count = len(sample.years)
    if sample.is_retest_study:
        count = min(count, rng.choice([3, 4, 4, 4, 5, 5, 6, 8, 12]))
    elif rng.random() < 0.3:
        count = int(rng.integers(2, count + 1))
    years = np.arange(count) / 2 if sample.is_retest_study else sample.years[:count]
    return replace(sample, years=years, db=rng.permutation(sample.db)[:count])


def lengthened(sample: Sample, rng: Rng) -> Sample:
    """Simulates a stable series of 6 to 12 fields, with noise from one real eye's residuals."""
    count, mean = int(rng.integers(6, 13)), sample.db.mean(axis=0)
    mixes = rng.normal(size=(count, len(sample.db))) / np.sqrt(len(sample.db) - 1)
    longer = replace(
        sample, years=np.arange(count, dtype=np.float64) * 0.75, db=np.tile(mean, (count, 1))
    )
    return longer.losing(mixes @ (mean - sample.db))


def local_loss(sample: Sample, rng: Rng) -> Sample:
    """Adds a simulated local defect to a series: 3 to 10 dB gradually, or 3 to 7 dB in one step."""
    count = len(sample.years)
    course = _steady(sample, rng.uniform(3, 10))
    if rng.random() < 0.5:
        after = min(count - 1, rng.choice([1, 2, 2, 2, 3]))
        course = np.where(np.arange(count) >= count - after, rng.uniform(3, 7), 0.0)
    extent = 0.6 if sample.is_md_only else _defect_points(sample.layout, rng)
    return sample.losing(np.outer(course, extent))


def _defect_points(layout: Layout, rng: Rng) -> Bools:
    """Picks a simulated defect's points: within 9 to 19 degrees of one or two random centres."""
    apart = rng.choice(layout.apart)
    if rng.random() < 0.3:
        apart = 1.3 * np.minimum(apart, rng.choice(layout.apart[apart < 40]))
    return np.asarray((apart <= rng.uniform(9, 19)) @ (layout.cells > 0))


def diffuse_loss(sample: Sample, rng: Rng) -> Sample:
    return sample.losing(_steady(sample, rng.uniform(1.5, 7))[:, None])


def gross_loss(sample: Sample, rng: Rng) -> Sample:
    """Adds a simulated loss of 7 to 25 dB to a cluster, a hemifield or the whole field."""
    count, layout, total_db = len(sample.years), sample.layout, 7 * 3.5 ** rng.random()
    step = np.where(np.arange(count) >= rng.integers(1, count), total_db, 0.0)
    course = step if rng.random() < 0.4 else _steady(sample, total_db)
    place = (rng.choice(layout.apart) <= rng.choice([9, 13, 19, 100, 10_000])) @ (layout.cells > 0)
    return sample.losing(np.outer(course, place))


def diffuse_gain(sample: Sample, rng: Rng) -> Sample:
    """Adds a simulated gain to the whole field, as after cataract surgery or a learning effect."""
    after = np.arange(len(sample.years)) >= rng.integers(1, len(sample.years))
    return sample.losing(np.where(after[:, None], -rng.uniform(1.5, 4.5), 0.0))


def recovery(sample: Sample, rng: Rng) -> Sample:
    """Simulates a large defect that later recovers, which must not be flagged as progression."""
    return gross_loss(sample, rng).backwards()


def _steady(sample: Sample, total_db: float) -> Floats:
    return np.asarray(total_db * (sample.years - sample.years[0]) / np.ptp(sample.years))


@dataclass(frozen=True)
class Pool:
    """A kind of simulated training series: how to make one, how many, and their weight."""

    steps: Sequence[Callable[[Sample, Rng], Sample]]
    is_loss: bool
    count: int
    weight: float
    of_retests: bool = False

    def drawn(self, samples: Sequence[Sample], rng: Rng) -> Iterator[Sample]:
        own = [each for each in samples if each.is_retest_study == self.of_retests]
        count = min(self.count, MOST_DRAWS_AN_EYE * len(own))
        for i in np.resize(rng.permutation(len(own)), count):
            sample = own[i]
            for step in self.steps:
                sample = step(sample, rng)
            yield sample


SHUFFLED = Pool([shuffled], False, 16_000, 1)
POOLS = (
    SHUFFLED,
    Pool([real_or_shortened], True, 5000, 1.5),
    Pool([shuffled, local_loss], True, 6000, 0.45),
    Pool([shuffled, diffuse_loss], True, 1000, 0.06),
    Pool([shuffled, gross_loss], True, 2000, 0.15),
    Pool([shuffled, diffuse_gain], False, 1000, 0.12),
    Pool([shuffled, diffuse_gain, local_loss], True, 2000, 0.35),
    Pool([shuffled, recovery], False, 1000, 0.02),
    Pool([lengthened], False, 2000, 0.2),
    Pool([lengthened, local_loss], True, 2000, 0.2),
    Pool([lengthened, diffuse_loss], True, 500, 0.05),
    Pool([lengthened, diffuse_gain], False, 500, 0.04),
    Pool([lengthened, diffuse_gain, local_loss], True, 1500, 0.25),
    Pool([shuffled, recovery], False, 400, 0.01, of_retests=True),
    Pool([shuffled], False, 1200, 0.15, of_retests=True),
    Pool([shuffled, local_loss], True, 2400, 1, of_retests=True),
    Pool([shuffled, diffuse_loss], True, 500, 0.05, of_retests=True),
    Pool([shuffled, gross_loss], True, 800, 0.08, of_retests=True),
    Pool([shuffled, diffuse_gain, local_loss], True, 800, 0.25, of_retests=True),
)
