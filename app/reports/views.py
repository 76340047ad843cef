"""The data of an exam, an eye or a patient that pages, figures and PDFs are made from.

All times are in the clinic's time zone.
"""

from dataclasses import dataclass
from datetime import date
from math import inf
from uuid import UUID

from app.analysis import kinds
from app.analysis.measurements import ganglion_cells
from app.analysis.progression.readings.measures import MEAN_DEVIATION
from app.analysis.topography.frame import StandardDisc
from app.analysis.topography.subtypes import SubtypeModel
from app.domain.arrays import Floats
from app.domain.exam import Exam, Kind
from app.domain.eye import Eye
from app.domain.eye_facts import EyeFacts
from app.domain.height_map import HeightMap
from app.domain.history import ChangeMap, History, NoisyReason, Series
from app.domain.inputs.measurements import CCT, IOP, LOGMAR
from app.domain.patient import LookAlike, PatientRecord, Person, Reviewed
from app.domain.results import GRAVEST_FIRST
from app.domain.treatment import Treatment
from app.domain.triage import Reason
from app.domain.worklist import Entry
from app.reports import presenters

Range = tuple[float, float, float]
"""A value's healthy range: its 2.5th, 50th and 97.5th percentiles among healthy eyes."""


@dataclass(frozen=True)
class Compared:
    name: str
    value: float
    healthy: Range
    percentile: float | None

    @property
    def beyond(self) -> str:
        low, _, high = self.healthy
        return "above" if self.value > high else "below" if self.value < low else ""

    @property
    def departure(self) -> float:
        """The value, rescaled so that the healthy range runs from -1 to 1, with its median at 0."""
        low, median, high = self.healthy
        reach = high - median if self.value > median else median - low
        return (self.value - median) / max(reach, 1e-6)


@dataclass(frozen=True, eq=False)
class ExamView:
    """The data that an exam's page and PDF are made from."""

    exam: Exam
    patient: Person
    inputs: kinds.Inputs
    values: dict[str, float]  # Mirrored to a right eye's layout.
    healthy: dict[str, Range]
    noisy_reasons: tuple[NoisyReason, ...]
    disc: StandardDisc | None = None
    healthy_um: Floats | None = None
    scan: HeightMap | None = None  # The uploaded height map, only if the disc scan is unusable.
    # The names of the measurements that the exam had before it was corrected.
    former_values: tuple[str, ...] = ()
    twin_id: UUID | None = None  # Another exam with identical data.
    reasons: tuple[Reason, ...] = ()  # The triage findings that rest on this exam.

    @property
    def day(self) -> date | None:
        return self.exam.acquired_at and self.exam.acquired_at.date()

    @property
    def is_usable(self) -> bool:
        return bool(self.exam.quality and self.exam.quality.usable and not self.noisy_reasons)

    def is_thin(self, name: str) -> bool:
        """True if a thickness is below its healthy range. Without norms, a fixed limit is used."""
        if name in self.healthy:
            return self.values[name] < self.healthy[name][0]
        maker = getattr(self.inputs, "instrument", "")
        return self.values[name] < ganglion_cells.thin_limits(maker).get(name, -inf)

    @property
    def compared(self) -> list[Compared]:
        """Pairs each measurement with its healthy range, if known. The most unusual comes first."""
        by_age = (self.exam.assessment and self.exam.assessment.percentiles) or {}
        known = ((name, value) for name, value in self.values.items() if name in self.healthy)
        found = [Compared(k, v, self.healthy[k], by_age.get(k)) for k, v in known]
        return sorted(found, key=lambda each: -abs(each.departure))

    @property
    def figures(self) -> list[str]:
        own = presenters.of(self.exam.kind).figures(self.exam, self.values)
        return [*own, "profile"] if self.profile_um else own

    @property
    def profile_um(self) -> tuple[float | None, ...] | None:
        return getattr(self.inputs, "rnfl_profile_um", None)


@dataclass(frozen=True, eq=False)
class EyeView:
    """The data that an eye's page and PDF are made from.

    `latest` holds the last reliable exam of each kind, or the last exam if none is reliable.
    """

    history: History
    patient: Person
    treatments: list[Treatment]
    reviews: list[Reviewed]
    change_maps: list[ChangeMap | None]
    subtypes: SubtypeModel
    exams: dict[UUID, Exam]
    latest: list[ExamView]
    reasons: list[Reason]
    facts: EyeFacts
    why_only_eye: str | None
    today: date
    entry: Entry | None

    @property
    def gravest(self) -> Exam | None:
        """The most abnormal of the eye's latest scans and visual fields."""
        judged = (e.exam for e in self.latest if not presenters.of(e.exam.kind).reading)
        by_category = {exam.assessment.category: exam for exam in judged if exam.assessment}
        return next((by_category[each] for each in GRAVEST_FIRST if each in by_category), None)

    @property
    def pressures(self) -> list[Exam]:
        """The eye's usable pressure readings that are not excluded, the latest first."""
        return self._measuring(IOP)

    @property
    def treatments_by_use(self) -> list[Treatment]:
        """The eye's drugs that are still in use, and then its other treatments, latest first."""
        return sorted(self.treatments, key=lambda each: not each.is_in_use(self.today))

    @property
    def cct_um(self) -> float | None:
        low, high = kinds.measured(Kind.TONOMETRY).RANGES[CCT]
        stated = (exam.values[CCT] for exam in self._measuring(CCT) if exam.values)
        return next((um for um in stated if low <= um <= high), None)

    @property
    def acuities(self) -> list[Exam]:
        return self._measuring(LOGMAR)

    def _measuring(self, name: str) -> list[Exam]:
        kept = (e for e in self.exams.values() if not (e.excluded or e.noisy_override))
        sound = (exam for exam in kept if exam.quality and exam.quality.usable)
        own = (exam for exam in sound if name in (exam.values or ()))
        return sorted(own, key=lambda exam: (exam.acquired_at, exam.received_at), reverse=True)

    @property
    def change_map(self) -> ChangeMap | None:
        return next(filter(None, reversed(self.change_maps)), None)

    @property
    def field_series(self) -> list[Series]:
        """Picks the series of fields to draw: each grid's newest, and any with a loss."""
        lost = {finding.until for finding in self.history.progression.findings}
        grids = {
            n: field.grid
            for n, series in enumerate(self.history.series)
            if len(series.by_visit) > 1 and (last := self.exams.get(series.exam_ids[-1]))
            if (field := last.visual_field) and series.measure != MEAN_DEVIATION.name
        }
        latest = {grid: n for n, grid in grids.items()}.values()
        chosen = [
            series
            for n, series in enumerate(self.history.series)
            if n in latest
            or (n in grids and series.status.shows_loss and series.last_visit in lost)
        ]
        return sorted(chosen, key=lambda s: (s.status.gravity, s.last_visit), reverse=True)


@dataclass(frozen=True, eq=False)
class PatientView:
    """The data that a patient's page and PDF are made from. Eyes with no exam are left out."""

    record: PatientRecord
    eyes: dict[Eye, EyeView]
    deleted_treatments: list[Treatment]
    look_alikes: list[LookAlike]
