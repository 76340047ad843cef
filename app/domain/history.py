"""One eye over time."""

from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum
from uuid import UUID

from app.domain.exam import Kind, Status
from app.domain.eye import Eye


class Progression(StrEnum):
    TOO_FEW_EXAMS = "too_few_exams"
    NO_CHANGE_DETECTED = "no_change_detected"
    POSSIBLE = "possible"
    LIKELY = "likely"


class NoisyReason(StrEnum):
    UNUSABLE = "unusable"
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


@dataclass(frozen=True)
class Rate:
    """Change in a feature's own unit each year, with its 95% interval."""

    per_year: float
    low: float
    high: float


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
    """A run of comparable visits. `exam_ids` are those that its trends use."""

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
class EyeStatus(KindStatus):
    by_kind: dict[Kind, KindStatus] = field(default_factory=dict)

    @classmethod
    def of(cls, series: list[Series]) -> "EyeStatus":
        """That of the last series, which is the one with the latest usable visit."""
        if not series:
            return cls()
        last = series[-1]
        stated = last.status, last.p_value, last.as_of
        return cls(*stated, by_kind={last.kind: KindStatus(*stated)})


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
