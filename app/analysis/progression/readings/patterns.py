"""Tells a visual field's local loss, as from glaucoma, from diffuse loss, as from cataract."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from app.analysis.progression.rates import line
from app.analysis.progression.readings.features import general_change, seeing
from app.analysis.progression.readings.layouts import WHOLE, Layout
from app.analysis.progression.readings.reading import Reading
from app.analysis.progression.regions import Change
from app.analysis.progression.timeline import Timeline, years_of
from app.domain.arrays import Floats
from app.domain.exam import Kind
from app.domain.history import BY_PSD, Course, LossFinding, LossPattern, Progression

_EVEN_SHARE, _SOUND_DB, _SCOTOMA_DB, _PSD_RISE_DB = 0.55, 22, 8, 3


def split(timeline: Timeline, db: Floats) -> tuple[Floats, bool]:
    """Subtracts from each field in a series the change that all its points share.

    Also returns whether that diffuse change is an improvement.
    """
    general = general_change(db - db.mean(axis=0), db.mean(axis=0))
    return db - general, bool(timeline.trend @ general.mean(axis=1) > 0)


def named(layout: Layout, years: Floats, db: Floats, change: Change) -> tuple[Change, LossPattern]:
    """Classes a field's loss as diffuse, if both hemifields share most of it, or else as local."""
    since = years - years[change.start]
    course = since >= 0 if change.is_step else np.maximum(since, 0)
    fall = (course.mean() - course) @ db
    sees = seeing(db[: max(change.start, 2 - change.is_step)].mean(axis=0))
    halves = [(each > 0) & sees for name, each in layout.regions.items() if "hemifield" in name]
    even = min((np.median(fall[half]) for half in halves if half.any()), default=0)
    weights = list(layout.regions.values())[change.region] * (sees + 1e-9)
    if 0 < _EVEN_SHARE * np.average(fall, weights=weights) <= even:
        return replace(change, region=list(layout.regions).index(WHOLE)), LossPattern.DIFFUSE
    return change, LossPattern.LOCAL


def has_a_new_scotoma(local_db: Floats) -> bool:
    """True if two points that began healthy show deep local loss in both of the last two fields."""
    before, after = local_db[:2].mean(axis=0), local_db[-2:].max(axis=0)
    return bool(((before >= _SOUND_DB) & (before - after >= _SCOTOMA_DB)).sum() >= 2)


def by_psd(fields: Sequence[Reading]) -> LossFinding | None:
    """Reports local loss if the last two fields' PSDs are far above the first two fields' PSDs."""
    stated = [each for each in fields if each.psd_db is not None]
    psd_db = np.array([each.psd_db for each in stated], float)
    if len({each.day for each in stated}) < 4 or min(psd_db[-2:]) - max(psd_db[:2]) < _PSD_RISE_DB:
        return None
    rate = line(Timeline.of_one_setup(years_of(stated)), psd_db).rate()
    return LossFinding(
        kind=Kind.VISUAL_FIELD, measure=BY_PSD, where=WHOLE, status=Progression.POSSIBLE,
        course=Course.TREND, since=stated[0].day, until=stated[-1].day,
        change=round(psd_db[-2:].mean() - psd_db[:2].mean(), 1), per_year=rate.per_year,
        low=rate.low, high=rate.high, unit="dB", large_drop=False, pattern=LossPattern.LOCAL,
    )  # fmt: skip


def last_psd_has_risen(fields: Sequence[Reading]) -> bool:
    *earlier, last = [each.psd_db for each in fields if each.psd_db is not None] or [0]
    return bool(earlier and last - np.median(earlier) >= _PSD_RISE_DB)
