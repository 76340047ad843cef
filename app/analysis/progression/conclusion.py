"""Decides from a series' latest visits whether progression is possible or likely."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from uuid import UUID

from app.analysis.progression.evidence import LossTest
from app.analysis.progression.regions import Change, Regions
from app.analysis.progression.timeline import Dated, visits_of
from app.domain.history import NoiseFlags, Progression

ALPHA, _STRONG = 0.05, 0.02
LEAST_TO_REASSURE = 3  # With two visits, one poor baseline would hide any loss.
_LOOKS_BACK, _SWITCHES_BACK = 4, 3


@dataclass(frozen=True)
class Conclusion:
    """The verdict on a series of visits: possible or likely progression, or None for no loss.

    A loss found before a change of device still counts. `visits` then says how many visits the
    verdict rests on, and `latest` holds the verdict on all of them.
    """

    status: Progression | None
    p_value: float | None
    visits: int
    gross: Change | None = None
    latest: "Conclusion | None" = None

    def awaiting_a_repeat(self, used: Sequence[Dated]) -> dict[UUID, NoiseFlags]:
        """Flags the latest visit's exams as unconfirmed if they show a sudden large loss."""
        gross, (*earlier, last) = (self.latest or self).gross, visits_of(used)
        if not (gross and gross.is_large_drop and gross.start == len(earlier)):
            return {}
        return {used[i].exam_id: NoiseFlags(unconfirmed=used[i].overruled is None) for i in last}


def status_of(looks: Iterator[LossTest | None]) -> Progression | None:
    """Grades progression as possible or likely, from the p-value for loss at each recent visit.

    It is possible if the last p-value is significant. It is likely if the p-values have been
    significant for several visits in a row, and one after the first was very low.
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
    regions: Regions, look: Callable[[int], LossTest | None], *, has_whole: bool = True
) -> Conclusion:
    """Decides whether a series shows progression. Loss found on an earlier device still counts.

    `look(n)` must test the first n visits for loss, or return None if they cannot be compared.
    """
    timeline = regions.timeline
    counts = [len(timeline), *timeline.switches[::-1][:_SWITCHES_BACK]]
    found = [_judge(regions.until(count), look, has_whole) for count in counts]
    gravest = max(found, key=lambda each: each.status.gravity if each.status else 0)
    return gravest if gravest is found[0] else replace(gravest, latest=found[0])


def _judge(regions: Regions, look: Callable[[int], LossTest | None], has_whole: bool) -> Conclusion:
    count, gross = len(regions.timeline), regions.large_drop()
    status, now = status_of(map(look, range(count, 1, -1))), look(count)
    far = regions.large_overall_fall() if has_whole else None
    gross = gross if gross and (status or far or gross.stands_alone) else None
    # A drop from a single first visit may only mean that this visit was too good.
    is_sure = gross and gross.is_sure and (gross.stands_alone or (status and gross.start > 1))
    if is_sure or (now and now.p_value <= _STRONG and regions.stays_far_down()):
        status = Progression.LIKELY
    if status is None and (gross := gross or far):
        status = Progression.POSSIBLE
    if status is Progression.LIKELY and regions.is_seen_once(main := next(regions.losses(gross))):
        # One bad test confirms nothing, however bad it is.
        status = _judge(regions.until(main.start), look, has_whole).status or Progression.POSSIBLE
    return Conclusion(status, now.p_value if now else None, count, gross)
