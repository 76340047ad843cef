"""An eye's latest structure and function, in each of the disc's six sectors."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from app.analysis.fields import grids
from app.analysis.progression.readings.measures import FIELD
from app.domain.eye import SECTOR_SPANS
from app.domain.history import Progression, Rate
from app.domain.results import Category
from app.domain.visual_field import FieldAnalysis
from app.reports.course import STALE
from app.reports.views import ExamView, EyeView

_STRUCTURES = (
    ("RNFL", "rnfl_{}_um", "rnfl"),
    ("Rim width", "mrw_{}_um", "mrw"),
    ("Cup radius", "cup_radius_{}_um", "surface"),
)
"""In order of preference: the name, the values' names, and the measure that findings give."""

_LOW_POINTS, _LOW_LEVEL = 2, 0.01
"""A sector of the field is marked if this many points are this low. 5% of healthy fields are."""


@dataclass(frozen=True)
class Sector:
    value: float
    is_low: bool
    rate: Rate | None
    loss: Progression | None


@dataclass(frozen=True)
class Ring:
    name: str
    unit: str
    day: date | None
    sectors: dict[str, Sector]


def rings(eye: EyeView) -> tuple[Ring, Ring] | tuple[()]:
    """Structure and function, if the eye has a usable exam of each within two years."""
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
    structure, function = next(structures, None), next(fields, None)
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
        sector: Sector(exam.values[name], is_low(name), *_course(eye, exam, name, measure, sector))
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
            *_course(eye, exam, f"md_{sector}_db", FIELD.name, sector),
        )
        for sector, count in zip(SECTOR_SPANS, low, strict=True)
    }
    return Ring("Field", "dB", exam.day, sectors)


def _course(
    eye: EyeView, exam: ExamView, name: str, measure: str, sector: str
) -> tuple[Rate | None, Progression | None]:
    """A sector's rate, and the status of a loss that names it or of a wider one that it shares."""
    own = (each for each in eye.history.series if exam.exam.id in each.exam_ids)
    telling = (s for s in own if s.has_telling_rates)
    rate = next((each.rates[name] for each in telling if name in each.rates), None)
    if sector in (whole := eye.history.progression).agreeing_sectors:
        return rate, whole.status
    shares_it = bool(rate and rate.beyond_ageing)
    findings = (each for each in eye.history.progression.findings if each.measure == measure)
    here = (f for f in findings if f.where == sector or (shares_it and f.where not in SECTOR_SPANS))
    return rate, next((each.status for each in here), None)
