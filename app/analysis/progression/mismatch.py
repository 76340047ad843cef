"""Scans that, once registered, do not match the rest of their series."""

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import connected_components

from app.analysis.progression.registration import Registered
from app.analysis.topography.wide_field import R_MM
from app.domain.arrays import Bools, Floats, Ints

_RETINA = R_MM > 0.9
_DISC = R_MM < 1.5
_ALL = np.ones_like(_DISC)

# The least difference that counts, in um, and how many times the series' usual one it must be.
_ANOTHER_EYE = 28.0, 1.4
_UNLIKE = 15.0, 1.25
_UNLIKE_LOCALLY = 30.0, 1.55
_PLAINLY_UM = 32.0


def other_eyes(registered: Registered, visit: Ints, trusted: Bools) -> Bools:
    """Scans whose retina, which glaucoma hardly moves, is not that of most visits.

    Scans that match are linked, and the eye is the linked group with the most visits. So a slow
    drift stays one eye, and a stranger filed twice does not vouch for himself.
    """
    distance = _distances(registered, _RETINA)
    # Two visits cannot show what is usual.
    limit = _limit(_to_nearest(distance, visit), *_ANOTHER_EYE) if visit.max() >= 2 else _PLAINLY_UM
    _, group = connected_components(distance <= limit, directed=False)
    votes = np.bincount(group, 1 / np.bincount(visit)[visit] + trusted)
    # Groups are numbered by their first scan, so the earlier one wins a tie.
    own = np.flatnonzero(votes >= votes.max() - 1e-9)[0]
    return np.asarray((group != own) & ~np.isin(group, group[trusted]))


def unlike_neighbours(registered: Registered, visit: Ints, used: Bools) -> Bools:
    """Scans far from the visits on both sides. After a real change, the next visit agrees."""
    odd = np.zeros_like(used)
    days = np.unique(visit[used])
    if len(days) < 3:
        return odd
    rank = np.searchsorted(days, visit[used])
    apart = np.abs(rank - rank[:, None])
    beside = (apart > 0) & (apart <= 2)
    overall = np.where(beside, _distances(registered, _ALL)[np.ix_(used, used)], np.inf).min(axis=1)
    departures = (registered.heights_um - registered.template_um) * registered.known
    weighted = departures[used] * np.sqrt(registered.noise_weights())
    patchy = ndimage.gaussian_filter(weighted, (0, 2, 2))[:, _DISC]
    local = np.array(
        [
            np.abs(patchy[near] - own).max(axis=1).min()
            for own, near in zip(patchy, beside, strict=True)
        ]
    )
    odd[used] = (overall > _limit(overall, *_UNLIKE)) | (local > _limit(local, *_UNLIKE_LOCALLY))
    return odd


def _limit(distances: Floats, least_um: float, ratio: float) -> float:
    """A series whose scans vary in quality earns a wider limit."""
    usual = float(np.median(distances))
    return max(least_um, ratio * usual, usual + 4 * float(np.median(np.abs(distances - usual))))


def _distances(registered: Registered, region: Bools) -> Floats:
    """The RMS difference of every two scans where both are known; steep walls count for less."""
    known = registered.known[:, region].astype(float)
    weighted = known * registered.noise_weights()[region]
    heights = (registered.heights_um - registered.template_um)[:, region]
    squares = (weighted * heights**2) @ known.T
    total = squares + squares.T - 2 * (weighted * heights) @ (known * heights).T
    return np.asarray(np.sqrt(np.maximum(total, 0) / np.maximum(known @ known.T, 1)))


def _to_nearest(distance: Floats, visit: Ints) -> Floats:
    return np.asarray(np.where(visit != visit[:, None], distance, np.inf).min(axis=1))
