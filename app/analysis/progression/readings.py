"""A visual field or an RNFL scan as a vector that can be followed over time."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from uuid import UUID

import numpy as np

from app.analysis.fields import grids
from app.analysis.fields.checks import UNRELIABLE
from app.analysis.measurements.checks import quality_of, standard_values
from app.analysis.progression.permutation import Measures
from app.analysis.topography.morphology import SECTORS
from app.domain.arrays import Floats
from app.domain.exam import Kind
from app.domain.history import NoisyReason
from app.domain.measurement import MeasurementFields
from app.domain.parameters import SECTOR_DEGREES
from app.domain.results import Verdict
from app.domain.visual_field import Place

NORMAL_AGEING = {Kind.VISUAL_FIELD: -0.1, Kind.OCT: -0.54}
"""In dB and um a year."""

_ALLOWED_AGEING = {Kind.VISUAL_FIELD: -0.1, Kind.OCT: -0.8}
"""Healthy eyes' RNFL rates scatter by 0.23 um a year, so the test allows for more than the mean."""

_CLOCK = ("ns", "n", "n", "n", "ni", "ni ti", "ti", "t", "t", "t", "ts", "ts ns")
_RNFL_LAYOUTS = {
    "six sectors": {f"rnfl_{sector}_um": sector for sector in SECTORS},
    "clock hours": {f"rnfl_clock_{hour}_um": s for hour, s in enumerate(_CLOCK, 1)},
    "quadrants": {
        f"rnfl_quadrant_{q}_um": s
        for q, s in zip("tsni", ("t", "ts ns", "n", "ni ti"), strict=True)
    },
    "global": {"rnfl_g_um": " ".join(SECTORS)},
}
_RNFL_WEIGHTS = np.array([0.5, 1, 0.6, 0.4, 0.6, 1.4])
"""Glaucoma thins the temporal-inferior and temporal-superior sectors most."""

_NOISE_DB = (2.5, 7.5, 12.5, 17.5, 22.5, 27.5, 32), (3.4, 6, 5.5, 4.2, 2.7, 1.7, 1.4)
_WEIGHT_BY_DB = (0, 7, 17, 23, 28), (0.8, 2.4, 2.4, 1.6, 1)
"""Points that are already damaged, but not blind, are the likeliest to worsen."""


@dataclass(frozen=True, eq=False)
class Reading:
    """`values` are by place or by name. A `fault` keeps it out of trends."""

    exam_id: UUID
    acquired_at: datetime
    day: date
    measurement: MeasurementFields
    layout: str
    values: Mapping[Place, float] | Mapping[str, float]
    fault: NoisyReason | None
    excluded: bool = False
    overruled: bool | None = None

    @classmethod
    def of(cls, exam_id: UUID, day: date, measurement: MeasurementFields) -> "Reading | None":
        """None for an exam that has nothing to follow."""
        if not (followed := _followed(measurement)):
            return None
        codes = {f.code for f in quality_of(measurement).findings if f.severity is Verdict.UNUSABLE}
        fault = (
            NoisyReason.UNUSABLE if codes - {UNRELIABLE, "weak_signal"} else NoisyReason.UNRELIABLE
        )
        taken = exam_id, measurement.acquired_at, day
        return cls(*taken, measurement, *followed, fault if codes else None)

    @property
    def kind(self) -> Kind:
        return Kind(self.measurement.kind)

    @property
    def device(self) -> str | None:
        return self.measurement.device

    @property
    def is_usable(self) -> bool:
        return self.fault is None or (
            self.fault is NoisyReason.UNRELIABLE and self.overruled is False
        )

    @property
    def vector(self) -> Floats:
        return np.array(list(self.values.values()))

    @property
    def sectors(self) -> Floats:
        """A row a value, with its share in each sector of the disc."""
        if self.kind is Kind.VISUAL_FIELD:
            return grids.sectors_of(list(grids.sensitivities(self.measurement)))
        parts = [each.split() for each in _RNFL_LAYOUTS[self.layout].values()]
        return np.array([[(s in each) / len(each) for s in SECTORS] for each in parts])

    @property
    def shares(self) -> Floats:
        """Of each value in the global mean."""
        by_width = np.array(list(SECTOR_DEGREES.values())) / 360
        return (
            by_width
            if self.layout == "six sectors"
            else np.full(len(self.values), 1 / len(self.values))
        )

    def is_comparable_with(self, other: "Reading") -> bool:
        return self._setup == other._setup

    @property
    def _setup(self) -> tuple[object, ...]:
        m = self.measurement
        strategy = "".join(filter(str.isalnum, (m.strategy or "").casefold()))
        circle = round(m.circle_mm or 3.5, 1)
        return m.device, m.instrument, strategy, m.stimulus_size or "III", circle, list(self.values)


def typical_noise(kind: Kind, values: Floats) -> Floats:
    """Of each column, between visits. `values` has a row a visit."""
    if kind is Kind.OCT:
        return np.full(values.shape[1], 4.0)
    return np.asarray(np.interp(values.mean(axis=0), *_NOISE_DB))


def measures_of(like: Reading, years: Floats, values: Floats) -> Measures:
    """Ageing is taken out first, so that a healthy eye's visits could have come in any order."""
    mean, is_field = values.mean(axis=0), like.kind is Kind.VISUAL_FIELD
    # A blind point cannot age.
    ageing = _ALLOWED_AGEING[like.kind] * (np.clip(mean / 10, 0, 1) if is_field else 1)
    scaled = (values - mean - (years - years.mean())[:, None] * ageing) / typical_noise(
        like.kind, values
    )
    scaled /= max(float(np.sqrt(scaled.var(axis=0, ddof=1).mean())), 0.2)
    weights = np.interp(mean, *_WEIGHT_BY_DB) if is_field else like.sectors @ _RNFL_WEIGHTS
    return Measures(years, scaled, weights, like.sectors, overlapping=False)


def _followed(
    m: MeasurementFields,
) -> tuple[str, Mapping[Place, float] | Mapping[str, float]] | None:
    if m.points:
        points = grids.sensitivities(m)
        return grids.grid_name(list(points)), points
    values = standard_values(m)
    whole = (name for name, parts in _RNFL_LAYOUTS.items() if parts.keys() <= values.keys())
    return next(
        ((name, {part: values[part] for part in _RNFL_LAYOUTS[name]}) for name in whole), None
    )
