"""One series of fields or RNFL scans: which are noisy, and whether the rest show progression."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from app.analysis.fields import grids
from app.analysis.fields.assessment import why_no_norms
from app.analysis.fields.norms import FieldNorms
from app.analysis.progression import rates
from app.analysis.progression.mismatch import contrasts, limit
from app.analysis.progression.permutation import ALPHA, MIN_VISITS
from app.analysis.progression.pointwise import pointwise, poplr
from app.analysis.progression.readings import NORMAL_AGEING, Reading, measures_of, typical_noise
from app.analysis.progression.scans import visits_of, years_of
from app.analysis.progression.series import SeriesAnalysis, concluded, untested
from app.analysis.topography.morphology import SECTORS
from app.domain.arrays import Floats
from app.domain.exam import Kind
from app.domain.history import NoisyReason, PointSlope, Progression, Series, Standing

# The least RMS difference that counts, in units of typical noise, and its ratio to the usual one.
_UNLIKE = {Kind.VISUAL_FIELD: (2.2, 1.6), Kind.OCT: (3.0, 2.2)}
_BANDS = {"fast": -2.0, "moderate": -1.0, "slow": 0.0}


def analyse_readings(readings: Sequence[Reading], norms: FieldNorms) -> SeriesAnalysis:
    """`readings` are in order and usable, and no clinician has set them aside."""
    flags = dict(zip((each.exam_id for each in readings), _flags(readings), strict=True))
    used = [each for each in readings if flags[each.exam_id] == Standing()]
    visits, first = visits_of(used), readings[0]
    years = years_of(used)[[visit[0] for visit in visits]]
    values = np.array([np.mean([used[i].vector for i in visit], axis=0) for visit in visits])
    summaries, ageing = _summaries(used, years, values, norms)
    whole = next(iter(summaries))
    series = replace(
        untested(first.kind, readings, used),
        layout=" ".join(filter(None, [first.layout, first.measurement.strategy])),
        followed=whole,
        by_visit={
            used[v[0]].day: round(float(y), 2)
            for v, y in zip(visits, summaries[whole], strict=True)
        },
    )
    if len(visits) < MIN_VISITS:
        return SeriesAnalysis(series, flags)
    measures = measures_of(first, years, values)
    series = replace(
        concluded(series, measures),
        rates={name: rates.rate(years, each, ageing) for name, each in summaries.items()},
        projection=rates.projection(years, summaries[whole], first.kind, whole),
    )
    if first.kind is Kind.VISUAL_FIELD:
        series = _with_field_findings(series, first, years, values)
    return SeriesAnalysis(series, flags, measures)


def ages_of(readings: Sequence[Reading], years: Floats) -> Floats | None:
    """From the ages that were stated, which may be few and in whole years."""
    stated = zip(readings, years_of(readings), strict=True)
    offsets = [age - year for r, year in stated if (age := r.measurement.age_years) is not None]
    return years + float(np.median(offsets)) if offsets else None


def _summaries(
    used: Sequence[Reading], years: Floats, values: Floats, norms: FieldNorms
) -> tuple[dict[str, Floats], float]:
    """The global value and then the sectors', by visit; and their change in normal ageing."""
    first, ages = used[0], ages_of(used, years)
    ageing, sectors, whole = NORMAL_AGEING[first.kind], first.sectors, values @ first.shares
    if first.kind is Kind.OCT:
        return {"rnfl_g_um": whole} | dict(
            zip(map(str, first.values), values.T, strict=True)
        ), ageing
    stem = "sensitivity"
    if ages is not None and not why_no_norms(first.measurement, ages[0]):
        places = list(first.values)
        found = norms.deviations(values[:, [places.index(p) for p in grids.PLACES]], ages)
        stem, ageing, whole = "md", 0.0, found.md_db
        values, sectors = found.total_db, grids.sectors_of(grids.PLACES)
    parts = zip(SECTORS, sectors.T, strict=True)
    by_sector = {f"{stem}_{s}_db": values @ part / part.sum() for s, part in parts if part.any()}
    return {f"{stem}_db": whole, **by_sector}, ageing


def _with_field_findings(series: Series, like: Reading, years: Floats, db: Floats) -> Series:
    places, rate = grids.sensitivities(like.measurement), series.rates[series.followed or ""]
    slopes = zip(places, *pointwise(years, db), strict=True)
    is_real = rate.beyond_ageing or (series.recent_p_value or 1) <= ALPHA
    shown = is_real and series.status in (Progression.POSSIBLE, Progression.LIKELY)
    # Years of old stability must not make a fast loss look slow.
    lately = series.projection.per_year if series.projection and shown else np.inf
    bands = (name for name, bound in _BANDS.items() if lately <= bound)
    return replace(
        series,
        poplr_p_value=float(f"{poplr(years, db)[1]:.3g}"),
        points=tuple(PointSlope(*at, round(s, 2), float(f"{p:.2g}")) for at, s, p in slopes),
        rate_band=next(bands, None),
    )


def _flags(readings: Sequence[Reading]) -> list[Standing]:
    """Glaucoma does not heal, so a latest test that is much better in places is flagged at once."""
    years, values = years_of(readings), np.array([each.vector for each in readings])
    days, rank = np.unique(years, return_inverse=True)
    if len(days) < 3:
        return [Standing()] * len(readings)
    noise = typical_noise(readings[0].kind, np.median(values, axis=0, keepdims=True))
    apart, better = np.zeros((2, len(readings)))
    for i in range(len(readings)):
        near, rows = contrasts(i, rank, years)
        differences = rows @ values[near] / noise
        apart[i] = np.sqrt((differences**2).mean(axis=1).min())
        better[i] = np.sqrt((np.minimum(differences, 0) ** 2).mean(axis=1).min())
    bound = limit(apart, *_UNLIKE[readings[0].kind])
    # Damaged points are noisy, so two tests after a sudden loss agree only roughly on it.
    change = np.sqrt((((values - np.median(values, axis=0)) / noise) ** 2).mean(axis=1))
    odd = (apart > np.maximum(bound, 0.6 * change)) & [each.overruled is None for each in readings]
    waiting = (rank == rank.max()) & (better < 0.8 * bound)
    flagged = Standing(True, (NoisyReason.UNLIKE_NEIGHBOURS,))
    marks = zip(odd, waiting, strict=True)
    return [(Standing(unconfirmed=True) if w else flagged) if o else Standing() for o, w in marks]
