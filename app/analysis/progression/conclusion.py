"""From the evidence at a series' latest visits to its status."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, takewhile

from app.analysis.progression.evidence import Look
from app.analysis.progression.regions import Change, Regions
from app.domain.history import Progression

ALPHA, _STRONG = 0.05, 0.02

_LOOKS_BACK, _SWITCHES_BACK = 4, 3


@dataclass(frozen=True)
class Conclusion:
    """What the first `visits` of a series show. With no loss, `status` is None.

    If that is not the whole series, `latest` is what the whole shows.
    """

    status: Progression | None
    p_value: float | None
    visits: int
    gross: Change | None = None
    latest: "Conclusion | None" = None


def status_of(looks: Iterator[Look | None]) -> Progression | None:
    """The status, from the looks at the latest visit, the one before, and so on as needed.

    A loss is likely once it has shown at one visit and strongly at the next, and ever since.
    """
    showing = takewhile(lambda look: look and look.p_value <= ALPHA, islice(looks, _LOOKS_BACK + 1))
    if (later := next(showing, None)) is None:
        return None
    for earlier in showing:
        if later and later.p_value <= later.confirms_from:
            return Progression.LIKELY
        later = earlier
    return Progression.POSSIBLE


def conclude(
    regions: Regions, look: Callable[[int], Look | None], *, has_whole: bool = True
) -> Conclusion:
    """A series' status. A loss seen on one device or strategy stands, whatever the next reads.

    `look` gives the evidence of the first so many visits, if they allow a comparison.
    """
    timeline = regions.timeline
    counts = [len(timeline), *timeline.switches[::-1][:_SWITCHES_BACK]]
    found = [_at(regions.until(count), look, has_whole) for count in counts]
    gravest = max(found, key=lambda each: each.status.gravity if each.status else 0)
    return gravest if gravest is found[0] else replace(gravest, latest=found[0])


def _at(regions: Regions, look: Callable[[int], Look | None], has_whole: bool) -> Conclusion:
    count, gross = len(regions.timeline), regions.large_drop()
    status, now = status_of(map(look, range(count, 1, -1))), look(count)
    far = regions.far_fall() if has_whole else None
    gross = gross if gross and (status or far or gross.stands_alone) else None
    # A drop from a single first visit may only mean that this visit was too good.
    is_sure = gross and gross.is_sure and (gross.stands_alone or (status and gross.start > 1))
    if is_sure or (now and now.p_value <= _STRONG and regions.stays_far_down()):
        status = Progression.LIKELY
    if status is None and (gross := gross or far):
        status = Progression.POSSIBLE
    if status is Progression.LIKELY and regions.is_seen_once(main := next(regions.losses(gross))):
        # One bad test confirms nothing, however bad it is.
        status = _at(regions.until(main.start), look, has_whole).status or Progression.POSSIBLE
    return Conclusion(status, now.p_value if now else None, count, gross)
