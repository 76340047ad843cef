"""What a clinician should look at in an eye, and how urgently."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum
from typing import Annotated, Literal
from uuid import UUID

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool

from app.domain.exam import Kind, Paging
from app.domain.eye import Eye, SpelledEye
from app.domain.history import EyeStatus, NoiseFlags, NoisyReason, Progression, Series
from app.domain.inputs.parsing import Day, Name, plain_lines
from app.domain.results import Action, Category, Quality

HIGH_IOP_MMHG = 24
"""For an eye with no target. NICE's guideline NG81 refers and treats from here."""

Note = Annotated[str, Field(min_length=1, max_length=4000), AfterValidator(plain_lines)]


class Concern(StrEnum):
    """The reasons why an eye can be on the worklist, the most urgent first."""

    LIKELY_PROGRESSION = "likely_progression"
    LARGE_DROP = "large_drop"
    CLINICIAN_REVIEW = "clinician_review"
    POSSIBLE_PROGRESSION = "possible_progression"
    HIGH_PRESSURE = "high_pressure"
    OUTSIDE_NORMAL_LIMITS = "outside_normal_limits"
    RETAKE = "retake"
    CHECK_FILING = "check_filing"
    UNCONFIRMED_CHANGE = "unconfirmed_change"
    BORDERLINE = "borderline"
    NOT_ASSESSED = "not_assessed"

    @property
    def bit(self) -> int:
        return _STORED[self][0]

    @property
    def rank(self) -> int:
        """Its urgency: higher is more urgent. Eyes of one rank are ordered by likely harm."""
        return _STORED[self][1]


_STORED = {
    Concern.LIKELY_PROGRESSION: (256, 9),
    Concern.LARGE_DROP: (512, 9),
    Concern.CLINICIAN_REVIEW: (128, 8),
    Concern.POSSIBLE_PROGRESSION: (32, 7),
    Concern.HIGH_PRESSURE: (1024, 7),
    Concern.OUTSIDE_NORMAL_LIMITS: (64, 6),
    Concern.RETAKE: (16, 5),
    Concern.CHECK_FILING: (8, 4),
    Concern.UNCONFIRMED_CHANGE: (4, 3),
    Concern.BORDERLINE: (2, 2),
    Concern.NOT_ASSESSED: (1, 1),
}
"""Each concern's bit and rank. Databases hold both, so changing either needs a migration."""

_CONCERNS = {
    Progression.LIKELY: Concern.LIKELY_PROGRESSION,
    Progression.POSSIBLE: Concern.POSSIBLE_PROGRESSION,
}
OF_LOSS = Concern.LIKELY_PROGRESSION, Concern.LARGE_DROP, Concern.POSSIBLE_PROGRESSION


@dataclass(frozen=True)
class EndedExam:
    """An exam that has ended and is not excluded. A failed one has no category or quality.

    One that `may_be_misfiled` is under another eye too, names another person, or its patient is on
    record twice.
    `parts` are what it looked at, such as the central field or the rim.
    """

    id: UUID
    kind: Kind
    day: date
    category: Category | None
    quality: Quality | None
    flags: NoiseFlags
    may_be_misfiled: bool = False
    parts: frozenset[str] = frozenset([""])
    iop_mmhg: float | None = None

    @property
    def is_assessed(self) -> bool:
        return self.category not in (None, Category.CANNOT_ASSESS) and not self.flags.noisy

    def asks_for(self, action: Action) -> bool:
        return any(f.action is action for f in self.quality.findings) if self.quality else False


@dataclass(frozen=True)
class Reason:
    """Why an eye is listed. An `earlier` one is an unreviewed loss that no longer shows."""

    concern: Concern
    exam: EndedExam
    earlier: bool = False

    @property
    def key(self) -> str:
        # A pressure that is corrected is new evidence.
        value = f" {self.exam.iop_mmhg}" * (self.concern is Concern.HIGH_PRESSURE)
        return f"{self.concern} {self.exam.id}{value}"


@dataclass(frozen=True)
class Entry:
    """An eye on the worklist. Send `evidence`, a hash of its findings, back to mark it reviewed."""

    patient_id: str
    eye: Eye
    concerns: list[Concern]
    last_visit: date
    reviewed_at: datetime | None
    evidence: str
    name: str | None
    stage: str | None
    md_db: float | None
    md_db_per_year: float | None
    rnfl_um_per_year: float | None
    iop_mmhg: float | None
    target_iop_mmhg: float | None
    next_due: date | None
    note: str | None


class Plan(BaseModel):
    """What a reviewer decides. A field that is not sent stays as it is, and null clears it."""

    model_config = ConfigDict(extra="forbid")

    note: Annotated[Note, Field(description="It is kept, with the key and the time.")] | None = None
    target_iop_mmhg: float | None = Field(None, ge=4, le=40)
    next_due: Annotated[Day, Field(gt=date(1980, 1, 1), lt=date(2200, 1, 1))] | None = None


class Mark(Plan):
    reviewed: StrictBool = True
    evidence: str = Field("", max_length=64, description="That of the entry that was reviewed.")


class Seen(BaseModel):
    """An entry as its reviewer saw it."""

    patient_id: Name
    eye: SpelledEye
    evidence: str = Field(max_length=64)


class WorklistFilter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    search: Name | None = Field(None, description="Part of an id, or words of a name.")
    concern: Concern | None = None
    state: Literal["open", "reviewed", "all"] = "open"
    due_before: Day | None = None
    sort: Literal["urgency", "field_rate", "rnfl_rate", "md", "iop", "due"] = "urgency"


class WorklistQuery(Paging, WorklistFilter):
    """A worklist filter, with the page that is wanted."""


def reasons(
    exams: Sequence[EndedExam],
    status: EyeStatus,
    series: Sequence[Series],
    target_iop_mmhg: float | None = None,
) -> list[Reason]:
    """Why the eye needs a look, most urgent first. A later unassessable scan hides no finding."""
    found = [
        Reason(Concern.CHECK_FILING, exam)
        for exam in exams
        if exam.may_be_misfiled or NoisyReason.ANOTHER_EYE in exam.flags.noisy_reasons
    ]
    for kind in Kind:
        own = [exam for exam in exams if exam.kind is kind]
        found += _of_quality(_last_visit(own))
        for part in sorted({part for exam in own for part in exam.parts}):
            found += _of_results(_last_visit([e for e in own if e.is_assessed and part in e.parts]))
    pressures = _last_visit([exam for exam in exams if exam.iop_mmhg])
    found += [
        Reason(Concern.HIGH_PRESSURE, e) for e in pressures if is_high(e.iop_mmhg, target_iop_mmhg)
    ]
    losses = list(_of_losses(exams, status, series))
    dropped = {each.exam.day for each in losses if each.concern is Concern.LARGE_DROP}
    said = [
        g for g in found if g.concern is not Concern.UNCONFIRMED_CHANGE or g.exam.day not in dropped
    ]
    return in_order([*said, *losses])


def is_high(iop_mmhg: float | None, target_mmhg: float | None) -> bool:
    return bool(iop_mmhg and (iop_mmhg > target_mmhg if target_mmhg else iop_mmhg >= HIGH_IOP_MMHG))


def in_order(found: Iterable[Reason]) -> list[Reason]:
    """The distinct reasons, the most urgent first, and those that no longer show last."""
    once = {reason.key: reason for reason in found}.values()
    return sorted(once, key=lambda reason: (reason.earlier, list(Concern).index(reason.concern)))


def covered_by_review(exams: Sequence[EndedExam], now: Sequence[Reason]) -> set[str]:
    """The findings that count as seen once this eye is reviewed, shown today or not."""
    each = [reason for e in exams for reason in (*_of_quality([e]), *_of_results([e]))]
    # So that a lower target, set at this review, does not open it again.
    each += [Reason(Concern.HIGH_PRESSURE, exam) for exam in exams if exam.iop_mmhg]
    for reason in (reason for reason in now if not reason.earlier):
        own = [exam for exam in exams if exam.kind is reason.exam.kind]
        if reason.concern is Concern.LIKELY_PROGRESSION:
            each += [Reason(Concern.LIKELY_PROGRESSION, exam) for exam in own]
        if reason.concern is Concern.LARGE_DROP:
            each += [Reason(Concern.LARGE_DROP, e) for e in own if e.day >= reason.exam.day]
        if reason.concern in OF_LOSS:
            each += [Reason(Concern.POSSIBLE_PROGRESSION, exam) for exam in own]
    return {reason.key for reason in (*now, *each)}


def _last_visit(exams: Sequence[EndedExam]) -> list[EndedExam]:
    return [exam for exam in exams if exam.day == exams[-1].day]


def _of_results(visit: Sequence[EndedExam]) -> Iterator[Reason]:
    for exam in visit:
        if exam.category in (Category.OUTSIDE_NORMAL_LIMITS, Category.BORDERLINE):
            yield Reason(Concern(exam.category), exam)


def _of_quality(visit: Sequence[EndedExam]) -> Iterator[Reason]:
    """A visit's reasons of quality. A retake is asked for only if all of its exams need one."""
    for exam in visit:
        if exam.asks_for(Action.CLINICIAN_REVIEW):
            yield Reason(Concern.CLINICIAN_REVIEW, exam)
        if exam.asks_for(Action.FIX_METADATA):
            yield Reason(Concern.CHECK_FILING, exam)
        if exam.flags.unconfirmed:
            yield Reason(Concern.UNCONFIRMED_CHANGE, exam)
    if visit and all(exam.asks_for(Action.RETAKE) or not exam.quality for exam in visit):
        yield Reason(Concern.RETAKE, visit[-1])
    elif visit and not any(exam.is_assessed or not exam.parts for exam in visit):
        yield Reason(Concern.NOT_ASSESSED, visit[-1])


def _of_losses(
    exams: Sequence[EndedExam], status: EyeStatus, series: Sequence[Series]
) -> Iterator[Reason]:
    """A reason for each kind's loss, at the last exam that shows it; for a drop, at the first."""
    used = {exam_id for each in series for exam_id in each.exam_ids}
    for kind in Kind:
        own = [exam for exam in exams if exam.kind is kind and exam.id in used]
        findings = [each for each in status.findings if each.kind is kind]
        told_until = date.min
        for status_shown, concern in _CONCERNS.items():
            until = max((f.until for f in findings if f.status is status_shown), default=date.min)
            if until > told_until:
                yield from [Reason(concern, exam) for exam in own if exam.day <= until][-1:]
                told_until = until
        for day in sorted({each.since for each in findings if each.large_drop}):
            yield from [Reason(Concern.LARGE_DROP, exam) for exam in own if exam.day == day][:1]
    if status.status.shows_loss and not status.findings:
        # A history that still waits to be computed again after an upgrade has only its status.
        concern = _CONCERNS[status.status]
        yield from [Reason(concern, exam) for exam in exams if exam.id in used][-1:]
