"""A series' overall and sector values as clinicians read them, such as MD or mean RNFL."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from app.analysis.fields import grids
from app.analysis.fields.assessment import ADULT_YEARS, why_no_norms
from app.analysis.fields.norms import FieldNorms, places_with_norms
from app.analysis.forecasts.md import Course
from app.analysis.progression.rates import line
from app.analysis.progression.readings.measures import FIELD, MEAN_DEVIATION
from app.analysis.progression.readings.reading import Reading, overall_only
from app.analysis.progression.readings.runs import Run
from app.analysis.progression.timeline import years_of
from app.analysis.topography.morphology import SECTORS
from app.domain.arrays import Floats
from app.domain.exam import Kind
from app.domain.history import BLIND_MD_DB, Rate
from app.domain.inputs.measurements import MD
from app.domain.visual_field import NOT_SEEN_DB

_HEALTHY_DB, _USUAL_AGE, _LATELY_VISITS = 29, 65, 5


@dataclass(frozen=True, eq=False)
class Summaries:
    """One summary value for each visit, such as mean RNFL, or MD for a visual field."""

    run: Run
    norms: FieldNorms | None = None
    age_in_2000: float = 0.0

    @property
    def followed(self) -> str:
        return MD if self.norms else self.run.measure.followed

    @property
    def lowest(self) -> float:
        """The worst possible overall value, such as a blind eye's MD, which bounds a forecast."""
        measure = self.run.measure
        if self.run.kind is Kind.VISUAL_FIELD:
            return BLIND_MD_DB if self.followed == MD else NOT_SEEN_DB
        return -np.inf if measure.floor is None else 0.8 * measure.floor

    def by_visit(self) -> list[float]:
        """The overall value, such as MD or mean RNFL, as measured at each visit."""
        return [self._shown(each) for each in self._whole]

    def of(self, reading: Reading) -> float:
        values = reading.values[self.run.measure].on(self.run.layout)
        return self._shown(self._named(values[None], years_of([reading]))[self.followed][0])

    def on_latest_setup(self) -> Floats:
        """Each visit's summary, such as MD, as if measured with the latest device and strategy."""
        timeline, whole = self.run.timeline, self._whole
        level = whole - line(timeline, whole, 1.0).per_year * timeline.years
        offsets = level - level.mean() - timeline.changes(level)
        return np.asarray(whole - offsets + offsets[-1])

    def course(self) -> Course:
        """The MDs to forecast from. Without normative data, mean sensitivity gives an estimate."""
        run, age = self.run, age_in_2000(self.run.readings)
        years, last = run.timeline.years, run.readings[-1]
        age = None if age is None else round(age + years[-1], 1)
        psd_db = (with_md(last, self.norms, age) if self.norms else last).psd_db
        return Course(years, self.on_latest_setup() - self.healthy, age, psd_db)

    @property
    def healthy(self) -> float:
        return 0 if self.followed == MD else _HEALTHY_DB

    def rates(self, visits: slice = slice(None)) -> dict[str, Rate]:
        if (timeline := self.run.timeline.part(visits)).freedom < 3:
            return {}
        measure = self.run.measure
        # MD is corrected for age already.
        ageing = None if measure.sign < 0 else 0.0 if self.norms else -measure.ageing
        return {
            name: line(timeline, each[visits]).rate(ageing) for name, each in self._rated.items()
        }

    def recent_rate(self) -> Rate | None:
        is_longer = len(self.run.timeline) > _LATELY_VISITS
        return self.rates(slice(-_LATELY_VISITS, None)).get(self.followed) if is_longer else None

    @cached_property
    def _rated(self) -> dict[str, Floats]:
        return self._named(self.run.on_one_scale, self.run.timeline.years)

    @cached_property
    def _whole(self) -> Floats:
        return self._named(self.run.as_measured, self.run.timeline.years)[self.followed]

    def _shown(self, value: float) -> float:
        return round(float(value), 2 if self.run.measure.unit in ("dB", "um") else 3)

    def _named(self, values: Floats, years: Floats) -> dict[str, Floats]:
        measure, layout = self.run.measure, self.run.layout
        if self.norms:
            on_24_2 = values[..., [layout.columns.index(place) for place in grids.PLACES]]
            found = self.norms.deviations(on_24_2, self.age_in_2000 + years)
            means = grids.sector_means(found.total_db).T
            by_sector = {f"md_{sector}_db": db for sector, db in zip(SECTORS, means, strict=True)}
            return {MD: found.md_db} | by_sector
        unit = f"_{measure.unit.lower()}" * bool(measure.unit)
        named = {f"{measure.name}_{part}{unit}": values @ w for part, w in layout.rated.items()}
        return {measure.followed: values @ layout.shares} | named


def summaries_of(run: Run, norms: FieldNorms) -> Summaries:
    age = age_in_2000(run.readings)
    if run.measure is not FIELD or age is None or not set(grids.PLACES) <= set(run.layout.columns):
        return Summaries(run)
    if why_no_norms(run.readings[0].measurement, age + run.timeline.years[0]):
        return Summaries(run)
    return Summaries(run, norms, age)


def age_in_2000(readings: Sequence[Reading]) -> float | None:
    """Estimates the patient's age in the year 2000, from the ages stated in their exams."""
    stated = zip(readings, years_of(readings), strict=True)
    ages = [age - year for r, year in stated if (age := r.measurement.age_years) is not None]
    return float(np.median(ages)) if ages else None


def with_mds(readings: Sequence[Reading], norms: FieldNorms) -> Sequence[Reading]:
    """Computes any missing MDs, so that full fields can be compared with fields sent as a bare MD.

    A computed MD can be 2 dB out for a child or a patient of unknown age. That error is safer than
    leaving the field out.
    """
    if not any(MEAN_DEVIATION in each.values for each in readings):
        return readings
    years, age = years_of(readings), age_in_2000(readings)
    ages = years + (_USUAL_AGE - years[-1] if age is None else age)
    return [with_md(r, norms, a) for r, a in zip(readings, ages.clip(ADULT_YEARS), strict=True)]


def with_md(reading: Reading, norms: FieldNorms, age_years: float | None) -> Reading:
    field, values = reading.measurement, reading.values.get(FIELD)
    if not values or values.layout.name == "10-2":
        return reading
    md_db, psd_db = field.values.get(MD), reading.psd_db
    if not why_no_norms(field, age_years):
        places = places_with_norms(grids.places_of(field))
        db = np.array([values.by_column[place] for place in places])
        ours = norms.on(places).deviations(db, age_years or 0)
        md_db, psd_db = float(ours.md_db) if md_db is None else md_db, psd_db or float(ours.psd_db)
    if md_db is None:
        return reading
    both = {FIELD: values, MEAN_DEVIATION: overall_only(md_db, values.test)}
    return replace(reading, values=both, psd_db=psd_db)
