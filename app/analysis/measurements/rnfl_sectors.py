"""Makes an eye's RNFL sectors comparable when its OCT scans divide the circle in different ways.

A sector's thickness differs by up to 17 um between the two sector layouts. Rotating the sectors
towards the fovea, as some devices do, can add as much again. Both effects could look like loss.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import TypeVar

import numpy as np

from app.analysis.measurements.profiles import sector_means
from app.domain.eye import SECTOR_LAYOUTS, SECTOR_SPANS, SectorLayout
from app.domain.inputs.measurements import MeasurementFields

_Scan = TypeVar("_Scan", bound=MeasurementFields)
_NAMES = [f"rnfl_{sector}_um" for sector in SECTOR_SPANS]
_ROUNDING_UM = 0.8
"""The largest gap in um between global RNFL and the mean of its sectors, in 1,581 real scans."""


def mean_of(sectors: Sequence[float], layout: SectorLayout) -> float:
    widths = (end - start for start, end in SECTOR_LAYOUTS[layout].values())
    return sum(um * width for um, width in zip(sectors, widths, strict=True)) / 360


def layout_of(scan: MeasurementFields) -> SectorLayout | None:
    """Works out how an OCT divided the RNFL circle into sectors, or returns None if unsure.

    If the scan does not say, the division is the one whose sectors average to the global RNFL.
    """
    if scan.sector_layout or not {"rnfl_g_um", *_NAMES} <= scan.values.keys():
        return scan.sector_layout
    sectors, whole = [scan.values[name] for name in _NAMES], scan.values["rnfl_g_um"]
    (near, layout), (far, _) = sorted((abs(mean_of(sectors, k) - whole), k) for k in SECTOR_LAYOUTS)
    return layout if near <= 1.5 * _ROUNDING_UM and far > _ROUNDING_UM else None


def in_one_layout(scans: Sequence[_Scan]) -> list[_Scan]:
    """Gives an eye's OCT scans the same RNFL sector boundaries, wherever that is possible.

    A Spectralis .vol file says how far the sectors are rotated, but not which way. Both ways are
    tried, and the one that makes the scans agree best is kept.
    """
    ringed = [each for each in scans if set(_NAMES) <= each.values.keys()]
    if len({(layout_of(s), s.rnfl_turn_deg or 0, bool(s.rnfl_profile_um)) for s in ringed}) < 2:
        return list(scans)
    shown = {layout_of(each) for each in ringed if not each.rnfl_profile_um} - {None}
    has_profiles = any(each.rnfl_profile_um for each in ringed)
    layouts = [k for k in SECTOR_LAYOUTS if k in shown or (has_profiles and not shown)]
    ways = product(layouts or [*SECTOR_LAYOUTS][:1], (1, -1))
    best = min(([_cut(each, *way) for each in ringed] for way in ways), key=_changes)
    cuts = dict(zip(map(id, ringed), best, strict=True))
    return [cuts[id(each)].laid_over(each) if id(each) in cuts else each for each in scans]


@dataclass(frozen=True)
class _Cut:
    layout: SectorLayout
    values: Mapping[str, float]

    def laid_over(self, scan: _Scan) -> _Scan:
        return scan.but(sector_layout=self.layout, values={**scan.values, **self.values})


def _cut(scan: MeasurementFields, layout: SectorLayout, sign: int) -> _Cut:
    if not scan.rnfl_profile_um:
        return _Cut(layout_of(scan) or layout, {name: scan.values[name] for name in _NAMES})
    profile = np.array(scan.rnfl_profile_um, float)
    means = sector_means(profile, layout, sign * (scan.rnfl_turn_deg or 0))
    own = zip(_NAMES, SECTOR_SPANS, strict=True)
    return _Cut(layout, {name: means.get(sector, scan.values[name]) for name, sector in own})


def _changes(cuts: Sequence[_Cut]) -> tuple[int, float]:
    """Scores how much an eye's RNFL sectors differ between scans. Lower is better.

    The score is the number of changes in sector boundaries. Variation in thickness breaks ties.
    """
    steps = np.diff([[each.values[name] for name in _NAMES] for each in cuts], axis=0)
    return sum(a.layout != b.layout for a, b in pairwise(cuts)), float(steps.var(axis=1).sum())
