"""Analyses a series of optic disc scans: which are noisy, and whether the others show loss."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from statistics import fmean, median_low

import numpy as np

from app.analysis.progression.conclusion import LEAST_TO_REASSURE, conclude
from app.analysis.progression.discs import map_path, mismatch
from app.analysis.progression.discs.patches import RINGS, patches
from app.analysis.progression.discs.registration import Registered, register
from app.analysis.progression.discs.scan import Scan
from app.analysis.progression.discs.surface_change import SurfaceChange
from app.analysis.progression.evidence import LossTest
from app.analysis.progression.rates import line
from app.analysis.progression.series import Describer, SeriesAnalysis, judged, untested
from app.analysis.progression.timeline import Timeline, visits_of, years_of
from app.analysis.topography.morphology import SECTORS
from app.analysis.topography.subtypes import Placement
from app.domain.arrays import Bools, Floats, Ints
from app.domain.exam import Kind
from app.domain.history import NoiseFlags, NoisyReason, Rate, Shortfall

SURFACE, FAST_UM_PER_YEAR = "surface", 60.0

_FOLLOWED = "cup_radius_um"
_SECTOR_WIDTHS = np.array([(end - start) % 360 for start, end in SECTORS.values()])

Features = Mapping[str, float | None]


def analyse_scans(
    scans: Sequence[Scan], placements: Sequence[Placement], set_aside: Sequence[Scan], kinds: int
) -> SeriesAnalysis:
    """Tests one device's disc scans, oldest first, for loss. `set_aside` scans are not tested."""
    registered = _register(scans) if scans[1:] else None
    flags, counts = [NoiseFlags()], [True]
    if registered:
        flags, counts = _flags(scans, placements, registered)
    kept = [i for i, is_counted in enumerate(counts) if is_counted]
    used = [scans[i] for i in kept]
    visits = visits_of(used)
    days, years = [used[v[0]].day for v in visits], years_of(used)[[v[0] for v in visits]]
    features = [[used[i].morphology or {} for i in visit] for visit in visits]
    radii = [[r for each in visit if (r := each[_FOLLOWED])] for visit in features]
    others = [scan for scan, is_counted in zip(scans, counts, strict=True) if not is_counted]
    others += [scan for scan in set_aside if scan.is_comparable_with(scans[0])]
    path = tuple(median_low(placements[kept[i]].subtype for i in visit) for visit in visits)
    series = replace(
        untested(Kind.TOPOGRAPHY, scans, used),
        measure=SURFACE,
        shortfall=Shortfall.TOO_SHORT,
        path=path,
        pattern=map_path.pattern_of(path) if len(path) > 1 else None,
        followed=_FOLLOWED,
        by_visit={day: round(fmean(r), 1) for day, r in zip(days, radii, strict=True) if r},
        left_out={
            s.exam_id: round(r, 1) for s in others if (r := (s.morphology or {}).get(_FOLLOWED))
        },
        rates=feature_rates(years, features) if len(visits) > 3 else {},
    )
    by_exam = {scan.exam_id: flag for scan, flag in zip(scans, flags, strict=True)}
    if len(visits) < 2:
        return SeriesAnalysis(series, by_exam)

    # Registered again without the flagged scans, so that they have no say in the result.
    fitted = registered if registered and len(used) == len(scans) else _register(used)
    cup_radius_mm = float(np.median([*series.by_visit.values()] or 0)) / 1000
    change = SurfaceChange(years, visits, fitted, cup_radius_mm)
    regions = change.regions

    @cache
    def look(count: int, start: int = 0) -> LossTest | None:
        return (seen := change.look(count, start)) and seen.among(kinds)

    found = conclude(regions, look, has_whole=False)
    lost = list(regions.losses(found.gross)) if found.status else []
    start = min((max(each.start - 3 * each.is_step, 0) for each in lost), default=0)
    change_map, loss = change.locate(start, days[start], [each.region for each in lost])
    detectable = round(change.detectable_um_per_year(), 1)
    is_enough = detectable <= FAST_UM_PER_YEAR and len(visits) >= LEAST_TO_REASSURE
    shortfall = None if is_enough else Shortfall.TOO_SHORT
    # A scan that was refused, or seems another eye's, may yet show a very large loss.
    later = np.array([scan.day > days[-1] for scan in scans])
    if any(scan.looks_abnormal and scan.day > days[-1] for scan in set_aside) or (
        registered and later.any() and mismatch.has_sunk(registered, np.array(counts), later)
    ):
        shortfall = Shortfall.LATEST_TEST_DOUBTFUL
    series = replace(series, detectable_per_year=detectable, shortfall=shortfall, loss=loss)
    series = replace(series, smallest_detectable_um_per_year=detectable)
    series = judged(series, found, look, change.timeline)
    by_exam |= found.awaiting_a_repeat(used)
    # A wide patch spans sectors, so a loss is named by where the surface really sank.
    places = list(_places())
    for region in (each.region for each in lost if places[each.region] != "g"):
        if sunk := change.locate(start, days[start], [region])[1]:
            places[region] = sunk.sector
    describer = Describer(Kind.TOPOGRAPHY, SURFACE, "um", regions, places, regions.values, days)
    return SeriesAnalysis(series, by_exam, describer.findings(found), look, describer, change_map)


def feature_rates(years: Floats, visits: Sequence[Sequence[Features]]) -> dict[str, Rate]:
    """The yearly rate of change of each disc feature that was measured at three visits or more."""
    found = {}
    for name in visits[0][0]:
        values = [[v for scan in visit if (v := scan[name]) is not None] for visit in visits]
        if sum(measured := [bool(each) for each in values]) >= 3:
            means = np.array([sum(each) / len(each) for each in values if each])
            found[name] = line(Timeline.of_one_setup(years[measured]), means).rate()
    return found


@cache
def _places() -> list[str]:
    """Names the disc sector in which each tested area mostly lies. A ring is `g` (global)."""
    sectors = np.array(list(SECTORS))[(patches().sectors / _SECTOR_WIDTHS).argmax(axis=1)]
    return np.where(patches().family == RINGS, "g", sectors).tolist()  # type: ignore[no-any-return]


def _register(scans: Sequence[Scan]) -> Registered:
    return register([scan.field for scan in scans if scan.field])


def _flags(
    scans: Sequence[Scan], placements: Sequence[Placement], registered: Registered
) -> tuple[list[NoiseFlags], list[bool]]:
    """Flags noisy and misfiled disc scans, and says which scans count in the test for loss."""
    years = years_of(scans)
    visit = np.unique(years, return_inverse=True)[1]
    trusted = np.array([scan.overruled is False for scan in scans])
    foreign = mismatch.other_eyes(registered, visit, trusted)
    unlike = mismatch.unlike_neighbours(registered, visit, years, ~foreign)
    on_map = map_path.strays(placements, visit, np.ones_like(foreign))
    # A scan that only a misfiled neighbour makes look odd is sound.
    among_own = map_path.strays(placements, visit, ~foreign) if foreign.any() else on_map
    latest, found = visit[~foreign].max(), []
    for i in range(len(scans)):
        reasons = (*[NoisyReason.UNLIKE_NEIGHBOURS] * int(unlike[i]), *among_own[i])
        if foreign[i]:
            found.append((NoiseFlags(True, (NoisyReason.ANOTHER_EYE, *on_map[i])), False))
        elif trusted[i] or not reasons:
            found.append((NoiseFlags(), True))
        else:
            is_loss = _is_part_of_a_loss(registered, i, visit, ~foreign)
            if visit[i] == latest:
                found.append((NoiseFlags(unconfirmed=True), is_loss))
            else:
                found.append((NoiseFlags() if is_loss else NoiseFlags(True, reasons), is_loss))
    return [flags for flags, _ in found], [counts for _, counts in found]


def _is_part_of_a_loss(registered: Registered, scan: int, visit: Ints, used: Bools) -> bool:
    """True if an outlying scan shows real loss: the disc's surface dropped, and stayed down."""
    days, own = np.unique(visit[used]), np.arange(len(visit)) == scan
    earlier = used & np.isin(visit, days[days < visit[scan]][-3:])
    later = used & np.isin(visit, days[days > visit[scan]][:1])
    if not earlier.any():
        # Nothing came before to vouch for it, so the loss must be plain.
        return mismatch.has_sunk(registered, own, later, ratio=2.2)
    lasts = not later.any() or (
        mismatch.has_sunk(registered, earlier, later)
        and not mismatch.has_sunk(registered, later, own)
    )
    return lasts and mismatch.has_sunk(registered, earlier, own)
