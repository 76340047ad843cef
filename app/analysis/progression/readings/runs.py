"""Groups an eye's exams into series of comparable values of one quantity. A series is a `Run`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import cast

import numpy as np

from app.analysis.fields.scales import background_asb, scale_shift_db
from app.analysis.progression.readings import layouts
from app.analysis.progression.readings.layouts import Layout
from app.analysis.progression.readings.measures import FIELD, MEAN_DEVIATION, Measure
from app.analysis.progression.readings.reading import Reading
from app.analysis.progression.timeline import SIMILAR, UNRELATED, Timeline, visits_of, years_of
from app.domain.arrays import Floats, Ints
from app.domain.exam import Kind
from app.domain.inputs.filing import device_key
from app.domain.inputs.measurements import MD
from app.domain.visual_field import Place

_SHARED_POINTS = 0.65
"""The fraction of points that two field grids must share to be compared, as 24-2 and 30-2 do."""

_POINTS_WORTH_A_RUN = 8

_READS_HIGHER_DB = {"fullthreshold": -1.5, "sitafast": 1.0, "sitafaster": 1.0}
"""How many dB each strategy reads above SITA Standard, near 15 dB (Artes et al., 2002)."""


@dataclass(frozen=True, eq=False)
class Run:
    """A series of comparable exams of one quantity, oldest first, on shared points or sectors."""

    measure: Measure
    layout: Layout
    readings: Sequence[Reading]

    @property
    def kind(self) -> Kind:
        return self.readings[0].kind

    def keeping(self, kept: Sequence[bool]) -> "Run":
        return replace(self, readings=[r for r, k in zip(self.readings, kept, strict=True) if k])

    def takes(self, reading: Reading) -> bool:
        values, like = reading.values.get(self.measure), self.readings[0].values[self.measure]
        return values is not None and values.test == like.test and values.covers(self.layout)

    @cached_property
    def by_reading(self) -> Floats:
        return np.array([each.values[self.measure].on(self.layout) for each in self.readings])

    @cached_property
    def setups(self) -> Ints:
        """An index for each exam's device and test strategy.

        The most recently used has the highest.
        """
        keys = [self._setup(each) for each in self.readings]
        for i in range(1, len(keys)):
            # What an exam leaves unsaid is taken to be as it was before.
            if all(now in (None, then) for now, then in zip(keys[i], keys[i - 1], strict=True)):
                keys[i] = keys[i - 1]
        order = list(dict.fromkeys(reversed(keys)))[::-1]
        return np.array([order.index(key) for key in keys])

    @cached_property
    def offset_sd(self) -> float:
        """How far the devices in this series may read apart, as a prior SD.

        Perimeters from one maker read nearly alike. Any other devices may differ by any amount.
        """
        is_alike = len(self._makers - {None}) <= 1 and not self._mixes_scales
        return SIMILAR if self.kind is Kind.VISUAL_FIELD and is_alike else UNRELATED

    @cached_property
    def _mixes_scales(self) -> bool:
        """True if the fields differ in background luminance, or may differ in dB scale."""
        fields = [each.measurement for each in self.readings]
        if len(set(map(background_asb, fields))) > 1:
            return True
        return any(map(scale_shift_db, fields)) and not all(f.max_luminance_asb for f in fields)

    @property
    def is_of_one_make(self) -> bool:
        return len(self._makers) == 1 and None not in self._makers

    @cached_property
    def _makers(self) -> set[str | None]:
        return {_maker(each) for each in self.readings}

    def of_displaced_devices(self) -> Iterator["Run"]:
        """Yields extra series for exams that the main series omits.

        If two devices were used on one day, the main series takes only one device's exams.
        """
        averaged = [i for visit in self.visits for i in visit]
        for setup in np.unique(np.delete(self.setups, averaged)):
            yield self.keeping((self.setups == setup).tolist())

    @cached_property
    def visits(self) -> list[list[int]]:
        """Groups the exams by day, to be averaged. Exams from dissimilar devices are kept apart."""
        days = visits_of(self.readings)
        if self.offset_sd != UNRELATED:
            return days
        return [[i for i in day if self.setups[i] == self.setups[day].max()] for day in days]

    @cached_property
    def days(self) -> list[date]:
        return [self.readings[visit[0]].day for visit in self.visits]

    @cached_property
    def timeline(self) -> Timeline:
        last = [visit[-1] for visit in self.visits]
        return Timeline(years_of(self.readings)[last], self.setups[last], self.offset_sd)

    @cached_property
    def as_measured(self) -> Floats:
        return self._by_visit(self.by_reading)

    @cached_property
    def on_one_scale(self) -> Floats:
        """The series' values by visit, corrected for known offsets between field strategies."""
        # SITA Faster is taken to read as SITA Fast does.
        higher = np.array([_READS_HIGHER_DB.get(_strategy(each), 0) for each in self.readings])
        if np.ptp(higher) == 0 or self.measure is not FIELD:
            return self.as_measured
        share = np.interp(self.by_reading, (0, 15, 35), (0, 1, 0))
        return self._by_visit(self.by_reading - higher[:, None] * share)

    def _by_visit(self, values: Floats) -> Floats:
        if len(self.visits) == len(values):
            return values
        return np.array([values[visit].mean(axis=0) for visit in self.visits])

    def _setup(self, reading: Reading) -> tuple[object, ...]:
        """A key for an exam's device and settings. One maker's perimeters count as one device."""
        device, circle_mm = device_key(reading.device) or None, _circle_mm(reading)
        if self.measure is MEAN_DEVIATION:
            # Our own MD rests on other norms than the perimeter's.
            is_theirs = MD in reading.measurement.values
            return _maker(reading) or device, _strategy(reading) or None, is_theirs
        if self.measure is FIELD:
            shift_db = scale_shift_db(reading.measurement)
            return _maker(reading) or device, _strategy(reading) or None, shift_db
        # One circle's size in mm varies with the eye's focus.
        alike = (mm for mm in self._circles_mm if circle_mm and abs(mm - circle_mm) <= 0.125)
        return _maker(reading), device, next(alike, None)

    @cached_property
    def _circles_mm(self) -> list[float]:
        return list(dict.fromkeys(filter(None, map(_circle_mm, self.readings))))


def runs_of(readings: Sequence[Reading]) -> Iterator[Run]:
    """Groups an eye's exams into comparable series, on the points or sectors that they share.

    Exams that cover many more points or sectors, such as 30-2s among 24-2s, also get a separate
    series, so that the extra points are analysed too.
    """
    for measure in dict.fromkeys(measure for each in readings for measure in each.values):
        by_test: dict[tuple[object, ...], list[Reading]] = defaultdict(list)
        for reading in readings:
            if values := reading.values.get(measure):
                by_test[values.test].append(reading)
        for alike in by_test.values():
            own = {_key(r.values[measure].layout): r.values[measure].layout for r in alike}
            for shared, members in _sharing(measure, list(own.values())):
                for layout in (shared, *(each for each in members if _adds_to(each, shared))):
                    kept = {_key(m) for m in members if layout is shared or m is layout}
                    run = [r for r in alike if _key(r.values[measure].layout) in kept]
                    if layout is shared or run[0].day < run[-1].day:
                        yield (found := Run(measure, layout, run))
                        yield from found.of_displaced_devices()


def _key(layout: Layout) -> tuple[object, ...]:
    """A key for a layout.

    It includes the name, as two layouts can give one label different widths.
    """
    return layout.name, layout.columns


def _sharing(measure: Measure, own: list[Layout]) -> Iterator[tuple[Layout, list[Layout]]]:
    """Sorts field grids or sector layouts into groups that overlap enough to be compared.

    Yields each group's shared points or sectors, with its members.
    """
    if measure is not FIELD:
        yield (layouts.GLOBAL if own[1:] else own[0]), own
        return
    while own:
        members, shared = own[:1], set(own[0].columns)
        for layout in own[1:]:
            largest = max(len(each.columns) for each in (*members, layout))
            if len(shared & set(layout.columns)) >= _SHARED_POINTS * largest:
                members, shared = [*members, layout], shared & set(layout.columns)
        places = tuple(cast(Place, column) for column in own[0].columns if column in shared)
        yield layouts.of_field(places), members
        own = [layout for layout in own if layout not in members]


def _adds_to(layout: Layout, shared: Layout) -> bool:
    more = len(layout.columns) - len(shared.columns)
    return more >= (_POINTS_WORTH_A_RUN if len(shared.columns) > 1 else 1)


def _maker(reading: Reading) -> str | None:
    """The instrument's maker, or None if it is not known. SITA runs only on Zeiss's Humphrey."""
    m = reading.measurement
    if "sita" in _strategy(reading) or (m.manufacturer and m.instrument == "humphrey"):
        return "zeiss"
    return m.instrument if m.manufacturer else None


def _circle_mm(reading: Reading) -> float | None:
    """The scan circle's diameter in mm. None for a circle set in degrees, whose diameter varies."""
    return None if reading.measurement.circle_deg else reading.measurement.circle_mm


def _strategy(reading: Reading) -> str:
    return "".join(filter(str.isalnum, (reading.measurement.strategy or "").casefold()))
