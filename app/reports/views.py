"""What pages, figures and documents are made from. Times are on the clinic's clock."""

from dataclasses import dataclass
from uuid import UUID

from app.analysis import kinds
from app.analysis.progression.discs.subtypes import SubtypeModel
from app.analysis.topography.frame import StandardDisc
from app.domain.arrays import Floats
from app.domain.exam import Exam
from app.domain.height_map import HeightMap
from app.domain.history import ChangeMap, History, NoisyReason, Series
from app.domain.inputs.measurements import CCT, IOP
from app.domain.results import GRAVEST_FIRST
from app.domain.worklist import Entry, Reason
from app.reports import presenters

Range = tuple[float, float, float]
"""The 2.5th, 50th and 97.5th percentiles of healthy eyes."""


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
        """Its distance from the healthy median: 1 or -1 at the ends of the healthy range."""
        low, median, high = self.healthy
        reach = high - median if self.value > median else median - low
        return (self.value - median) / max(reach, 1e-6)


@dataclass(frozen=True, eq=False)
class ExamView:
    """What an exam's report is made from. `values` are in right-eye layout.

    `scan` is read only to show why it was refused. `former_values` names values before corrections.
    """

    exam: Exam
    inputs: kinds.Inputs
    values: dict[str, float]
    healthy: dict[str, Range]
    noisy_reasons: tuple[NoisyReason, ...]
    disc: StandardDisc | None = None
    healthy_um: Floats | None = None
    scan: HeightMap | None = None
    former_values: tuple[str, ...] = ()
    twin_id: UUID | None = None
    patient_name: str | None = None

    @property
    def compared(self) -> list[Compared]:
        """Inputs of the model, the most unusual first."""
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
    """An eye's data for reports. `latest` is each kind's last reliable exam, or else its last."""

    history: History
    change_maps: list[ChangeMap | None]
    subtypes: SubtypeModel
    exams: dict[UUID, Exam]
    latest: list[ExamView]
    reasons: list[Reason]
    entry: Entry | None
    revision: int

    @property
    def gravest(self) -> Exam | None:
        """The least reassuring of the latest results."""
        by_category = {e.exam.assessment.category: e.exam for e in self.latest if e.exam.assessment}
        return next((by_category[each] for each in GRAVEST_FIRST if each in by_category), None)

    @property
    def pressures(self) -> list[Exam]:
        """The exams with a pressure that counts, the latest first."""
        return self._measuring(IOP)

    @property
    def cct_um(self) -> float | None:
        return next((exam.values[CCT] for exam in self._measuring(CCT) if exam.values), None)

    def _measuring(self, name: str) -> list[Exam]:
        kept = (e for e in self.exams.values() if not (e.excluded or e.noisy_override))
        return [e for e in kept if name in (e.values or ()) and e.quality and e.quality.usable][
            ::-1
        ]

    @property
    def change_map(self) -> ChangeMap | None:
        return next(filter(None, reversed(self.change_maps)), None)

    @property
    def field_series(self) -> Series | None:
        return next((each for each in reversed(self.history.series) if each.points), None)

    @property
    def figures(self) -> list[str]:
        placed = sum(bool(exam.map_unit) and not exam.excluded for exam in self.history.exams)
        present = {
            "timeline": any(len(each.by_visit) > 1 for each in self.history.series),
            "change": self.change_map,
            "field-change": self.field_series,
            "subtypes": placed,
            "distance": placed > 1,
        }
        return [name for name, there in present.items() if there]
