"""Extracting all the features of a disc's shape that the classifiers use."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from app.analysis.topography import between_vessels, pseudo_zernike
from app.analysis.topography.cup import CupFit, fit_cup
from app.analysis.topography.frame import INSIDE, StandardDisc
from app.analysis.topography.morphology import Morphology, measure
from app.analysis.topography.zernike import Moments, magnitude_names, moments, signed_names
from app.domain.models.table import Table

_RINGS_MM = np.array([0.125, 0.275, 0.425, 0.575, 0.725, 0.875, 1.025])
_ANGLES = (np.arange(48) + 0.5) * 2 * np.pi / 48
_PERCENTILES = (1, 5, 10, 20, 30, 50, 70, 80, 90, 95, 99)
_PROFILE_NAMES = tuple(f"ring_{ring}_octant_{octant}" for ring in range(7) for octant in range(8))
_PROFILE_NAMES += tuple(f"height_p{percentile}_um" for percentile in _PERCENTILES)
_SHAPE_STEMS = ("fit_", "curvature_", "cup_", "ring_", "height_")
_UNDETERMINED_WITHOUT_CUP = ("radius_um", "wall_width_um", "centre_x_um", "centre_y_um")

Report = dict[str, dict[str, float | None]]


@dataclass(frozen=True, eq=False)
class Features:
    moments: Moments
    cup: CupFit
    morphology: Morphology
    profile: dict[str, float]
    between_vessels: dict[str, float]
    central: pseudo_zernike.PseudoZernikeFit

    @cached_property
    def row(self) -> Table:
        """All of a disc's features as a one-row table, which is the input to the classifiers."""
        return Table.of(
            {
                **self.moments.magnitudes(),
                **self.moments.signed(),
                **{f"fit_{name}": value for name, value in asdict(self.cup).items()},
                **self.morphology.values,
                **self.profile,
                **self.between_vessels,
                **self.central.named(),
            }
        )

    def report(self) -> Report:
        hidden = () if self.cup.has_cup else _UNDETERMINED_WITHOUT_CUP
        groups: dict[str, Mapping[str, float | None]] = {
            "morphology": self.morphology.reported(),
            "cup_model": {k: None if k in hidden else v for k, v in asdict(self.cup).items()},
            "zernike_magnitudes_um": self.moments.magnitudes(),
            "zernike_signed_um": self.moments.signed(),
            "profile": self.profile,
            "between_vessels": self.between_vessels,
            "pseudo_zernike_um": {**self.central.named(), "rms_error": self.central.rms_error_um},
        }
        return {
            group: {k: None if v is None else float(f"{v:.6g}") for k, v in values.items()}
            for group, values in groups.items()
        }


def extract(disc: StandardDisc) -> Features:
    cup = fit_cup(disc)
    profiles = _profile(disc), between_vessels.measure(disc)
    return Features(moments(disc), cup, measure(disc, cup), *profiles, pseudo_zernike.fit(disc))


def shape_names(all_names: Sequence[str]) -> list[str]:
    """The names of the features that describe a disc's overall shape.

    Zernike moments above order 6 are omitted: they are mostly noise, and vary between devices.
    """
    others = [name for name in all_names if name.startswith(_SHAPE_STEMS)]
    return [*magnitude_names(6), *signed_names(6), *others]


def _profile(disc: StandardDisc) -> dict[str, float]:
    """Measures a disc's profile: percentiles of its heights, and its mean height in 56 areas.

    The areas are seven rings of eight segments. The means are divided by the cup's depth plus 200
    um, so that they describe shape and not size.
    """
    r_mm = _RINGS_MM[:, None]
    means = disc.at(-r_mm * np.cos(_ANGLES), r_mm * np.sin(_ANGLES)).reshape(7, 8, -1).mean(axis=2)
    shares = means.ravel() / (max(-means.min(), 0) + 200)
    heights = np.percentile(disc.heights_um[INSIDE], _PERCENTILES)
    return dict(zip(_PROFILE_NAMES, [*shares.tolist(), *heights.tolist()], strict=True))
