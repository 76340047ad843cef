"""What a clinician should look at in an eye, and how urgently."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum
from typing import Literal
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field

from app.domain.exam import Kind
from app.domain.eye import Eye
from app.domain.fields import Name
from app.domain.history import EyeStatus, NoisyReason, Progression, Series, Standing
from app.domain.results import Action, Category, Quality


class Concern(StrEnum):
    """In order of urgency."""

    LIKELY_PROGRESSION = "likely_progression"
    CLINICIAN_REVIEW = "clinician_review"
    OUTSIDE_NORMAL_LIMITS = "outside_normal_limits"
    POSSIBLE_PROGRESSION = "possible_progression"
    RETAKE = "retake"
    CHECK_FILING = "check_filing"
    UNCONFIRMED_CHANGE = "unconfirmed_change"
    BORDERLINE = "borderline"
    NOT_ASSESSED = "not_assessed"

    @property
    def bit(self) -> int:
        """The more urgent, the higher."""
        return 1 << list(reversed(Concern)).index(self)


@dataclass(frozen=True)
class Seen:
    """An exam that has ended and is not excluded. A failed one has no category or quality."""

    id: UUID
    kind: Kind
    day: date
    category: Category | None
    quality: Quality | None
    standing: Standing

    @property
    def is_assessed(self) -> bool:
        return self.category not in (None, Category.CANNOT_ASSESS) and not self.standing.noisy

    def asks_for(self, action: Action) -> bool:
        return any(f.action is action for f in self.quality.findings) if self.quality else False


@dataclass(frozen=True)
class Ground:
    concern: Concern
    exam: Seen

    @property
    def key(self) -> str:
        return f"{self.concern} {self.exam.id}"


@dataclass(frozen=True)
class Entry:
    """`evidence` stands for all that is known now. Send it back to mark the entry as reviewed."""

    patient_id: str
    eye: Eye
    concerns: list[Concern]
    last_visit: date
    reviewed_at: datetime | None
    evidence: str


class WorklistFilter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    search: Name | None = Field(None, description="Part of a patient's id, in any case.")
    concern: Concern | None = None
    state: Literal["open", "reviewed", "all"] = "open"


def grounds(
    exams: Sequence[Seen], status: EyeStatus, series: Sequence[Series], baseline: date
) -> list[Ground]:
    """The most urgent first. A later scan that cannot be assessed hides no earlier finding."""
    found = [
        Ground(Concern.CHECK_FILING, exam)
        for exam in exams
        if NoisyReason.ANOTHER_EYE in exam.standing.noisy_reasons
    ]
    for kind in Kind:
        own = [exam for exam in exams if exam.kind is kind]
        found += _of_quality(_last_visit(own))
        found += _of_results(_last_visit([exam for exam in own if exam.is_assessed]))
    if concern := _of_progression(status, [s for s in series if s.first_visit >= baseline]):
        tested = {exam_id for each in series if each.p_value for exam_id in each.exam_ids}
        found += [Ground(concern, exam) for exam in exams if exam.id in tested][-1:]
    return sorted(found, key=lambda ground: -ground.concern.bit)


def known(exams: Sequence[Seen], now: Sequence[Ground]) -> set[str]:
    """The keys that a review settles: today's, and those that setting an exam aside would bare."""
    each = [ground for e in exams for ground in (*_of_quality([e]), *_of_results([e]))]
    concerns = {ground.concern for ground in now}
    if Concern.LIKELY_PROGRESSION in concerns:
        each += [Ground(Concern.LIKELY_PROGRESSION, exam) for exam in exams]
    if concerns & {Concern.LIKELY_PROGRESSION, Concern.POSSIBLE_PROGRESSION}:
        each += [Ground(Concern.POSSIBLE_PROGRESSION, exam) for exam in exams]
    return {ground.key for ground in (*now, *each)}


def _last_visit(exams: Sequence[Seen]) -> list[Seen]:
    return [exam for exam in exams if exam.day == exams[-1].day]


def _of_results(visit: Sequence[Seen]) -> Iterator[Ground]:
    for exam in visit:
        if exam.category in (Category.OUTSIDE_NORMAL_LIMITS, Category.BORDERLINE):
            yield Ground(Concern(exam.category), exam)


def _of_quality(visit: Sequence[Seen]) -> Iterator[Ground]:
    """One sound exam spares a visit the retake."""
    for exam in visit:
        if exam.asks_for(Action.CLINICIAN_REVIEW):
            yield Ground(Concern.CLINICIAN_REVIEW, exam)
        if exam.asks_for(Action.FIX_METADATA):
            yield Ground(Concern.CHECK_FILING, exam)
        if exam.standing.unconfirmed:
            yield Ground(Concern.UNCONFIRMED_CHANGE, exam)
    if visit and all(exam.asks_for(Action.RETAKE) or not exam.quality for exam in visit):
        yield Ground(Concern.RETAKE, visit[-1])
    elif visit and not any(exam.is_assessed for exam in visit):
        yield Ground(Concern.NOT_ASSESSED, visit[-1])


def _of_progression(status: EyeStatus, series: Sequence[Series]) -> Concern | None:
    """Until a new device's or strategy's series can be judged, the old one's finding stands."""
    latest = {each.kind: each for each in series}
    tested = {each.line: each for each in series if each.p_value}
    standing = (each.status for each in tested.values() if not latest[each.kind].p_value)
    if Progression.LIKELY in (status.status, *standing):
        return Concern.LIKELY_PROGRESSION
    return Concern.POSSIBLE_PROGRESSION if status.status is Progression.POSSIBLE else None
