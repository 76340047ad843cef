"""One eye as the rules see it: its exams, its fellow, its care, its reviews and today's date."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from itertools import pairwise

from app.domain.eye import Eye
from app.domain.eye_facts import EyeFacts
from app.domain.results import Category
from app.domain.triage import Concern
from app.triage.record import ExamFacts, EyeRecord, FieldFacts

BLIND_LOGMAR, BLIND_MD_DB = 1.0, -25
SEVERE_MD_DB = -12
WIDE_FIELD = "wide field"


@dataclass(frozen=True)
class Care:
    """What people have stated and decided. `reviewed` holds the keys that reviews have covered."""

    facts: EyeFacts = field(default_factory=EyeFacts)
    other_diseases: Sequence[tuple[str, datetime]] = ()
    """Those of both eyes, each with the time when it was entered."""
    operations: Sequence[date] = ()
    target_iop_mmhg: float | None = None
    next_due: date | None = None
    due_set_at: datetime | None = None
    reviewed: frozenset[str] = frozenset()
    reviewed_at: datetime | None = None
    discharged_at: datetime | None = None


@dataclass(frozen=True, eq=False)
class Case:
    side: Eye
    record: EyeRecord
    fellow: EyeRecord
    care: Care
    today: date

    @property
    def exams(self) -> Sequence[ExamFacts]:
        return self.record.exams

    def is_reviewed(self, concern: Concern, exam: ExamFacts) -> bool:
        return exam.key(concern) in self.care.reviewed

    def is_from_an_archive(self, exam: ExamFacts) -> bool:
        """Whether it arrived late. Once the eye is reviewed, the review says what is known."""
        reviewed_at = self.care.reviewed_at
        return exam.arrived_late and not (reviewed_at and reviewed_at > exam.received_at)

    def like(self, exam: ExamFacts) -> list[ExamFacts]:
        """The exams of the same part of the eye, up to and including this one's day."""
        return [
            each
            for each in self.exams
            if each.kind is exam.kind and set(each.parts) & set(exam.parts) and each.day <= exam.day
        ]

    @cached_property
    def latest_results(self) -> list[ExamFacts]:
        """The results that stand for each part of the eye. An unusable later test hides none."""
        assessed = [exam for exam in self.exams if exam.is_assessed]
        parts = dict.fromkeys((exam.kind, part) for exam in assessed for part in exam.parts)
        latest = {
            exam.id: exam
            for kind, part in parts
            for exam in standing([e for e in assessed if e.kind is kind and part in e.parts])
        }
        return [*latest.values()]

    @cached_property
    def has_damage(self) -> bool:
        return any(each.category is Category.OUTSIDE_NORMAL_LIMITS for each in self.latest_results)

    @cached_property
    def has_severe_loss(self) -> bool:
        return any(map(is_severe, self.latest_results))

    @cached_property
    def why_only_eye(self) -> str | None:
        """Why the fellow eye counts as blind. Of two blind eyes, it is the one that saw last."""
        if blindness(self.record) and _sight(self.record) <= _sight(self.fellow):
            return None
        return blindness(self.fellow)


def standing(exams: Sequence[ExamFacts]) -> list[ExamFacts]:
    """The exams of the last visit. One that may be another patient's replaces no earlier one."""
    last_sure = max((each.day for each in exams if not each.may_be_anothers), default=None)
    return [each for each in exams if each.day in (last_sure, exams[-1].day)]


def is_severe(exam: ExamFacts) -> bool:
    found = exam.visual_field
    return bool(found and (found.stage == "severe" or (found.md_db or 0) < SEVERE_MD_DB))


def blindness(record: EyeRecord) -> str | None:
    """The value by which the eye counts as blind, in words."""
    acuities = standing([each for each in record.exams if each.logmar is not None])
    if (logmar := max((each.logmar or 0 for each in acuities), default=0)) > BLIND_LOGMAR:
        return f"an acuity of {logmar:.1f} logMAR"
    md_db = _md_db(record) or 0
    return f"an MD of {md_db:.0f} dB" if md_db < BLIND_MD_DB else None


def _sight(record: EyeRecord) -> tuple[date, float]:
    """The last day on which a test showed the eye not to be blind, and its MD now."""
    tests = [each for each in record.exams if each.logmar is not None or each.visual_field]
    sighted = (n for n in range(len(tests), 0, -1) if not blindness(EyeRecord(tuple(tests[:n]))))
    return next((tests[n - 1].day for n in sighted), date.min), _md_db(record) or 2 * BLIND_MD_DB


def has_worsened(exams: Sequence[ExamFacts], steps: float) -> bool:
    """Whether the last exam lies this far under the first, or under a better level in between.

    A level in between must have held for two exams, since one good test is often luck.
    """
    first, *between, last = exams if exams[1:] else [*exams, *exams]
    if last.levels and not last.levels.keys() & first.levels.keys():
        return True
    for name, level in last.levels.items():
        held = map(min, pairwise(each.levels[name] for each in between if name in each.levels))
        if max([first.levels.get(name, level), *held]) - level >= steps:
            return True
    return False


def since(reference: ExamFacts, exams: Iterable[ExamFacts], last: ExamFacts) -> list[ExamFacts]:
    """The reference, the sound exams after its day, and then `last`."""
    between = (each for each in exams if reference.day < each.day < last.day and not each.noisy)
    return [reference, *between, last]


def fields_of(exams: Iterable[ExamFacts]) -> list[tuple[ExamFacts, FieldFacts]]:
    """The fields that no reviewer has set aside, reliable or not."""
    return [(each, each.visual_field) for each in exams if each.visual_field and not each.set_aside]


def _md_db(record: EyeRecord) -> float | None:
    """The latest wide field's MD. Of one day's, a whole field's comes before indices alone."""
    fields = sorted(fields_of(record.exams), key=lambda each: (each[0].day, each[1].has_points))
    wide = (f for e, f in fields[::-1] if WIDE_FIELD in e.parts and e.is_usable)
    return next((each.md_db for each in wide if each.md_db is not None), None)
