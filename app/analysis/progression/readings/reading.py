"""A visual field or a scan's measurements, in the form that progression analysis reads."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from app.analysis.progression.readings.layouts import GLOBAL, WHOLE, Column, Layout
from app.analysis.progression.readings.measures import Measure
from app.analysis.progression.timeline import Dated
from app.domain.arrays import Floats
from app.domain.exam import Kind
from app.domain.history import NoisyReason
from app.domain.inputs.measurements import MeasurementFields


@dataclass(frozen=True, eq=False)
class Values:
    """An exam's values of one quantity, by point or sector.

    `test` holds settings, such as stimulus size, that must be equal for two exams to be compared.
    """

    layout: Layout
    by_column: Mapping[Column, float]
    test: tuple[object, ...] = ()

    def on(self, layout: Layout) -> Floats:
        return np.array([self.by_column[column] for column in layout.columns])

    def covers(self, layout: Layout) -> bool:
        return layout is self.layout or all(each in self.by_column for each in layout.columns)


@dataclass(frozen=True, eq=False)
class Reading(Dated):
    """An exam's values for progression analysis. An exam with a `fault` stays out of trends.

    `is_doubted` marks a possible artefact or swelling. Such an exam stays in trends, but cannot
    show that the eye is stable.
    """

    measurement: MeasurementFields
    values: Mapping[Measure, Values]
    fault: NoisyReason | None
    is_doubted: bool = False
    psd_db: float | None = None

    @property
    def kind(self) -> Kind:
        return Kind(self.measurement.kind)

    @property
    def is_usable(self) -> bool:
        is_vouched_for = self.fault is NoisyReason.UNRELIABLE and self.overruled is False
        return self.fault is None or is_vouched_for

    @property
    def is_sound(self) -> bool:
        """True if the exam is usable and no clinician has excluded it or marked it as noisy."""
        return self.is_usable and not (self.excluded or self.overruled)


def sector_values(
    values: Mapping[str, float], *layouts: Layout, test: tuple[object, ...] = ()
) -> Values | None:
    """Picks out a scan's sector values, trying each layout of sectors until one is complete.

    The sectors' mean is added as the overall value. Returns None if no layout is complete.
    """
    for layout in (each for each in layouts if set(each.columns) <= values.keys()):
        own: dict[Column, float] = {k: values[str(k)] for k in layout.columns}
        return Values(layout, {WHOLE: float(layout.shares @ [*own.values()])} | own, test)
    return None


def overall_only(value: float, test: tuple[object, ...] = ()) -> Values:
    return Values(GLOBAL, {WHOLE: value}, test)
