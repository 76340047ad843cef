"""All that triage reads of an eye's exams. It is stored, so that triage can run without them."""

from dataclasses import dataclass, field
from datetime import date, datetime
from uuid import UUID

from app.analysis.fields.midline import MidlineSteps
from app.domain.exam import Kind
from app.domain.history import LossFinding, Progression
from app.domain.results import Action, Category, Doubt, Finding
from app.domain.triage import Concern
from app.domain.visual_field import INDICES_ALONE

OLD_AFTER_DAYS = 365


@dataclass(frozen=True)
class FieldFacts:
    """`mean_db` is the mean threshold. Of indices alone, it is the MD, and there are no steps."""

    grid: str
    mean_db: float
    steps: MidlineSteps
    md_db: float | None = None
    stage: str | None = None

    @property
    def has_points(self) -> bool:
        return self.grid != INDICES_ALONE


@dataclass(frozen=True)
class ExamFacts:
    """An exam that has ended and is not excluded. A failed one has no category.

    `stamp` changes if its values are corrected. `parts` are what it looked at, such as the
    central field. `levels` are its regions' means, in steps of the least change that is news.
    One that is `set_aside` was flagged by a reviewer; a `noisy` one, by anybody or anything.
    """

    id: UUID
    kind: Kind
    day: date
    received_at: datetime
    stamp: str
    category: Category | None = None
    parts: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    is_usable: bool = True
    set_aside: bool = False
    noisy: bool = False
    unconfirmed: bool = False
    may_be_anothers: bool = False
    looks_like_another_eye: bool = False
    in_a_series: bool = False
    baseline: bool = False
    result: str = ""
    iop_mmhg: float | None = None
    logmar: float | None = None
    levels: dict[str, float] = field(default_factory=dict)
    visual_field: FieldFacts | None = None
    doubt: Doubt | None = None

    @property
    def is_assessed(self) -> bool:
        return self.category not in (None, Category.CANNOT_ASSESS) and not self.noisy

    @property
    def arrived_late(self) -> bool:
        """Whether it was over a year old when it reached Papilla."""
        return (self.received_at.date() - self.day).days > OLD_AFTER_DAYS

    @property
    def is_a_likely_artefact(self) -> bool:
        return bool(self.doubt and self.doubt.is_an_artefact)

    def asking_for(self, action: Action) -> list[Finding]:
        return [finding for finding in self.findings if finding.action is action]

    def key(self, concern: Concern) -> str:
        """What a review stores, to say that it has covered this concern of these values."""
        return f"{concern} {self.id} {self.stamp}"


@dataclass(frozen=True)
class EyeRecord:
    """An eye's exams in order, and what their series show. `harm` runs from 0 to 1.

    `held` are the losses that no longer show and that nobody had reviewed, each with its exam.
    `unscored_until` is the day of the latest exam that has no result yet. `steady_falls` gives
    the rate of each series that falls and shows no loss, by its last exam.
    """

    exams: tuple[ExamFacts, ...] = ()
    status: Progression = Progression.TOO_FEW_EXAMS
    findings: tuple[LossFinding, ...] = ()
    held: tuple[tuple[Concern, UUID], ...] = ()
    harm: float = 0
    on_record_twice: bool = False
    unscored_until: date | None = None
    steady_falls: dict[UUID, str] = field(default_factory=dict)
    age_years: float | None = None
