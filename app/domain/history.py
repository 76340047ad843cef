"""An eye's history: its series of visits, its rates of change, and any progression found."""

from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum
from uuid import UUID

from app.domain.exam import Kind, Status
from app.domain.eye import Eye
from app.domain.results import ModelInfo

FORECAST_YEARS, RISK_YEARS, SEVERE_MD_DB, BLIND_MD_DB = 5, 10, -20, -32.0
BY_PSD = "psd"
"""The name given to visual field loss that shows only as a rising pattern standard deviation."""


class Progression(StrEnum):
    TOO_FEW_EXAMS = "too_few_exams"
    NO_CHANGE_DETECTED = "no_change_detected"
    POSSIBLE = "possible"
    LIKELY = "likely"

    @property
    def gravity(self) -> int:
        """The strength of the evidence of progression: 0 for none, 1 possible and 2 likely."""
        return {Progression.POSSIBLE: 1, Progression.LIKELY: 2}.get(self, 0)

    @property
    def shows_loss(self) -> bool:
        return self.gravity > 0


class Shortfall(StrEnum):
    """The reason why progression cannot be ruled out, although none was detected."""

    TOO_SHORT = "too_short"
    FAST_LOSS_NOT_EXCLUDED = "fast_loss_not_excluded"
    LOSS_NOT_EXCLUDED = "loss_not_excluded"
    STEADY_FALL = "steady_fall"
    NEW_DEVICE = "new_device"
    LATEST_TEST_DOUBTFUL = "latest_test_doubtful"
    POINTS_STAY_WORSE = "points_stay_worse"
    AT_FLOOR = "at_floor"


class Course(StrEnum):
    TREND = "trend"
    STEP = "step"


class LossPattern(StrEnum):
    LOCAL = "local"
    DIFFUSE = "diffuse"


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
class NoiseFlags:
    """Whether an exam is an outlier among the exams of the same eye, and why.

    `noisy` marks an outlier, which trends leave out. `unconfirmed` marks an exam whose change may
    be real, but has not yet been seen in a later exam.
    """

    noisy: bool = False
    noisy_reasons: tuple[NoisyReason, ...] = ()
    unconfirmed: bool = False
    subtype: int | None = None
    map_unit: tuple[int, int] | None = None
    distance_to_centroid: float | None = None
    learned_probability: float | None = None


@dataclass(frozen=True)
class Rate:
    """A measurement's change per year, in its own unit, with the 95% interval."""

    per_year: float
    low: float
    high: float
    ageing_per_year: float | None = None
    beyond_ageing: bool | None = None


@dataclass(frozen=True)
class Projection:
    """A measurement's expected value five years after the last visit, with its 95% interval.

    `present` is the estimated value at the last visit, and `per_year` is the expected change per
    year. The forecast gives the most weight to recent visits.
    """

    value: float
    low: float
    high: float
    years_used: float
    per_year: float
    present: float | None = None


@dataclass(frozen=True)
class YearsOn:
    """The MD that a visual field test is expected to show after `years`, with a 95% interval."""

    years: int
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Outlook:
    """A forecast of an eye's visual field, based on the course of similar eyes in clinical care.

    `as_of` is the date of the last visit. `risk_of_severe_loss` is the probability that the MD is
    below -20 dB after `risk_years`. That period is ten years, but ends early if the patient reaches
    `horizon_age`. The risk and the period are null if the period would be under a year.
    """

    as_of: date
    visits: int
    years_used: float
    md_db: tuple[YearsOn, ...]
    horizon_age: int
    risk_of_severe_loss: float | None
    risk_years: float | None
    risk_of_5_db_in_5_years: float | None


@dataclass(frozen=True, kw_only=True)
class LossFinding:
    """A worsening of one measurement in one region of an eye, between two dates.

    For a sudden loss, `since` is the first visit that shows the loss. `where` is a disc sector, a
    hemifield, or `g` for global. `change` and `per_year` are the change and rate of the region's
    mean, in `unit`. The rate's 95% interval is `low` to `high`. Only visual fields set `pattern`.
    """

    kind: Kind
    measure: str
    where: str
    status: Progression
    course: Course
    since: date
    until: date
    change: float
    per_year: float
    low: float
    high: float
    unit: str
    large_drop: bool
    pattern: LossPattern | None = None

    @property
    def awaits_a_repeat(self) -> bool:
        return self.large_drop and self.since == self.until


@dataclass(frozen=True)
class PointChange:
    """A visual field point's change from baseline at the latest test, in right-eye layout.

    `worse_in_a_row` counts the consecutive tests on which the point had fallen by more than
    test-retest variation explains.
    """

    x_deg: float
    y_deg: float
    baseline_db: float
    change_db: float
    worse_in_a_row: int


@dataclass(frozen=True)
class FollowUpField:
    """Counts of the points in a follow-up visual field that are worse than at baseline.

    `twice` and `three_times` count the points that have been worse on two and on three consecutive
    tests. `places` lists each worse point as (x, y, number of consecutive worse tests).
    """

    day: date
    worse: int
    twice: int
    three_times: int
    places: tuple[tuple[float, float, float], ...] = ()


@dataclass(frozen=True)
class PointEvents:
    """A point-by-point comparison of each follow-up visual field with two baseline fields.

    `status` is null unless at least three points are worse on both of the latest two tests.
    """

    baselines: tuple[date, date]
    status: Progression | None
    points: tuple[PointChange, ...]
    fields: tuple[FollowUpField, ...]


@dataclass(frozen=True)
class PointSlope:
    """A visual field point's rate of change, in right-eye layout, with a one-sided p for loss."""

    x_deg: float
    y_deg: float
    db_per_year: float
    p_value: float


@dataclass(frozen=True)
class Loss:
    """An area where the optic disc's surface has sunk: its size, volume and peak rate of sinking.

    The figures cover the visits from `since` onwards, the period in which the loss is clearest.
    """

    sector: str
    area_mm2: float
    volume_mm3: float
    fastest_um_per_year: float
    since: date


@dataclass(frozen=True)
class Series:
    """A series of comparable exams of one eye, with the trend and the progression status.

    `exam_ids` lists the exams that the trends use. `followed` names the main measurement, such as
    MD. `by_visit` gives its value at each visit, and `projection` its forecast. `left_out` gives
    its value in the exams that the trends omit. `detectable_per_year` is the slowest loss that can
    be detected with 80% power. `recent_rate` is the rate over the last five visits, if there are
    more than five.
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
    measure: str | None = None
    detectable_per_year: float | None = None
    shortfall: Shortfall | None = None
    point_events: PointEvents | None = None
    left_out: dict[UUID, float] = field(default_factory=dict)
    grid: str | None = None
    strategies: tuple[str, ...] = ()
    recent_rate: Rate | None = None

    @property
    def falling_rate(self) -> Rate | None:
        """How fast this series' overall value, such as MD, worsens. None if ageing explains it.

        The rate over recent visits is given if it is clearly faster than the rate over all visits.
        """
        whole, recent = self.rates.get(self.followed or ""), self.recent_rate
        if whole and recent and recent.beyond_ageing and recent.per_year < whole.low:
            return recent
        return whole if whole and whole.beyond_ageing else None

    @property
    def has_rates_to_show(self) -> bool:
        """Whether to show rates of change. False at the measurement floor, unless loss was found.

        A measurement at its floor cannot fall further, so a flat rate would falsely reassure.
        """
        return self.shortfall is not Shortfall.AT_FLOOR or self.status.shows_loss


@dataclass(frozen=True)
class ChangeMap:
    """A map of how fast the optic disc's surface height changes, with loss negative.

    It is centred on the disc, in right-eye layout, with the superior row first.
    """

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
    """Whether a trained classifier finds progression. This does not affect the eye's status."""

    progressed: bool
    follow_ups: int
    model: ModelInfo


@dataclass(frozen=True)
class EyeStatus(KindStatus):
    """An eye's progression status, both overall and for each kind of exam.

    `joined` lists the kinds of exam that were combined to give the overall status. If the eye is
    progressing overall, `disagreeing` lists any combined kind that alone shows no progression.
    """

    by_kind: dict[Kind, KindStatus] = field(default_factory=dict)
    summary: str = ""
    joined: tuple[Kind, ...] = ()
    disagreeing: tuple[Kind, ...] = ()
    agreeing_sectors: tuple[str, ...] = ()
    learned: LearnedEvidence | None = None
    findings: tuple[LossFinding, ...] = ()


@dataclass(frozen=True, kw_only=True)
class HistoryExam(NoiseFlags):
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
    outlook: Outlook | None = None
