"""Subtypes of disc shape: clusters on a self-organising map (stage 3 of Abidi et al.)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from app.domain.arrays import Floats


@dataclass(frozen=True)
class Subtype:
    """A subtype of disc shape. Subtype 1 has the lowest share of eyes with glaucoma."""

    number: int
    eyes: int
    glaucoma_share: float
    cup_depth_um: float
    cup_radius_um: float
    description: str


@dataclass(frozen=True, eq=False)
class Placement:
    """A disc's place on the self-organising map: the map node that is most like the disc.

    `features` holds the disc's features, scaled from 0 to 1, and `prototype` holds the node's.
    """

    unit: tuple[int, int]
    subtype: int
    features: Floats
    prototype: Floats


@dataclass(frozen=True, eq=False)
class SubtypeModel:
    """A trained self-organising map of disc shapes, with the subtype of each of its units."""

    names: tuple[str, ...]
    low: Floats
    span: Floats
    codebook: Floats
    u_matrix: Floats
    unit_subtypes: Floats
    subtypes: tuple[Subtype, ...]
    kind: Literal["subtypes"] = "subtypes"

    def place(self, features: Mapping[str, float | None]) -> Placement:
        """Finds the node of the self-organising map most like a disc.

        A missing feature counts as 0.
        """
        values = np.array([features[name] for name in self.names], dtype=float)
        scaled = np.nan_to_num((values - self.low) / self.span).clip(0, 1)
        nearest = int(((self.codebook - scaled) ** 2).sum(axis=2).argmin())
        unit = divmod(nearest, self.codebook.shape[1])
        return Placement(unit, int(self.unit_subtypes[unit]), scaled, self.codebook[unit])
