"""Where a measure's values lie: the points of a field, or the sectors round the disc."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from app.analysis.fields import grids
from app.analysis.topography.morphology import SECTORS
from app.domain.arrays import Floats
from app.domain.eye import SECTOR_DEGREES
from app.domain.visual_field import Place

Column = Place | str
WHOLE = "g"

_CLOCK = ("ns", "n", "n", "n", "ni", "ni ti", "ti", "t", "t", "t", "ts", "ts ns")
_SPANS = {
    **{sector: sector for sector in SECTORS},
    **{f"clock_{hour}": sectors for hour, sectors in enumerate(_CLOCK, 1)},
    "s": "ts ns",
    "i": "ni ti",
    WHOLE: " ".join(SECTORS),
}
RINGS = {
    "six sectors": tuple(SECTORS),
    "clock hours": tuple(f"clock_{hour}" for hour in range(1, 13)),
    "quadrants": tuple("tsni"),
    "global and quadrants": (WHOLE, *"tsni"),
    "global and poles": (WHOLE, *"si"),
    "global": (WHOLE,),
}

_THINNING = np.array([0.3, 0.8, 0.45, 0.3, 0.5, 1])
"""How prone each sector is to thinning: the temporal-inferior and temporal-superior most."""

_CLUSTER_DEGREES = {9: 0.3, 13: 0.35, 18: 0.25}
_MOST_CELLS = 128


@dataclass(frozen=True, eq=False)
class Layout:
    """Where a measure's columns lie. `sectors` gives each column's share in each disc sector.

    `regions` weigh the columns into the means that findings speak of, the whole first.
    The test reads `cells`, which are the columns themselves unless there are very many.
    `apart` is between cells, in degrees of a 24-2 field or the like. `shapes` are of local loss,
    a row each, with their prior `weights`.
    """

    name: str
    columns: tuple[Column, ...]
    sectors: Floats
    regions: Mapping[str, Floats]
    cells: Floats
    apart: Floats
    shapes: Floats
    weights: Floats

    @property
    def shares(self) -> Floats:
        return self.regions[WHOLE]

    @property
    def thinning(self) -> Floats:
        """How prone each column of a ring is to loss, up to 1."""
        return np.asarray(self.sectors @ _THINNING)


@lru_cache(maxsize=16)
def of_field(places: tuple[Place, ...]) -> Layout:
    """A field's layout. Loss is a cluster round any point or a hemifield, split at the midline."""
    xy, sectors = np.array(places), grids.sectors_of(places)
    upper = xy[:, 1] >= 0
    members = {
        WHOLE: np.ones(len(xy)),
        "superior_hemifield": upper,
        "inferior_hemifield": ~upper,
        **dict(zip(SECTORS, sectors.T, strict=True)),
    }
    regions = {name: each / each.sum() for name, each in members.items() if each.sum() >= 3}
    cells = _cells(xy)
    centres = cells @ xy * 27 / max(np.abs(xy).max(), 1)
    above = centres[:, 1] >= 0
    apart = np.linalg.norm(centres[:, None] - centres, axis=2) + 1000 * (above[:, None] != above)
    clusters = [1 / (1 + (apart / radius) ** 6) for radius in _CLUSTER_DEGREES]
    halves = [half for half in (above, ~above) if half.any()]
    weights = np.r_[np.repeat([*_CLUSTER_DEGREES.values()], len(apart)) / len(apart), 0.05, 0.05]
    shapes = np.vstack([*clusters, *halves])
    weights = weights[: len(shapes)] / weights[: len(shapes)].sum()
    return Layout(grids.grid_name(places), places, sectors, regions, cells, apart, shapes, weights)


@cache
def of_ring(name: str) -> Layout:
    """A ring's layout. Loss is in one sector, at one pole, or all round and most at the poles."""
    columns = RINGS[name]
    spans = [_SPANS[column].split() for column in columns]
    sectors = np.array([[(sector in span) / len(span) for sector in SECTORS] for span in spans])
    own = np.eye(len(columns))
    regions = dict(zip(columns, own, strict=True))
    if name == "clock hours":
        regions = dict(zip(SECTORS, (sectors / sectors.sum(axis=0)).T, strict=True))
    if WHOLE not in regions:
        widths = np.array([SECTOR_DEGREES[c] if name == "six sectors" else 1 for c in columns])
        regions = {WHOLE: widths / widths.sum(), **regions}
    poles = [[0.2, 1, 0.4, 0, 0, 0], [0.2, 0, 0, 0, 0.4, 1]]
    shapes = np.vstack([np.eye(len(SECTORS)), poles, _THINNING]) @ sectors.T
    weights = np.array([0.02, 0.08, 0.03, 0.02, 0.03, 0.14, 0.12, 0.2, 0.36])
    turns = np.abs(np.arange(len(columns))[:, None] - np.arange(len(columns))) / len(columns)
    # The chord of the circle, on a scale where neighbouring sectors are as alike as field points.
    apart = 20 * np.sin(np.pi * turns)
    return Layout(name, columns, sectors, regions, own, apart, shapes, weights)


def _cells(xy: Floats) -> Floats:
    """Weights that average the points in each square of the field, with a row for each cell."""
    cell, size = np.arange(len(xy)), 1.0
    while cell.max() >= _MOST_CELLS:
        size *= 1.3
        cell = np.unique(xy // size, axis=0, return_inverse=True)[1].ravel()
    members = cell == np.arange(cell.max() + 1)[:, None]
    return np.asarray(members / members.sum(axis=1, keepdims=True))
