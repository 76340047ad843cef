"""The features from which a trained model detects progression in a series of visual fields.

The features describe the size, steadiness and location of loss. Each feature is scaled to have
about the same spread in any stable series, on any grid.
"""

from itertools import product

import numpy as np

from app.analysis.progression.evidence import orderings
from app.analysis.progression.readings.layouts import Layout
from app.analysis.progression.timeline import Timeline
from app.domain.arrays import Bools, Floats

_VIEWS = "points", "clusters", "local clusters", "local spots"
_COURSES = "trend", "last", "late"
_QUANTILES = {"least": 0, "median": 0.5, "high": 0.85, "most": 1}
_OF_A_VIEW = (
    *(f"loss {name}" for name in _QUANTILES),
    *(f"t {name}" for name in list(_QUANTILES)[1:]),
    "pooled t most",
    "order",
)
_CLUSTER_DEGREES, _SPOT_DEGREES = 13, 7
_SEEING_DB, _OUTLIER_SDS, _NEIGHBOURS_SHARE, _ORDERINGS = 10, 1.5, 0.1, 120
ORDERS_FOR_P = 1000
_LEAST_VARIANCE, _MOST_BY_THE_LENS_DB = 0.1, 8


def names(layout: Layout) -> tuple[str, ...]:
    return FIELD_NAMES if layout.columns[1:] else WHOLE_NAMES


def only_rises_with_loss(name: str) -> bool:
    """True if a higher value of this feature must never make progression less likely."""
    return name.endswith(("most", "least", "order"))


WHOLE_NAMES = (
    *map(", ".join, product(["whole"], _COURSES, ("loss", "t"))),
    "visits", "level", "scatter",
)  # fmt: skip
FIELD_NAMES = (*map(", ".join, product(_VIEWS, _COURSES, _OF_A_VIEW)), *WHOLE_NAMES)


def seeing(level: Floats) -> Bools:
    """Marks the field points that could still worsen.

    A point must reach 10 dB, or the field's median if that is lower.
    """
    return np.asarray(level >= min(_SEEING_DB, np.median(level)))


def general_change(changes: Floats, level: Floats) -> Floats:
    """The diffuse change in each field, as from cataract: the median change over its points."""
    shared = np.median(changes[:, seeing(level)], axis=1)
    return np.outer(shared, np.clip(level / _SEEING_DB, 0, 1))


def of_series(layout: Layout, timeline: Timeline, db: Floats, sd: Floats) -> Floats:
    """Computes the features of a series of visual fields.

    `db` has a row of sensitivities for each visit, and `sd` is each point's noise.
    """
    changes, level, freedom = timeline.changes(db), db.mean(axis=0), timeline.freedom
    z, courses = changes / sd, _courses(timeline)
    loss = courses @ (whole := z.mean(axis=1))
    t = loss / np.sqrt((whole @ whole - loss**2 + _LEAST_VARIANCE) / freedom)
    scatter = np.sqrt((z**2).sum() / z.shape[1] / freedom)
    of_whole = np.r_[np.c_[loss, t].ravel(), min(freedom, 5), level.mean(), scatter]
    if not layout.columns[1:]:
        return np.asarray(of_whole)
    local = z - general_change(changes, level) / sd
    cluster, spot = (_smoothing(layout, r, level, sd) for r in (_CLUSTER_DEGREES, _SPOT_DEGREES))
    views = np.array([z, _shrunk(z) @ cluster, _shrunk(local) @ cluster, local @ spot])
    return np.asarray(np.r_[_features_of(views, courses, freedom).ravel(), of_whole])


def p_by_order(layout: Layout, timeline: Timeline, db: Floats, sd: Floats) -> float:
    """A permutation p-value for steady local loss in a field, beyond any diffuse change."""
    changes, level = timeline.changes(db), db.mean(axis=0)
    trend, local = timeline.trend, (changes - general_change(changes, level)) / sd
    if np.quantile(trend @ changes, 0.75) * np.ptp(trend) > _MOST_BY_THE_LENS_DB * trend @ trend:
        # Beside so large a recovery, a steady part of the field would seem to fall.
        return 1
    local = _shrunk(local) @ _smoothing(layout, _CLUSTER_DEGREES, level, sd)
    squares = (local**2).sum(axis=0)
    steady = local / np.sqrt(squares + 2 * _LEAST_VARIANCE * squares.mean() + 1e-6)
    falls = np.maximum(-trend[orderings(len(timeline), ORDERS_FOR_P)] @ steady, 0)
    sums = (falls * falls * falls).sum(axis=1)
    return float((sums >= sums[0] - 1e-9).mean())


def _features_of(views: Floats, courses: Floats, freedom: int) -> Floats:
    """Measures how large, how significant and how consistent the loss in a series of fields is.

    This is repeated for several amounts of smoothing, and for both steady and sudden loss.
    """
    loss, squares = courses @ views, (views**2).sum(axis=1, keepdims=True)
    left = np.maximum(squares - loss**2, 0)
    pooled = (left.mean(axis=2, keepdims=True) + 0.3) / (freedom - 0.7)
    ranks = (np.array([*_QUANTILES.values()]) * (views.shape[2] - 1)).round().astype(int)
    by_size = np.sort(loss)[..., ranks]
    t = np.sort(loss / np.sqrt((left + pooled) / freedom))[..., ranks[1:]]
    # As in PoPLR, the places' steady falls are summed, for every order of the visits.
    reordered = courses[:, orderings(views.shape[1], _ORDERINGS)]
    spread = np.sqrt(squares + _LEAST_VARIANCE * squares.mean(axis=2, keepdims=True) + 1e-6)
    falls = np.maximum(reordered @ (views / spread)[:, None], 0)
    sums = np.einsum("vcop,vcop->vco", falls * falls, falls)
    order = (sums[..., 0] - sums.mean(axis=2)) / (sums.std(axis=2) + 1e-6)
    return np.dstack([by_size, t, by_size[..., -1:] / np.sqrt(pooled), order])


def _courses(timeline: Timeline) -> Floats:
    """The three time courses of field loss that are tested, each as a unit vector over the visits.

    The loss may be steady, appear at the last visit, or appear in the last few visits.
    """
    count = len(timeline)
    from_end, late = np.arange(count, 0, -1), min(max(round(0.4 * count), 2), 4, count - 1)
    shapes = timeline.changes(np.c_[timeline.years, from_end <= 1, from_end <= late]).T
    return np.asarray(-shapes / np.maximum(np.linalg.norm(shapes, axis=1, keepdims=True), 0.01))


def _smoothing(layout: Layout, radius: float, level: Floats, sd: Floats) -> Floats:
    """A matrix that smooths a field over neighbouring points, and scales its noise to 1."""
    squares = (layout.apart / radius) ** 2
    near = 1 / (1 + squares * squares * squares)
    weights = near * (np.clip(level / _SEEING_DB, 0, 1) + 0.05) / np.sqrt(sd)
    shared = 1 + _NEIGHBOURS_SHARE * weights.sum(axis=1) / weights.max(axis=1)
    return np.asarray(weights.T / np.sqrt((weights**2).sum(axis=1) * shared))


def _shrunk(z: Floats) -> Floats:
    """Shrinks outlying z-scores, since a single point of a field often jumps far by chance."""
    return np.asarray(_OUTLIER_SDS * np.arcsinh(z / _OUTLIER_SDS))
