"""A self-organising map whose units are grouped into subtypes (stage 3 of Abidi et al.)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from app.domain.arrays import Floats


@dataclass(frozen=True)
class Subtype:
    """A subtype, numbered from 1 by damage. Its description is computed from the training eyes."""

    number: int
    eyes: int
    glaucoma_share: float
    cup_depth_um: float
    cup_radius_um: float
    description: str


@dataclass(frozen=True, eq=False)
class Placement:
    """A disc's place on the map, with its own scaled `features` and its unit's `prototype`."""

    unit: tuple[int, int]
    subtype: int
    features: Floats
    prototype: Floats


@dataclass(frozen=True, eq=False)
class SubtypeModel:
    """The map of subtypes. `codebook`, `u_matrix` and `unit_subtypes` have its rows and columns."""

    names: tuple[str, ...]
    low: Floats
    span: Floats
    codebook: Floats
    u_matrix: Floats
    unit_subtypes: Floats
    subtypes: tuple[Subtype, ...]
    kind: Literal["subtypes"] = "subtypes"

    def place(self, features: Mapping[str, float | None]) -> Placement:
        """Finds a disc's unit. An absent cup's radius and steepness (None) count as the least."""
        values = np.array([features[name] for name in self.names], dtype=float)
        scaled = np.nan_to_num((values - self.low) / self.span).clip(0, 1)
        nearest = int(((self.codebook - scaled) ** 2).sum(axis=2).argmin())
        unit = divmod(nearest, self.codebook.shape[1])
        return Placement(unit, int(self.unit_subtypes[unit]), scaled, self.codebook[unit])
