"""Finds noisy scans by tracking a disc on a self-organising map of disc shapes (Abidi et al.)."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from app.analysis.topography.subtypes import Placement
from app.domain.arrays import Bools, Floats, Ints
from app.domain.history import NoisyReason, Pattern

_LEAST_JUMP = 0.3
_JUMP_RATIO = 4.0
_FAR_RATIO = 2.0


def distances_to_centroid(placements: Sequence[Placement], counted: Bools) -> Floats:
    """The distance on the self-organising map from each disc scan to the eye's average scan."""
    prototypes = np.array([placement.prototype for placement in placements])
    return np.asarray(np.linalg.norm(prototypes - prototypes[counted].mean(axis=0), axis=1))


def strays(placements: Sequence[Placement], visit: Ints, used: Bools) -> list[list[NoisyReason]]:
    """Finds noisy disc scans: those that jump to another subtype of shape for a single visit."""
    found: list[list[NoisyReason]] = [[] for _ in placements]
    days = np.unique(visit[used])
    if len(days) < 3:
        return found
    features = np.array([placement.features for placement in placements])
    subtype = np.array([placement.subtype for placement in placements])
    from_centroid = distances_to_centroid(placements, used)
    sides = {
        i: [used & (visit == day) for day in (*days[days < v][-1:], *days[days > v][:1])]
        for i, v in zip(np.flatnonzero(used), visit[used], strict=True)
    }
    jumps = {
        i: min(np.linalg.norm(features[side] - features[i], axis=1).min() for side in beside)
        for i, beside in sides.items()
    }
    limit = max(_LEAST_JUMP, _JUMP_RATIO * float(np.median(list(jumps.values()))))
    for i, beside in sides.items():
        around = [set(subtype[side]) for side in beside]
        if jumps[i] <= limit or any(subtype[i] in each for each in around):
            continue
        if from_centroid[i] > _FAR_RATIO * np.median(from_centroid[used]):
            found[i].append(NoisyReason.FAR_FROM_CENTROID)
        if len(around) == 2 and around[0] & around[1]:
            found[i].append(NoisyReason.SUBTYPE_REVERTS)
    return found


def pattern_of(path: Sequence[int]) -> Pattern:
    """Classes a disc's sequence of shape subtypes as stable, advancing, receding or fluctuating."""
    stops = [subtype for subtype, _ in groupby(path)]
    if len(stops) == 1:
        return Pattern.STABLE
    if min(stops[1:]) > stops[0] and stops[-1] == max(stops):
        return Pattern.ADVANCING
    if max(stops[1:]) < stops[0] and stops[-1] == min(stops):
        return Pattern.RECEDING
    return Pattern.FLUCTUATING
