"""Simulated copies of each training disc: as another scanner would show it, or with a fault."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from joblib import Parallel, delayed

from app.analysis.simulation.cslo import as_scanned
from app.analysis.topography import between_vessels
from app.analysis.topography.features import extract, shape_names
from app.analysis.topography.frame import R_MM, SURROUND, StandardDisc
from app.analysis.topography.zernike import signed_names
from app.domain.arrays import Floats, Ints
from app.domain.models.table import Table
from app.training.dataset import Dataset

_SCANS = 6


@dataclass(frozen=True, eq=False)
class Copies:
    """The features of each training disc after simulated changes, such as swelling or mirroring."""

    patients: Ints
    real: Table
    mirrored: Table
    scanned_mirrored: Table
    inverted: Table
    swollen: Table
    cupless: Table
    level: Table
    scanned: tuple[Table, ...]

    @classmethod
    def of(cls, discs: Sequence[StandardDisc], patients: Ints, seed: int) -> "Copies":
        rows = Parallel()(delayed(_features)(disc, [seed, k]) for k, disc in enumerate(discs))
        tables = [Table.stacked(kind) for kind in zip(*rows, strict=True)]
        names = (each.name for each in fields(cls)[1:-1])
        single = dict(zip(names, tables[:-_SCANS], strict=True))
        return cls(patients, **single, scanned=tuple(tables[-_SCANS:]))

    def among(self, data: Dataset) -> "Copies":
        """Keeps only the simulated discs of the patients in `data`, such as one training fold."""
        kept = np.isin(self.patients, data.patients)
        tables = {k: v.rows(kept) for k, v in vars(self).items() if isinstance(v, Table)}
        scanned = tuple(table.rows(kept) for table in self.scanned)
        return Copies(self.patients[kept], scanned=scanned, **tables)


def _features(disc: StandardDisc, seed: Sequence[int]) -> list[Table]:
    """Simulates altered versions of a disc, and returns one table of features for each version."""
    rows = [extract(copy).row for copy in _copies(disc, np.random.default_rng(seed))]
    wanted = *shape_names(rows[0].names), *signed_names(10), *between_vessels.NAMES
    names = tuple(dict.fromkeys(wanted))
    return [Table(names, row.columns(names)) for row in rows]


def _copies(disc: StandardDisc, rng: np.random.Generator) -> list[StandardDisc]:
    def any_scan() -> StandardDisc:
        """Randomly mirrors a disc and adds scanner effects, before a fault is simulated on it.

        A quality check then cannot learn to mistake those variations for the fault.
        """
        scan = as_scanned(disc, rng) if rng.random() < 0.5 else disc
        return scan.mirrored() if rng.random() < 0.5 else scan

    swelling = _dome(rng.uniform(350, 900), rng.uniform(0.7, 1.35), rng.uniform(2, 3))
    fullness = _dome(rng.uniform(0, 200), rng.uniform(0.6, 0.9), 2)
    return [
        disc,
        disc.mirrored(),
        as_scanned(disc, rng).mirrored(),
        any_scan().negated(),
        _raised(any_scan(), swelling, filled=max(rng.uniform(-0.9, 0.9), 0)),
        _raised(any_scan(), fullness, filled=rng.uniform(0.85, 1)),
        _on_a_level_retina(disc),
        *(as_scanned(disc, rng) for _ in range(_SCANS)),
    ]


def _on_a_level_retina(disc: StandardDisc) -> StandardDisc:
    """Flattens the retina around a disc, so that quality checks learn to accept a flat retina."""
    bowl_um_per_mm2 = np.polyfit(R_MM[SURROUND] ** 2, disc.heights_um[SURROUND], 1)[0]
    return _raised(disc, -np.clip(bowl_um_per_mm2, 0, 150) * R_MM**2, filled=0)


def _dome(height_um: float, reach_mm: float, power: float) -> Floats:
    return np.asarray(height_um * np.exp(-((R_MM / reach_mm) ** power)))


def _raised(disc: StandardDisc, dome_um: Floats, filled: float) -> StandardDisc:
    heights = disc.heights_um - filled * np.minimum(disc.heights_um, 0) + dome_um
    return replace(disc, heights_um=heights - heights[SURROUND].mean())
