"""The results of analysing a series of visits, in a form that all kinds of exam share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from uuid import UUID

import numpy as np

from app.analysis.forecasts.outlook import Prospects
from app.analysis.progression.conclusion import ALPHA, Conclusion
from app.analysis.progression.evidence import LossTest
from app.analysis.progression.rates import line, rounded
from app.analysis.progression.regions import Change, Regions
from app.analysis.progression.timeline import Dated, Timeline, visits_of
from app.domain.arrays import Floats
from app.domain.exam import Kind
from app.domain.history import (
    ChangeMap,
    Course,
    LossFinding,
    LossPattern,
    NoiseFlags,
    Progression,
    Series,
    Shortfall,
)

_MILD_SHORTFALLS = None, Shortfall.TOO_SHORT, Shortfall.LOSS_NOT_EXCLUDED


@dataclass(frozen=True, eq=False)
class Describer:
    """Turns detected losses into findings for the clinician: where, since when and how fast.

    `values` holds each region's measurements, without correction for age. The callback `named`
    picks the region to report for a loss, and says whether the loss is local or diffuse.
    """

    kind: Kind
    measure: str
    unit: str
    regions: Regions
    names: Sequence[str]
    values: Floats
    days: Sequence[date]
    named: Callable[[Change, int], tuple[Change, LossPattern | None]] = lambda each, _: (each, None)

    def findings(self, found: Conclusion) -> list[LossFinding]:
        """Describes each loss in a series. A drop seen only once is at most "possible"."""
        if found.status is None:
            return []
        regions = self.regions.until(found.visits)
        changes = list(regions.losses(found.gross))
        once = list(map(regions.is_seen_once, changes))
        listed = [
            self._finding(change, Progression.POSSIBLE if is_new else found.status, found.visits)
            for change, is_new in zip(changes, once, strict=True)
        ]
        if found.status is Progression.LIKELY and all(once):
            before = regions.until(changes[0].start)
            listed += self.findings(
                Conclusion(found.status, None, len(before.values), before.large_drop())
            )
        return listed + (self.findings(found.latest) if found.latest else [])

    def _finding(self, change: Change, status: Progression, count: int) -> LossFinding:
        change, pattern = self.named(change, count)
        first = max(change.start - 3, 0) if change.is_step else change.start
        timeline = self.regions.timeline.part(slice(first, count))
        values = self.values[first:count, change.region]
        if not timeline.freedom or change.by_size:
            timeline = timeline.of_one_setup(timeline.years)
        # From four visits, as in a series' own rates, the eye's scatter stands alone.
        typical_sd = float(self.regions.sd[change.region]) if timeline.freedom < 3 else None
        rate = line(timeline, values, typical_sd).rate()
        amount = rate.per_year * timeline.years_compared
        if change.is_step:
            before, after = np.split(values, [change.start - first])
            amount = after.mean() - np.median(before)
            # What was lost over earlier visits is no part of a sudden drop.
            amount = min(amount, after.mean() - before[-1], key=abs) if change.by_size else amount
        return LossFinding(
            kind=self.kind,
            measure=self.measure,
            where=self.names[change.region],
            status=status,
            course=Course.STEP if change.is_step else Course.TREND,
            since=self.days[change.start],
            until=self.days[count - 1],
            change=rounded(amount, 3),
            per_year=rounded(rate.per_year, 3),
            low=rounded(rate.low, 3),
            high=rounded(rate.high, 3),
            unit=self.unit,
            large_drop=change.is_large_drop,
            pattern=pattern,
        )


@dataclass(frozen=True, eq=False)
class SeriesAnalysis:
    """The analysis of one series of visits: its trend, its noisy exams and any losses found."""

    series: Series
    flags: dict[UUID, NoiseFlags]
    findings: list[LossFinding] = field(default_factory=list)
    look: Callable[[int], LossTest | None] | None = None
    describer: Describer | None = None
    change_map: ChangeMap | None = None
    prospects: Prospects | None = None


def untested(kind: Kind, exams: Sequence[Dated], used: Sequence[Dated]) -> Series:
    return Series(
        kind=kind,
        device=used[-1].device,
        first_visit=exams[0].day,
        last_visit=exams[-1].day,
        visits=len(visits_of(used)),
        exam_ids=tuple(exam.exam_id for exam in used),
        status=Progression.TOO_FEW_EXAMS,
        as_of=used[-1].acquired_at,
    )


def judged(
    series: Series, found: Conclusion, look: Callable[..., LossTest | None], timeline: Timeline
) -> Series:
    """Adds the progression status to a series. "No change" requires that loss is ruled out."""
    shortfall = series.shortfall
    if series.falling_rate and shortfall in _MILD_SHORTFALLS:
        shortfall = Shortfall.STEADY_FALL
    if (now := look(len(timeline))) and now.p_value <= ALPHA * now.hints_from:
        shortfall = shortfall or Shortfall.LOSS_NOT_EXCLUDED
    calm = Progression.TOO_FEW_EXAMS if shortfall else Progression.NO_CHANGE_DETECTED
    recent = look(len(timeline), start) if (start := timeline.recent.start) else None
    return replace(
        series,
        status=found.status or calm,
        p_value=found.p_value and rounded(found.p_value, 3),
        recent_p_value=rounded(recent.p_value, 3) if recent else None,
        shortfall=None if found.status else shortfall,
    )
