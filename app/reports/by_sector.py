"""Compares an eye's latest scan with its latest visual field, sector by sector."""

from dataclasses import dataclass
from datetime import date
from math import atan2, degrees, hypot
from statistics import mean

import numpy as np

from app.analysis.fields import grids
from app.analysis.measurements.ganglion_cells import GCIPL, SPANS
from app.analysis.progression.readings.measures import FIELD
from app.domain.eye import SECTOR_SPANS
from app.domain.history import Progression, Rate
from app.domain.results import Category
from app.domain.visual_field import Deviation, FieldAnalysis
from app.reports.course import STALE
from app.reports.presenters.oct import GCIPL_RING
from app.reports.views import ExamView, EyeView

_STRUCTURES = (
    ("RNFL", "rnfl_{}_um", "rnfl"),
    ("Rim width", "mrw_{}_um", "mrw"),
    ("Cup radius", "cup_radius_{}_um", "surface"),
)
"""The scan measurements that can be compared with a visual field, in order of preference.

Each has a title, a template for its sectors' names, and its name in progression analysis.
"""

_LOW_POINTS, _LOW_LEVEL = 2, 0.01
"""A visual field sector is abnormal if at least 2 of its points have p <= 0.01.

By this rule, 5% of healthy fields have an abnormal sector.
"""

_CENTRAL_DEGREES, _LOW_CENTRAL_SHARE = 10, 0.25
_SECTORS = {*SECTOR_SPANS, *SPANS}


@dataclass(frozen=True)
class Sector:
    value: float
    is_low: bool
    rate: Rate | None = None
    loss: Progression | None = None


@dataclass(frozen=True)
class Ring:
    """One exam's value in each of six sectors, drawn as a ring in a structure-function chart."""

    name: str
    unit: str
    day: date | None
    sectors: dict[str, Sector]

    @property
    def has_course(self) -> bool:
        return any(each.rate or each.loss for each in self.sectors.values())


def rings(eye: EyeView) -> tuple[Ring, Ring] | tuple[()]:
    """The values of the eye's latest disc scan and latest visual field, by sector of the disc.

    The result is empty unless both exams are usable, and under two years apart.
    """
    usable = [each for each in eye.latest if each.is_usable]
    structures = (
        _structure(eye, exam, *names)
        for names in _STRUCTURES
        for exam in usable
        if all(names[1].format(sector) in exam.values for sector in SECTOR_SPANS)
    )
    fields = (
        _function(eye, exam, field)
        for exam in usable
        if (field := exam.exam.visual_field) and len(field.sectors_db or ()) == len(SECTOR_SPANS)
    )
    return _if_close_in_time(next(structures, None), next(fields, None))


def macula(eye: EyeView) -> tuple[Ring, Ring] | tuple[()]:
    """The values of the latest ganglion cell scan and central visual field, by macular sector."""
    usable = [each for each in eye.latest if each.is_usable]
    scans = (_ganglion_cells(eye, e) for e in usable if GCIPL_RING.keys() <= e.values.keys())
    fields = [ring for each in usable if (ring := _central_field(each))]
    latest = max(fields, key=lambda ring: ring.day or date.min, default=None)
    return _if_close_in_time(next(scans, None), latest)


def _if_close_in_time(
    structure: Ring | None, function: Ring | None
) -> tuple[Ring, Ring] | tuple[()]:
    if not (structure and function and structure.day and function.day):
        return ()
    return (structure, function) if abs(structure.day - function.day) <= STALE else ()


def _structure(eye: EyeView, exam: ExamView, title: str, form: str, measure: str) -> Ring:
    def is_low(name: str) -> bool:
        if measure == "surface":
            return name in exam.healthy and exam.values[name] > exam.healthy[name][2]
        return exam.is_thin(name)

    found = exam.exam.assessment
    has_limits = bool(found and found.category is not Category.CANNOT_ASSESS and exam.healthy)
    names = {sector: form.format(sector) for sector in SECTOR_SPANS}
    sectors = {
        sector: Sector(
            exam.values[name], is_low(name), *_rate_and_status(eye, exam, name, measure, sector)
        )
        for sector, name in names.items()
    }
    return Ring(title, "µm" if has_limits else "µm, no limits", exam.day, sectors)


def _function(eye: EyeView, exam: ExamView, field: FieldAnalysis) -> Ring:
    levels = np.array([point.total_p or 1 for point in field.points])
    low = (levels <= _LOW_LEVEL) @ grids.sectors_of([(p.x_deg, p.y_deg) for p in field.points])
    sectors = {
        sector: Sector(
            (field.sectors_db or {})[sector],
            bool(count >= _LOW_POINTS),
            *_rate_and_status(eye, exam, f"md_{sector}_db", FIELD.name, sector),
        )
        for sector, count in zip(SECTOR_SPANS, low, strict=True)
    }
    return Ring("Field", "dB", exam.day, sectors)


def _ganglion_cells(eye: EyeView, exam: ExamView) -> Ring:
    names = dict(zip(SPANS, GCIPL_RING, strict=True))
    sectors = {
        sector: Sector(
            exam.values[k], exam.is_thin(k), *_rate_and_status(eye, exam, k, GCIPL.name, sector)
        )
        for sector, k in names.items()
    }
    return Ring("Ganglion cells", "µm", exam.day, sectors)


def _central_field(exam: ExamView) -> Ring | None:
    """Averages a central visual field's total deviations within each sector of the macula."""
    served: dict[str, list[Deviation]] = {sector: [] for sector in SPANS}
    for point in exam.exam.visual_field.points if exam.exam.visual_field else ():
        if point.total_db is not None and 0 < hypot(point.x_deg, point.y_deg) < _CENTRAL_DEGREES:
            # The lower temporal retina sees the upper nasal field.
            on_retina = degrees(atan2(-point.y_deg, -point.x_deg)) % 360
            served[next(s for s, (_, end) in SPANS.items() if on_retina < end)].append(point)
    if not all(served.values()):
        return None
    sectors = {
        sector: Sector(
            mean(point.total_db or 0 for point in points),
            mean((point.total_p or 1) <= _LOW_LEVEL for point in points) >= _LOW_CENTRAL_SHARE,
        )
        for sector, points in served.items()
    }
    return Ring("Central field", "dB", exam.day, sectors)


def _rate_and_status(
    eye: EyeView, exam: ExamView, name: str, measure: str, sector: str
) -> tuple[Rate | None, Progression | None]:
    """One disc sector's rate of change, and its progression status if it shows loss.

    A sector that worsens faster than ageing shares the status of a loss in the whole eye or a
    hemifield.
    """
    own = (each for each in eye.history.series if exam.exam.id in each.exam_ids)
    telling = (s for s in own if s.has_rates_to_show)
    rate = next((each.rates[name] for each in telling if name in each.rates), None)
    whole = eye.history.progression
    if sector in whole.agreeing_sectors and measure != GCIPL.name:
        return rate, whole.status
    shares_it = bool(rate and rate.beyond_ageing)
    findings = (each for each in eye.history.progression.findings if each.measure == measure)
    here = (f for f in findings if f.where == sector or (shares_it and f.where not in _SECTORS))
    return rate, next((each.status for each in here), None)
