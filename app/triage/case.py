"""The input of triage for one eye: both eyes' exams, the clinic's decisions, and the date."""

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
    """What clinicians have entered about an eye, such as its diagnosis and target pressure.

    `reviewed` identifies the findings that a clinician has marked as reviewed: see `ExamFacts.key`.
    """

    facts: EyeFacts = field(default_factory=EyeFacts)
    other_diseases: Sequence[tuple[str, datetime]] = ()
    """The text entered under "Other disease" for either eye, with the time it was entered."""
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
        """True if the exam was over a year old at upload, and the eye has had no review since."""
        reviewed_at = self.care.reviewed_at
        return exam.arrived_late and not (reviewed_at and reviewed_at > exam.received_at)

    def same_part_up_to(self, exam: ExamFacts) -> list[ExamFacts]:
        """The eye's exams of the same kind and region as `exam`, up to and including its day."""
        return [
            each
            for each in self.exams
            if each.kind is exam.kind and set(each.parts) & set(exam.parts) and each.day <= exam.day
        ]

    @cached_property
    def latest_results(self) -> list[ExamFacts]:
        """The latest assessed exams of each kind and region, such as the central field.

        A later exam that could not be assessed does not replace an earlier result.
        """
        assessed = [exam for exam in self.exams if exam.is_assessed]
        parts = dict.fromkeys((exam.kind, part) for exam in assessed for part in exam.parts)
        latest = {
            exam.id: exam
            for kind, part in parts
            for exam in of_last_visit([e for e in assessed if e.kind is kind and part in e.parts])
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
        """If this is the patient's only seeing eye, describes the other's blindness.

        Otherwise None. If both eyes are blind, the one that kept its sight longer counts as the
        only eye.
        """
        if why_blind(self.record) and _last_sight(self.record) <= _last_sight(self.fellow):
            return None
        return why_blind(self.fellow)


def of_last_visit(exams: Sequence[ExamFacts]) -> list[ExamFacts]:
    """Selects the exams of an eye's last visit.

    If they might all belong to another patient, the last visit that is surely this patient's is
    added.
    """
    last_sure = max((each.day for each in exams if not each.may_be_anothers), default=None)
    return [each for each in exams if each.day in (last_sure, exams[-1].day)]


def is_severe(exam: ExamFacts) -> bool:
    found = exam.visual_field
    return bool(found and (found.stage == "severe" or (found.md_db or 0) < SEVERE_MD_DB))


def why_blind(record: EyeRecord) -> str | None:
    """Describes why an eye counts as blind, such as "an MD of -28 dB". None if the eye sees."""
    acuities = of_last_visit([each for each in record.exams if each.logmar is not None])
    if (logmar := max((each.logmar or 0 for each in acuities), default=0)) > BLIND_LOGMAR:
        return f"an acuity of {logmar:.1f} logMAR"
    md_db = _latest_md_db(record) or 0
    return f"an MD of {md_db:.0f} dB" if md_db < BLIND_MD_DB else None


def _last_sight(record: EyeRecord) -> tuple[date, float]:
    """Returns when the eye was last tested and not blind, and its most recent MD."""
    tests = [each for each in record.exams if each.logmar is not None or each.visual_field]
    sighted = (n for n in range(len(tests), 0, -1) if not why_blind(EyeRecord(tuple(tests[:n]))))
    return next((tests[n - 1].day for n in sighted), date.min), _latest_md_db(
        record
    ) or 2 * BLIND_MD_DB


def has_worsened(exams: Sequence[ExamFacts], steps: float) -> bool:
    """True if any region of an eye fell by at least `steps` between the first exam and the last.

    One step is the smallest change worth reporting. If the eye improved in between, and two exams
    in a row confirm that, the fall is measured from the improved level. Exams that share no region
    count as a fall.
    """
    first, *between, last = exams if exams[1:] else [*exams, *exams]
    if last.levels and not last.levels.keys() & first.levels.keys():
        return True
    for name, level in last.levels.items():
        held = map(min, pairwise(each.levels[name] for each in between if name in each.levels))
        if max([first.levels.get(name, level), *held]) - level >= steps:
            return True
    return False


def exams_between(
    reference: ExamFacts, exams: Iterable[ExamFacts], last: ExamFacts
) -> list[ExamFacts]:
    """Returns the two given exams and every reliable exam between them, in date order."""
    between = (each for each in exams if reference.day < each.day < last.day and not each.noisy)
    return [reference, *between, last]


def fields_of(exams: Iterable[ExamFacts]) -> list[tuple[ExamFacts, FieldFacts]]:
    """The visual fields among the exams, reliable or not, except any that a reviewer flagged."""
    return [(each, each.visual_field) for each in exams if each.visual_field and not each.set_aside]


def _latest_md_db(record: EyeRecord) -> float | None:
    """The MD of the eye's latest usable field that extends beyond the centre, such as a 24-2.

    If two fields share a date, one with pointwise thresholds is preferred to one without.
    """
    fields = sorted(fields_of(record.exams), key=lambda each: (each[0].day, each[1].has_points))
    wide = (f for e, f in fields[::-1] if WIDE_FIELD in e.parts and e.is_usable)
    return next((each.md_db for each in wide if each.md_db is not None), None)
