"""One answer for the eye, from those of its series that are current."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from uuid import UUID

from app.analysis.progression.joint import Conclusion, conclude
from app.analysis.progression.series import SeriesAnalysis
from app.domain.exam import Kind
from app.domain.history import EyeStatus, KindStatus, Progression

_STALE_GRID, _STALE_KIND = timedelta(days=2 * 365), timedelta(days=5 * 365)
_CHANGING = Progression.POSSIBLE, Progression.LIKELY
_NAMES = {Kind.TOPOGRAPHY: "the disc", Kind.OCT: "the RNFL", Kind.VISUAL_FIELD: "the field"}
_SAYS = {
    Progression.TOO_FEW_EXAMS: "Too few comparable visits to judge progression",
    Progression.NO_CHANGE_DETECTED: "No progression detected",
    Progression.POSSIBLE: "Possible progression, to be confirmed",
    Progression.LIKELY: "Likely progression",
}


@dataclass(frozen=True)
class Finding:
    """Exams that show likely progression. One that does not `raise_alert` can only keep one up."""

    exam_ids: tuple[UUID, ...]
    kinds: tuple[Kind, ...]
    raises_alert: bool


def current(series: Sequence[SeriesAnalysis], baselines: Sequence[date]) -> list[SeriesAnalysis]:
    """Each line's latest series since the baseline."""
    latest: dict[object, SeriesAnalysis] = {}
    for each in series:
        if each.series.first_visit >= max(baselines, default=date.min):
            latest[each.series.line] = each
    newest = {each.series.kind: each.series.last_visit for each in series}
    return [
        s for s in latest.values() if newest[s.series.kind] - s.series.last_visit <= _STALE_GRID
    ]


def status_of(series: Sequence[SeriesAnalysis]) -> EyeStatus:
    """A kind that ends five years before another keeps its own status, and has no say."""
    if not series:
        return EyeStatus(summary=f"{_SAYS[Progression.TOO_FEW_EXAMS]}.")
    kinds = dict.fromkeys(each.series.kind for each in series)
    by_kind = {kind: _kind_status([s for s in series if s.series.kind is kind]) for kind in kinds}
    joined = _joined(series)
    if (found := _conclusion(joined)) is None:
        as_of = max(filter(None, (each.as_of for each in by_kind.values())))
        return EyeStatus(
            as_of=as_of, by_kind=by_kind, summary=f"{_SAYS[Progression.TOO_FEW_EXAMS]}."
        )
    tested = tuple(dict.fromkeys(each.series.kind for each in joined))
    changing = found.status in _CHANGING
    others = tuple(k for k in tested if (by_kind[k].status in _CHANGING) != changing)
    words = f"{_SAYS[found.status]}, from {_listed(tested)}."
    if others:
        words += (
            f" Taken alone, {_listed(others)} would show {'no' if changing else 'some'} change."
        )
    as_of = max(filter(None, (each.series.as_of for each in joined)))
    p_value = float(f"{found.p_value:.3g}")
    return EyeStatus(
        found.status, p_value, as_of, by_kind, words, tested, others, found.agreeing_sectors
    )


def findings(
    series: Sequence[SeriesAnalysis],
    now: Sequence[SeriesAnalysis],
    status: EyeStatus,
    baselines: Sequence[date],
) -> list[Finding]:
    """A new device or baseline undoes no finding, so earlier ones are worked out too."""
    joined = _joined(now)
    found = [_finding(joined, True)] if status.status is Progression.LIKELY else []
    likely = (each for each in series if each.series.status is Progression.LIKELY)
    found += [_finding([each], each not in joined) for each in likely]
    for start, end in pairwise([date.min, *sorted(set(baselines)), date.max]):
        epoch = [s for s in series if s.measures and start <= s.series.first_visit < end]
        if epoch[1:] and set(epoch) != set(joined):
            earlier = _conclusion(epoch)
            found += (
                [_finding(epoch, False)] if earlier and earlier.status is Progression.LIKELY else []
            )
    return found


def _joined(series: Sequence[SeriesAnalysis]) -> list[SeriesAnalysis]:
    tested = [each for each in series if each.measures]
    newest = max((each.series.last_visit for each in tested), default=date.min)
    return [s for s in tested if newest - s.series.last_visit <= _STALE_KIND]


def _conclusion(series: Sequence[SeriesAnalysis]) -> Conclusion | None:
    tested = [(each.series, each.measures) for each in series if each.measures]
    if len(tested) <= 1:
        return next((Conclusion(s.status, s.p_value or 1, ()) for s, _ in tested), None)
    function = [measures for s, measures in tested if s.kind is Kind.VISUAL_FIELD]
    return conclude([measures for _, measures in tested if measures not in function], function)


def _kind_status(series: Sequence[SeriesAnalysis]) -> KindStatus:
    as_of = max(filter(None, (each.series.as_of for each in series)))
    if (found := _conclusion(series)) is None:
        return KindStatus(as_of=as_of)
    return KindStatus(found.status, float(f"{found.p_value:.3g}"), as_of)


def _finding(series: Sequence[SeriesAnalysis], raises_alert: bool) -> Finding:
    exam_ids = tuple(exam_id for each in series for exam_id in each.series.exam_ids)
    return Finding(exam_ids, tuple(sorted({each.series.kind for each in series})), raises_alert)


def _listed(kinds: Sequence[Kind]) -> str:
    *rest, last = (_NAMES[kind] for kind in kinds)
    return f"{', '.join(rest)} and {last}" if rest else last
