"""A summary of an eye's exams, stored so that triage can run again without loading them."""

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
    """The summary of one visual field that triage uses.

    `mean_db` is the mean threshold. `steps` holds the dB differences across the vertical midline.
    For a field without pointwise thresholds, `mean_db` is the MD and the differences are zero.
    """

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
    """The summary of one exam that triage uses."""

    id: UUID
    kind: Kind
    day: date
    received_at: datetime
    stamp: str  # A hash that changes when the exam is corrected.
    category: Category | None = None  # None if the analysis failed.
    parts: tuple[str, ...] = ()  # The areas tested, such as the central field.
    findings: tuple[Finding, ...] = ()
    is_usable: bool = True
    set_aside: bool = False  # A reviewer marked the exam as unreliable.
    noisy: bool = False  # A reviewer or an automatic check found it unreliable.
    unconfirmed: bool = False
    may_be_anothers: bool = False  # It may be filed under the wrong patient.
    looks_like_another_eye: bool = False
    in_a_series: bool = False
    baseline: bool = False
    result: str = ""
    iop_mmhg: float | None = None
    logmar: float | None = None
    # Each region's mean, in units of the smallest change worth telling a clinician.
    levels: dict[str, float] = field(default_factory=dict)
    visual_field: FieldFacts | None = None
    doubt: Doubt | None = None

    @property
    def is_assessed(self) -> bool:
        return self.category not in (None, Category.CANNOT_ASSESS) and not self.noisy

    @property
    def arrived_late(self) -> bool:
        """Tells whether the exam was over a year old when it was uploaded."""
        return (self.received_at.date() - self.day).days > OLD_AFTER_DAYS

    @property
    def is_a_likely_artefact(self) -> bool:
        return bool(self.doubt and self.doubt.is_an_artefact)

    def asking_for(self, action: Action) -> list[Finding]:
        return [finding for finding in self.findings if finding.action is action]

    def key(self, concern: Concern) -> str:
        """An id for one finding in this exam, which is stored when a clinician reviews the finding.

        Correcting the exam's values changes the id, so the finding needs a new review.
        """
        return f"{concern} {self.id} {self.stamp}"


@dataclass(frozen=True)
class EyeRecord:
    """An eye's exams in date order, with the results of the tests for progression."""

    exams: tuple[ExamFacts, ...] = ()
    status: Progression = Progression.TOO_FEW_EXAMS
    findings: tuple[LossFinding, ...] = ()
    # Losses that nobody reviewed and that later exams no longer show, each with its exam's id.
    held: tuple[tuple[Concern, UUID], ...] = ()
    harm: float = 0  # How much sight the eye may lose, from 0 to 1.
    on_record_twice: bool = False
    unscored_until: date | None = None  # The date of the latest exam that awaits analysis.
    # Describes each unconfirmed decline that is faster than ageing, by its last exam's id.
    steady_falls: dict[UUID, str] = field(default_factory=dict)
    age_years: float | None = None
