"""The locations of an exam's values: the points of a visual field, or sectors of the disc."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from app.analysis.fields import grids
from app.analysis.topography.morphology import SECTORS
from app.domain.arrays import Floats
from app.domain.visual_field import Place

Column = Place | str
WHOLE = "g"

_MOST_CELLS = 128


@dataclass(frozen=True, eq=False)
class Layout:
    """Where an exam's values lie: the points of a visual field, or the sectors of a scan."""

    name: str
    columns: tuple[Column, ...]  # The points or sectors. The arrays below hold weights for them.
    sectors: Floats  # The share of each column that lies in each of the six disc sectors.
    regions: Mapping[str, Floats]  # The areas where a loss can be reported, the whole eye first.
    rated: Mapping[str, Floats]  # The areas whose rate of change is reported.
    # Averages a very dense field's points into fewer cells, for the statistical tests.
    cells: Floats
    apart: Floats  # The degrees between cells, with the field scaled to the width of a 24-2.

    @property
    def shares(self) -> Floats:
        return self.regions[WHOLE]

    @cached_property
    def is_uneven(self) -> bool:
        """Tells whether a field's test points are unevenly spaced, as on an Octopus G grid."""
        nearest = np.sort(self.apart)[:, 1:2]
        return bool(nearest.size and np.isclose(nearest, np.median(nearest), 0.1).mean() < 0.6)


@lru_cache(maxsize=16)
def of_field(places: tuple[Place, ...]) -> Layout:
    """The layout of a field's points. Points in opposite hemifields never count as neighbours."""
    xy, sectors = np.array(places), grids.sectors_of(places)
    upper = xy[:, 1] >= 0
    members = {
        WHOLE: np.ones(len(xy)),
        "superior_hemifield": upper,
        "inferior_hemifield": ~upper,
        **dict(zip(SECTORS, sectors.T, strict=True)),
    }
    regions = {name: each / each.sum() for name, each in members.items() if each.sum() >= 3}
    rated = {name: each for name, each in regions.items() if name in SECTORS}
    cells = _cells(xy)
    centres = cells @ xy * 27 / max(np.abs(xy).max(), 1)
    above = centres[:, 1] >= 0
    apart = np.linalg.norm(centres[:, None] - centres, axis=2) + 1000 * (above[:, None] != above)
    return Layout(grids.grid_name(places), places, sectors, regions, rated, cells, apart)


def of_sectors(
    name: str,
    spans: Mapping[str, str],
    widths: Mapping[str, float] | None = None,
    *,
    by_sector: bool = False,
    prefix: str = "",
) -> Layout:
    """Describes a scan's regions, such as quadrants or clock hours, for progression analysis.

    `spans` lists the standard disc sectors that each region covers. With `by_sector`, losses are
    reported by those sectors. `prefix` is added to the regions' names in the reported rates of
    change.
    """
    served = [span.split() for span in spans.values()]
    sectors = np.array([[(sector in span) / len(span) for sector in SECTORS] for span in served])
    own = np.eye(len(spans))
    regions = dict(zip(spans, own, strict=True))
    rated = {prefix + column: each for column, each in regions.items() if column != WHOLE}
    if by_sector:
        regions = dict(zip(SECTORS, (sectors / sectors.sum(axis=0)).T, strict=True))
    if WHOLE not in regions:
        sizes = np.array([widths[column] if widths else 1 for column in spans])
        regions = {WHOLE: sizes / sizes.sum(), **regions}
    return Layout(name, tuple(spans), sectors, regions, rated, own, 1 - own)


GLOBAL = of_sectors("global", {WHOLE: " ".join(SECTORS)})


def _cells(xy: Floats) -> Floats:
    """A matrix that reduces a dense field to at most 128 values, by averaging over squares."""
    cell, size = np.arange(len(xy)), 1.0
    while cell.max() >= _MOST_CELLS:
        size *= 1.3
        cell = np.unique(xy // size, axis=0, return_inverse=True)[1].ravel()
    members = cell == np.arange(cell.max() + 1)[:, None]
    return np.asarray(members / members.sum(axis=1, keepdims=True))
