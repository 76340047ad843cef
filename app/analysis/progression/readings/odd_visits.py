"""Finds noisy exams: exams whose values disagree with both earlier and later visits.

Glaucoma never improves, so a true value lies between the earlier and the later values. An exam is
never called noisy only because it is worse than the earlier exams.
"""

import numpy as np

from app.analysis.progression.readings.measures import FIELD, Measure
from app.analysis.progression.readings.noise import Noise
from app.analysis.progression.readings.runs import Run
from app.analysis.progression.timeline import UNRELATED, years_of
from app.domain.arrays import Floats
from app.domain.history import NoiseFlags, NoisyReason

# The least RMS departure that counts, in units of typical noise, and its ratio to the usual one.
_ODD_FIELD, _ODD_RING = (2.0, 2.5), (2.2, 3.0)
_NEIGHBOURS = 2


def odd_visits(run: Run, noise: Noise) -> list[NoiseFlags]:
    """Flags the noisy exams in a series. Exams from unrelated devices are judged separately."""
    found, years = [NoiseFlags()] * len(run.readings), years_of(run.readings)
    groups = run.setups if run.offset_sd == UNRELATED else 0 * run.setups
    for group in np.unique(groups):
        own = np.flatnonzero(groups == group)
        noise_flags = flags_among(run.measure, noise, years[own], run.by_reading[own])
        for i, flags in zip(own.tolist(), noise_flags, strict=True):
            if run.readings[i].overruled is None:
                found[i] = flags
    return found


def flags_among(measure: Measure, noise: Noise, years: Floats, values: Floats) -> list[NoiseFlags]:
    days, visit = np.unique(years, return_inverse=True)
    if len(days) < 3:
        return [NoiseFlags()] * len(values)
    own = measure.sign * values
    # Each visit's best and worst values, with unknown visits before the first and after the last.
    starts, unknown = np.searchsorted(visit, range(len(days))), ((_NEIGHBOURS,), (0,))
    beside = visit[:, None] + np.delete(np.arange(2 * _NEIGHBOURS + 1), _NEIGHBOURS)
    best, worst = (
        pick.reduce(np.pad(pick.reduceat(own, starts), unknown, constant_values=np.nan)[beside], 1)
        for pick in (np.fmax, np.fmin)
    )
    above, below = np.maximum(own - best, 0), np.maximum(worst - own, 0)
    sd = noise.sd_at(values + measure.sign * (below - above) / 2)
    better, worse = (np.sqrt(((each / sd) ** 2).mean(axis=1)) for each in (above, below))
    least, ratio = _ODD_FIELD if measure is FIELD else _ODD_RING
    apart = np.hypot(better, worse)
    inner = apart[(visit > 0) & (visit < len(days) - 1)]
    bound = max(least, ratio * float(np.quantile(inner, 0.4)) if len(inner) >= 3 else 0)
    return [
        _flags(b / bound, w / bound, is_first=n == 0, is_last=n == len(days) - 1)
        for b, w, n in zip(better, worse, visit, strict=True)
    ]


def _flags(better: float, worse: float, *, is_first: bool, is_last: bool) -> NoiseFlags:
    """Flags an exam that is much better or much worse than the visits around it.

    `better` and `worse` are those differences, scaled so that ordinary noise stays under 1.
    """
    if is_last:
        if min(better, worse) > 1 and better > worse / 2:
            return NoiseFlags(True, (NoisyReason.ANOTHER_EYE,))
        return NoiseFlags(unconfirmed=bool(better > max(1, worse)))
    is_odd = worse > max(1, better / 2) if is_first else np.hypot(better, worse) > 1
    return NoiseFlags(True, (NoisyReason.UNLIKE_NEIGHBOURS,)) if is_odd else NoiseFlags()
