"""Finds misfiled or noisy disc scans, by comparing all of an eye's scans after alignment."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import connected_components

from app.analysis.progression.discs.registration import Registered, effects_of_movement, register
from app.analysis.topography.wide_field import R_MM, X_MM, Y_MM, WideField
from app.domain.arrays import Bools, Floats, Ints

_HOURS = [(R_MM > 0.7) & (np.arctan2(Y_MM, X_MM) // (np.pi / 6) % 12 == h) for h in range(12)]
_DISC = R_MM < 1.5
_TREND_VISITS = 6
_HOURS_KEPT = 8

# The least difference that counts, in um, and how many times the series' usual one it must be.
_ANOTHER_EYE = 20.0, 1.33
_UNLIKE = 15.0, 1.25
_UNLIKE_LOCALLY = 30.0, 1.5
_PLAINLY_UM, _BESIDE_A_NOTCH = 30.0, 1.1
_NOTCH_RATIO = 2.3
"""A sunken area is a rim notch if it sank this many times more than the rest of the disc moved."""


def other_eyes(registered: Registered, visit: Ints, trusted: Bools) -> Bools:
    """Finds disc scans that seem to be of another eye, because they do not match most visits.

    A scan joins a group if it matches any member, so a slowly changing disc stays in one group. The
    group with the most visits is taken to be the eye on record.
    """
    distance = _distances(registered)
    to_nearest = np.where(visit != visit[:, None], distance, np.inf).min(axis=1)
    # Two visits cannot show what is usual.
    bound = _limit(to_nearest, *_ANOTHER_EYE) if visit.max() >= 2 else _PLAINLY_UM
    foreign = _outvoted(distance <= bound, visit, trusted)
    # A deep notch drags the registration, and then the whole surface seems to differ.
    heights, notched = registered.heights_um.copy(), np.zeros_like(foreign)
    for scan in np.flatnonzero(foreign).tolist():
        is_later = visit[scan] >= np.median(visit[~foreign])
        if (fitted := _fitted_beside_a_notch(registered, scan, ~foreign, is_later)) is not None:
            heights[scan], notched[scan] = fitted, True
    if not notched.any():
        return foreign
    refitted = _distances(replace(registered, heights_um=heights))
    wider_bound = bound * (_BESIDE_A_NOTCH if visit.max() >= 2 else 1)
    matches = (refitted <= wider_bound) & notched[:, None] & ~foreign
    return _outvoted((distance <= bound) | matches, visit, trusted)


def fits_as_filed(own: WideField, scan: WideField) -> tuple[bool, bool]:
    """Returns whether two scans show the same disc, and whether the second has a new rim notch.

    A patient's two discs are often mirror images. To exclude the other eye, the second scan must
    match clearly better than its own mirror image does.
    """
    pair = register([own, scan])
    distance = _distances(pair)[0, 1]
    fitted = _fitted_beside_a_notch(pair, 1, np.array([True, False]), is_later=True)
    if fitted is not None:
        refitted = replace(pair, heights_um=np.array([pair.heights_um[0], fitted]))
        distance = min(distance, _distances(refitted)[0, 1])
    mirrored = register([own, WideField(scan.heights_um[:, ::-1], scan.known[:, ::-1])])
    limit = min(_PLAINLY_UM, _distances(mirrored)[0, 1] / _UNLIKE[1])
    # A registration that runs away leaves nothing to differ.
    overlaps = pair.known[:, _DISC].all(axis=0).mean() > 0.5
    return bool(overlaps and distance < limit), fitted is not None


def _outvoted(matches: Bools, visit: Ints, trusted: Bools) -> Bools:
    _, group = connected_components(matches, directed=False)
    votes = np.bincount(group, 1 / np.bincount(visit)[visit] + trusted)
    # Groups are numbered by their first scan, so the earlier one wins a tie.
    own = np.flatnonzero(votes >= votes.max() - 1e-9)[0]
    return np.asarray((group != own) & ~np.isin(group, group[trusted]))


def _fitted_beside_a_notch(
    registered: Registered, scan: int, others: Bools, is_later: bool
) -> Floats | None:
    """Aligns a disc scan again, ignoring its most sunken area, in case that area is a rim notch.

    Returns the aligned heights, or None if the area does not stand out enough to be a notch.
    """
    heights = registered.heights_um[scan]
    reference = np.median(registered.heights_um[others], axis=0)
    known = registered.known[scan] & registered.known[others].any(axis=0)
    weights, sign = known * np.sqrt(registered.noise_weights()), 1 if is_later else -1
    deepest = (_smoothed(sign * (heights - reference) * weights)).argmin()
    beside = weights * (np.hypot(X_MM - X_MM[_DISC][deepest], Y_MM - Y_MM[_DISC][deepest]) > 0.8)
    effects = effects_of_movement(reference)
    design, wanted = (effects * beside).reshape(len(effects), -1).T, (heights - reference) * beside
    fitted = heights - np.tensordot(np.linalg.lstsq(design, wanted.ravel())[0], effects, axes=1)
    change = _smoothed(sign * (fitted - reference) * weights)
    is_notch = -change.min() > _NOTCH_RATIO * np.abs(change[beside[_DISC] > 0]).max(initial=1)
    return np.asarray(fitted) if is_notch else None


def _smoothed(change_um: Floats) -> Floats:
    """Blurs a map of height change to about a rim notch's width. Returns only the disc's pixels."""
    return np.asarray(ndimage.gaussian_filter(change_um, 2)[_DISC])


def unlike_neighbours(registered: Registered, visit: Ints, years: Floats, used: Bools) -> Bools:
    """Finds disc scans that differ from both earlier and later visits, and from the eye's trend.

    Real change is not flagged: a sudden change persists, and a steady change follows the trend.
    """
    odd = np.zeros_like(used)
    days, rank = np.unique(visit[used], return_inverse=True)
    if len(days) < 3:
        return odd
    known = registered.known[used]
    weighted = (registered.heights_um[used] - registered.template_um) * known
    weighted *= np.sqrt(registered.noise_weights())
    patchy = ndimage.gaussian_filter(weighted, (0, 2, 2))[:, _DISC]
    overall, local = np.zeros((2, len(rank)))
    for i in range(len(rank)):
        near, rows = _contrasts(i, rank, years[used])
        overall[i] = np.sqrt(((rows @ weighted[near][:, known[i]]) ** 2).mean(axis=1).min())
        local[i] = np.abs(rows @ patchy[near]).max(axis=1).min()
    # New walls are noisy, so two scans after a change agree only roughly on it.
    change = np.sqrt((weighted**2).sum(axis=(1, 2)) / known.sum(axis=(1, 2)))
    local_change = np.abs(patchy).max(axis=1)
    odd[used] = (overall > np.maximum(_limit(overall, *_UNLIKE), 0.75 * change)) | (
        local > np.maximum(_limit(local, *_UNLIKE_LOCALLY), 0.65 * local_change)
    )
    return odd


def has_sunk(registered: Registered, earlier: Bools, later: Bools, ratio: float = 1.3) -> bool:
    """True if the disc's surface sank between two sets of scans, far more than it rose anywhere."""
    before, after = (np.median(registered.heights_um[each], axis=0) for each in (earlier, later))
    known = registered.known[earlier | later].all(axis=0)
    change = _smoothed((after - before) * known * np.sqrt(registered.noise_weights()))
    return bool(-change.min() > max(ratio * change.max(), _UNLIKE_LOCALLY[0]))


def _contrasts(scan: int, rank: Ints, years: Floats) -> tuple[Ints, Floats]:
    """Builds the comparisons that test whether one disc scan is an outlier.

    Returns the indices of the scan and of the scans nearest in time, and a matrix of weights over
    them. Each row subtracts the scan from one neighbour, or from the neighbours' trend line.
    """
    apart = np.abs(rank - rank[scan])
    first = np.clip(rank[scan] - _TREND_VISITS // 2, 0, max(rank.max() - _TREND_VISITS, 0))
    others = np.flatnonzero((apart > 0) & (rank >= first) & (rank <= first + _TREND_VISITS))
    rows = np.eye(len(others))[apart[others] <= 2]
    rows = np.column_stack([-np.ones(len(rows)), rows])
    if len(set(rank[others])) >= 3:
        times = years[others] - years[scan]
        centred = times - times.mean()
        # The weights that give the least-squares line's height at the scan's own time.
        line = 1 / len(times) - times.mean() * centred / (centred @ centred)
        rows = np.vstack([rows, np.append(-1, line) * np.sqrt(2 / (1 + min(line @ line, 2)))])
    return np.append(scan, others), rows


def _limit(distances: Floats, least_um: float, ratio: float) -> float:
    """How much a disc scan may differ from the eye's others, in um, before it is an outlier.

    The limit is higher if the eye's scans are noisy.
    """
    usual = float(np.median(distances))
    return max(least_um, ratio * usual, usual + 4 * float(np.median(np.abs(distances - usual))))


def _distances(registered: Registered) -> Floats:
    """The RMS height difference between each pair of an eye's disc scans, outside the cup.

    Steep slopes are noisy, and weigh less. The four clock hours that differ most are left out,
    since a rim notch may lie there.
    """
    noise, departures = registered.noise_weights(), registered.heights_um - registered.template_um
    by_hour = []
    for hour in _HOURS:
        known, heights = registered.known[:, hour].astype(float), departures[:, hour]
        weighted = known * noise[hour]
        squares = (weighted * heights**2) @ known.T
        total = squares + squares.T - 2 * (weighted * heights) @ (known * heights).T
        by_hour.append(np.maximum(total, 0) / np.maximum(known @ known.T, 1))
    return np.asarray(np.sqrt(np.sort(by_hour, axis=0)[:_HOURS_KEPT].mean(axis=0)))
