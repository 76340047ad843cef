"""One eye over time."""

from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum
from uuid import UUID

from app.domain.exam import Kind, Status
from app.domain.eye import Eye
from app.domain.results import ModelInfo


class Progression(StrEnum):
    TOO_FEW_EXAMS = "too_few_exams"
    NO_CHANGE_DETECTED = "no_change_detected"
    POSSIBLE = "possible"
    LIKELY = "likely"


class NoisyReason(StrEnum):
    UNUSABLE = "unusable"
    UNRELIABLE = "unreliable"
    ANOTHER_EYE = "another_eye"
    UNLIKE_NEIGHBOURS = "unlike_neighbours"
    FAR_FROM_CENTROID = "far_from_centroid"
    SUBTYPE_REVERTS = "subtype_reverts"
    CLINICIAN = "clinician"


class Pattern(StrEnum):
    STABLE = "stable"
    ADVANCING = "advancing"
    RECEDING = "receding"
    FLUCTUATING = "fluctuating"


@dataclass(frozen=True)
class Standing:
    """What the history makes of one exam. An unconfirmed exam is not noisy, but not yet trusted."""

    noisy: bool = False
    noisy_reasons: tuple[NoisyReason, ...] = ()
    unconfirmed: bool = False
    subtype: int | None = None
    map_unit: tuple[int, int] | None = None
    distance_to_centroid: float | None = None
    learned_probability: float | None = None


@dataclass(frozen=True)
class Rate:
    """Change in a feature's own unit each year, with its 95% interval."""

    per_year: float
    low: float
    high: float
    ageing_per_year: float | None = None
    beyond_ageing: bool | None = None


@dataclass(frozen=True)
class Projection:
    """The value five years after the last visit if its trend holds, with a 95% interval."""

    value: float
    low: float
    high: float
    years_used: float
    per_year: float


@dataclass(frozen=True)
class PointSlope:
    """In right-eye layout. `p_value` is one-sided, for loss."""

    x_deg: float
    y_deg: float
    db_per_year: float
    p_value: float


@dataclass(frozen=True)
class Loss:
    """Where the surface has sunk over the years that show it best, from `since` on."""

    sector: str
    area_mm2: float
    volume_mm3: float
    fastest_um_per_year: float
    since: date


@dataclass(frozen=True)
class Series:
    """A run of comparable visits. `exam_ids` are those that its trends use.

    `by_visit` and `projection` are of the measure that `followed` names.
    """

    kind: Kind
    device: str | None
    first_visit: date
    last_visit: date
    visits: int
    exam_ids: tuple[UUID, ...]
    status: Progression
    as_of: datetime | None
    p_value: float | None = None
    recent_p_value: float | None = None
    smallest_detectable_um_per_year: float | None = None
    loss: Loss | None = None
    path: tuple[int, ...] = ()
    pattern: Pattern | None = None
    rates: dict[str, Rate] = field(default_factory=dict)
    layout: str | None = None
    followed: str | None = None
    by_visit: dict[date, float] = field(default_factory=dict)
    rate_band: str | None = None
    projection: Projection | None = None
    poplr_p_value: float | None = None
    points: tuple[PointSlope, ...] = ()

    @property
    def line(self) -> tuple[Kind, str]:
        """A later series of the same line takes over. Fields of two grids run side by side."""
        return self.kind, (self.layout or " ").split(" ")[
            0
        ] if self.kind is Kind.VISUAL_FIELD else ""


@dataclass(frozen=True)
class ChangeMap:
    """Rows from superior to inferior in right-eye layout, centred on the disc. Loss is negative."""

    since: date
    pixel_um: float
    um_per_year: list[list[float | None]]
    significant: list[list[bool]]


@dataclass(frozen=True)
class KindStatus:
    status: Progression = Progression.TOO_FEW_EXAMS
    p_value: float | None = None
    as_of: datetime | None = None


@dataclass(frozen=True)
class LearnedEvidence:
    """Supporting evidence only: it has no say in the status."""

    progressed: bool
    follow_ups: int
    model: ModelInfo


@dataclass(frozen=True)
class EyeStatus(KindStatus):
    """From one test over the `joined` kinds. A `disagreeing` one would say otherwise alone."""

    by_kind: dict[Kind, KindStatus] = field(default_factory=dict)
    summary: str = ""
    joined: tuple[Kind, ...] = ()
    disagreeing: tuple[Kind, ...] = ()
    agreeing_sectors: tuple[str, ...] = ()
    learned: LearnedEvidence | None = None


@dataclass(frozen=True, kw_only=True)
class HistoryExam(Standing):
    id: UUID
    kind: Kind
    status: Status
    acquired_at: datetime
    device: str | None
    excluded: bool
    baseline: bool


@dataclass(frozen=True)
class History:
    patient_id: str
    eye: Eye
    up_to_date: bool
    compactness: float | None
    exams: list[HistoryExam]
    progression: EyeStatus
    series: list[Series]
