"""One series: which of its scans are noisy, and whether the rest show progression."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median_low
from uuid import UUID

import numpy as np

from app.analysis.progression import map_path, mismatch
from app.analysis.progression.joint import conclude
from app.analysis.progression.patches import patches
from app.analysis.progression.permutation import ALPHA, MIN_VISITS, Measures, trend
from app.analysis.progression.rates import pattern_of, rates
from app.analysis.progression.registration import Registered, register
from app.analysis.progression.scans import Dated, Scan, visits_of, years_of
from app.analysis.progression.subtypes import Placement
from app.analysis.progression.surface_change import SurfaceChange, surface_change
from app.domain.arrays import Floats
from app.domain.exam import Kind
from app.domain.history import ChangeMap, NoisyReason, Progression, Series, Standing

_FOLLOWED = "cup_radius_um"


@dataclass(frozen=True, eq=False)
class SeriesAnalysis:
    """It has `measures` if it has enough visits to be tested."""

    series: Series
    flags: dict[UUID, Standing]
    measures: Measures | None = None
    change_map: ChangeMap | None = None


def untested(kind: Kind, exams: Sequence[Dated], used: Sequence[Dated]) -> Series:
    return Series(
        kind=kind,
        device=exams[0].device,
        first_visit=exams[0].day,
        last_visit=exams[-1].day,
        visits=len(visits_of(used)),
        exam_ids=tuple(exam.exam_id for exam in used),
        status=Progression.TOO_FEW_EXAMS,
        as_of=used[-1].acquired_at,
    )


def concluded(series: Series, measures: Measures) -> Series:
    found, recent = conclude([measures]), measures.recent_start
    lately = float(f"{trend(measures.visits(slice(recent, None))).p_value:.3g}") if recent else None
    p_value = float(f"{found.p_value:.3g}")
    return replace(series, status=found.status, p_value=p_value, recent_p_value=lately)


def analyse_series(scans: Sequence[Scan], placements: Sequence[Placement]) -> SeriesAnalysis:
    """`scans` are in order and usable, and no clinician has set them aside."""
    registered = _register(scans) if scans[1:] else None
    flags = _flags(scans, placements, registered) if registered else [Standing()]
    kept = [i for i, flag in enumerate(flags) if not (flag.noisy or flag.unconfirmed)]
    used = [scans[i] for i in kept]
    visits = visits_of(used)
    years = years_of(used)[[visit[0] for visit in visits]]
    path = tuple(median_low(placements[kept[i]].subtype for i in visit) for visit in visits)
    radii = {
        used[v[0]].day: [r for i in v if (r := (used[i].morphology or {})[_FOLLOWED])]
        for v in visits
    }
    series = replace(
        untested(Kind.TOPOGRAPHY, scans, used),
        path=path,
        pattern=pattern_of(path) if len(path) > 1 else None,
        followed=_FOLLOWED,
        by_visit={day: round(fmean(each), 1) for day, each in radii.items() if each},
    )
    by_exam = {scan.exam_id: flag for scan, flag in zip(scans, flags, strict=True)}
    if len(visits) < MIN_VISITS:
        return SeriesAnalysis(series, by_exam)

    # Registered again without the flagged scans, so that they have no say in the result.
    change = _change(
        years, visits, registered if registered and len(used) == len(scans) else _register(used)
    )
    measures = Measures(years, change.measures, patches().weights, patches().sectors, True)
    found = trend(measures)
    since = used[visits[found.start][0]].day
    change_map, loss = change.locate(found, since, significant=found.p_value <= ALPHA)
    series = replace(
        concluded(series, measures),
        smallest_detectable_um_per_year=round(change.smallest_detectable_um_per_year(), 1),
        loss=loss,
        rates=rates(years, [[used[i].morphology or {} for i in visit] for visit in visits]),
    )
    return SeriesAnalysis(series, by_exam, measures, change_map)


def _register(scans: Sequence[Scan]) -> Registered:
    return register([scan.field for scan in scans if scan.field])


def _flags(
    scans: Sequence[Scan], placements: Sequence[Placement], registered: Registered
) -> list[Standing]:
    years = years_of(scans)
    visit = np.unique(years, return_inverse=True)[1]
    trusted = np.array([scan.overruled is False for scan in scans])
    foreign = mismatch.other_eyes(registered, visit, trusted)
    unlike = mismatch.unlike_neighbours(registered, visit, years, ~foreign)
    on_map = map_path.strays(placements, visit, np.ones_like(foreign))
    # A scan that only a misfiled neighbour makes look odd is sound.
    among_own = map_path.strays(placements, visit, ~foreign) if foreign.any() else on_map
    latest, flags = visit[~foreign].max(), []
    for i in range(len(scans)):
        if foreign[i]:
            flags.append(Standing(True, (NoisyReason.ANOTHER_EYE, *on_map[i])))
            continue
        reasons = (
            () if trusted[i] else (*[NoisyReason.UNLIKE_NEIGHBOURS] * int(unlike[i]), *among_own[i])
        )
        if reasons and visit[i] == latest:
            flags.append(Standing(unconfirmed=True))
        else:
            flags.append(Standing(bool(reasons), reasons))
    return flags


def _change(years: Floats, visits: list[list[int]], registered: Registered) -> SurfaceChange:
    """The scans of one day are averaged: they share that day's errors, and count once."""
    counts = np.array([registered.known[visit].sum(axis=0) for visit in visits])
    sums = np.array([(registered.heights_um[v] * registered.known[v]).sum(axis=0) for v in visits])
    return surface_change(years, sums / np.maximum(counts, 1), counts > 0, registered.template_um)
