"""Summarising an eye's exams and history in the small record that triage reads."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from statistics import fmean
from typing import cast
from uuid import UUID

from pydantic import TypeAdapter

from app.analysis.assessing import Models
from app.analysis.fields.midline import MidlineSteps, steps_of
from app.analysis.kinds import Inputs
from app.analysis.measurements.measurement import Measurement
from app.analysis.progression.readings.measures import FIELD, MEAN_DEVIATION, Measure
from app.analysis.progression.readings.reading import Reading, Values, overall_only
from app.domain.exam import Kind, Status
from app.domain.history import EyeStatus, NoiseFlags, NoisyReason, Series, Shortfall
from app.domain.inputs.measurements import IOP, LOGMAR, MD
from app.domain.results import Category, Doubt
from app.domain.visual_field import Place, grid_in_words
from app.reports import course
from app.storage import exams
from app.storage.tables import ExamRow, Result
from app.triage.case import WIDE_FIELD
from app.triage.harm import likely_harm
from app.triage.record import ExamFacts, EyeRecord, FieldFacts

RECORD = TypeAdapter(EyeRecord)
_STEPS_IN_A_LARGE_DROP, _LEAST_SHARE = 3, 0.1


@dataclass(frozen=True)
class Readings:
    """An eye's measurements, such as visual fields and OCTs, prepared for trend analysis.

    `doubts` holds reasons to distrust the latest visit's exams, such as retinal swelling on OCT.
    """

    by_exam: dict[UUID, Reading]
    doubts: dict[UUID, Doubt]

    @classmethod
    def of(cls, rows: Sequence[ExamRow], models: Models, read: Mapping[UUID, Inputs]) -> "Readings":
        """Prepares an eye's measurements. `read` is a cache of parsed inputs, by exam id."""
        found = _readings(rows, models, read)
        start = max((row.acquired_on for row in rows if row.baseline and not row.excluded),
                    default=date.min)  # fmt: skip
        by_part = defaultdict[tuple[str, frozenset[str]], list[Reading]](list)
        for row in rows:
            if (each := found.get(row.id)) and each.is_sound and each.day >= start:
                by_part[row.kind, exams.parts_seen(row)].append(each)
        doubts = {
            exam_id: doubt
            for own in by_part.values()
            for exam_id, doubt in _doubts(own, models).items()
        }
        for exam_id, doubt in doubts.items():
            found[exam_id] = replace(found[exam_id], is_doubted=doubt.may_hide_loss)
        return cls(found, doubts)


def record_of(
    rows: Sequence[ExamRow],
    readings: Readings,
    flags: Mapping[UUID, NoiseFlags],
    status: EyeStatus,
    series: Sequence[Series],
) -> EyeRecord:
    used = {exam_id for each in series for exam_id in each.exam_ids}
    counted = [row for row in rows if Status(row.status).ended and not row.excluded]
    facts = [_facts(r, readings, flags.get(r.id, NoiseFlags()), r.id in used) for r in counted]
    if any(each.visual_field and not each.visual_field.has_points for each in facts):
        facts = [_with_level_of_md(each, readings.by_exam.get(each.id)) for each in facts]
    sound = [r for e in facts if (r := readings.by_exam.get(e.id)) and r.is_sound and not e.noisy]
    return EyeRecord(
        tuple(facts),
        status.status,
        status.findings,
        harm=round(likely_harm(status.findings, sound, age := _age_at_the_last_exam(counted)), 5),
        age_years=age and round(age, 1),
        steady_falls=_steady_falls(series),
        on_record_twice=bool(rows and rows[0].eye.on_record_twice),
        unscored_until=max(
            (row.acquired_on for row in rows if not Status(row.status).ended), default=None
        ),
    )


def _steady_falls(series: Sequence[Series]) -> dict[UUID, str]:
    latest = {(each.measure, each.grid): each for each in series}.values()
    falling = (each for each in latest if each.shortfall is Shortfall.STEADY_FALL)
    return {each.exam_ids[-1]: " ".join(course.rates_in_words(each)) for each in falling}


def _readings(
    rows: Sequence[ExamRow], models: Models, read: Mapping[UUID, Inputs]
) -> dict[UUID, Reading]:
    by_kind = defaultdict[type[Measurement], dict[ExamRow, Measurement]](dict)
    for row in (row for row in rows if row.result and not row.result.rows):
        if isinstance(inputs := read.get(row.id) or exams.inputs_of(row), Measurement):
            by_kind[type(inputs)][row] = inputs
    alike: dict[ExamRow, Measurement] = {}
    for kind, own in by_kind.items():
        # An exam that is set aside may be another eye's, and must not decide how these are read.
        sound = {r: m for r, m in own.items() if not (r.excluded or r.noisy) and m.quality.usable}
        alike |= own | dict(
            zip(sound, kind.made_comparable([*sound.values()], models), strict=True)
        )
    return {
        row.id: replace(reading, excluded=row.excluded, overruled=row.noisy)
        for row in rows
        if row in alike and (reading := alike[row].reading(row.id, row.acquired_on))
    }


def _doubts(readings: Sequence[Reading], models: Models) -> dict[UUID, Doubt]:
    """Finds reasons to distrust the last visit's exams, by comparing them with earlier exams.

    A suspected artefact is ignored if a reviewer has already marked the exam as noisy or not noisy.
    """
    earlier = [cast(Measurement, r.measurement) for r in readings if r.day < readings[-1].day]
    return {
        each.exam_id: doubt
        for each in readings[len(earlier) :]
        if (doubt := cast(Measurement, each.measurement).doubt(earlier, models))
        if each.overruled is None or not doubt.is_an_artefact
    }


def _facts(row: ExamRow, readings: Readings, flags: NoiseFlags, in_a_series: bool) -> ExamFacts:
    quality, reading = exams.quality_of(row), readings.by_exam.get(row.id)
    is_usable = bool(reading.is_usable if reading else quality and quality.usable)
    values = row.inputs.get("values", {}) if is_usable and not row.noisy else {}
    return ExamFacts(
        row.id,
        Kind(row.kind),
        row.acquired_on,
        row.received_at,
        row.content_sha256[:8],
        Category(row.result.category) if row.result else None,
        tuple(sorted(exams.parts_seen(row))),
        quality.findings if quality else (),
        is_usable=is_usable,
        set_aside=bool(row.noisy),
        noisy=flags.noisy,
        unconfirmed=flags.unconfirmed,
        may_be_anothers=any(exams.filing_doubts(row)),
        looks_like_another_eye=NoisyReason.ANOTHER_EYE in flags.noisy_reasons,
        in_a_series=in_a_series,
        baseline=row.baseline,
        result=_in_brief(row.result) if row.result else f"{row.failure} Send it again.",
        iop_mmhg=values.get(IOP),
        logmar=values.get(LOGMAR),
        levels=_levels(reading.values) if reading else {},
        visual_field=_field(row.result, reading) if row.result and reading else None,
        doubt=readings.doubts.get(row.id),
    )


def _in_brief(result: Result) -> str:
    """Explains in a sentence or two why an exam has its category, such as outside normal limits."""
    found, field = result.assessment, result.details.get("visual_field") or {}
    if field.get("md_db") is not None and result.category != Category.CANNOT_ASSESS:
        indices = f"{grid_in_words(field['grid'])}, MD {field['md_db']:z.1f} dB."
        return " ".join([indices, *found.reasons[:1]])
    if found.probability is None:
        return " ".join(found.reasons[:1])
    if found.thin_sectors:
        return "Part of the scan is clearly thinner than is normal for the patient's age."
    share = 95 if result.category == Category.OUTSIDE_NORMAL_LIMITS else 80
    return f"The glaucoma score is higher than in {share}% of healthy eyes."


def _levels(by_measure: Mapping[Measure, Values]) -> dict[str, float]:
    """An exam's mean value in each region, in units of the smallest fall worth reporting.

    That fall is larger for a small region, whose mean is noisier.
    """
    levels = {}
    for measure, values in by_measure.items():
        layout, own = values.layout, values.on(values.layout)
        for region, weights in layout.regions.items():
            share = max(layout.shares[weights > 0].sum(), _LEAST_SHARE)
            step = measure.large_drop / _STEPS_IN_A_LARGE_DROP / share**0.5
            name = " ".join(map(str, (measure.name, *values.test, region)))
            levels[name] = round(float(measure.sign * weights @ own / step), 2)
    return levels


def _with_level_of_md(exam: ExamFacts, reading: Reading | None) -> ExamFacts:
    """Adds a visual field's MD to `exam.levels`, so it can be compared with MD-only exams.

    This applies only to a test that has pointwise thresholds and is wider than a central 10-2.
    """
    found = exam.visual_field
    if not (reading and found and found.has_points and WIDE_FIELD in exam.parts):
        return exam
    if (md_db := reading.measurement.values.get(MD, found.md_db)) is None:
        return exam
    values = overall_only(md_db, reading.values[FIELD].test)
    return replace(exam, levels=exam.levels | _levels({MEAN_DEVIATION: values}))


def _field(result: Result, reading: Reading) -> FieldFacts | None:
    if reading.kind is not Kind.VISUAL_FIELD or reading.fault is NoisyReason.UNUSABLE:
        return None
    found = result.details["visual_field"]
    judged = found.get("md_db"), found.get("stage")
    if not reading.measurement.points:
        return FieldFacts(found["grid"], reading.measurement.values[MD], MidlineSteps(), *judged)
    points = cast(Mapping[Place, float], reading.values[FIELD].by_column)
    mean_db = round(fmean(max(db, 0) for db in points.values()), 2)
    return FieldFacts(found["grid"], mean_db, steps_of(points), *judged)


def _age_at_the_last_exam(rows: Sequence[ExamRow]) -> float | None:
    ages = ((exams.age_of(row), rows[-1].acquired_on - row.acquired_on) for row in reversed(rows))
    return next((age + since.days / 365.25 for age, since in ages if age is not None), None)
