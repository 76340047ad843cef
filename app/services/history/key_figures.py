"""The figures that the worklist shows for an eye: stage, MD, rates of change and pressure."""

from collections.abc import Sequence
from datetime import timedelta
from uuid import UUID

from app.analysis.fields.indices_alone import stage_by_md
from app.analysis.fields.norms import FieldNorms
from app.analysis.progression.readings.measures import FIELD, RNFL
from app.domain.exam import Kind
from app.domain.history import Series
from app.domain.inputs.measurements import MD
from app.storage import exams
from app.storage.tables import ExamRow, WorklistEntry
from app.triage import pressure
from app.triage.case import WIDE_FIELD, fields_of
from app.triage.record import ExamFacts, EyeRecord, FieldFacts

_SAME_ROUND = timedelta(183)
_Fields = Sequence[tuple[ExamFacts, FieldFacts]]


def set_figures(
    entry: WorklistEntry,
    rows: Sequence[ExamRow],
    record: EyeRecord,
    series: Sequence[Series],
    norms: FieldNorms,
) -> None:
    sound = [(e, found) for e, found in fields_of(record.exams) if e.is_usable and not e.noisy]
    # Of one day's fields, the worst whole one speaks.
    sound.sort(key=lambda each: (each[0].day, each[1].has_points, -each[1].mean_db))
    followed = _field_series(series)
    parts = {p for e, _ in sound if followed and e.id in followed.exam_ids for p in e.parts}
    latest = _current([each for each in sound if parts & {*each[0].parts}] or sound, rows)
    staged = _current([each for each in sound if each[1].stage], rows)
    entry.stage, entry.first_stage = staged.stage if staged else None, _first_stage(sound)
    entry.md_db, entry.grid = (latest.md_db, latest.grid) if latest else (None, None)
    entry.md_db_per_year = rate = _rate(followed, rows)
    if followed and rate is not None:
        entry.grid = entry.grid or sound[-1][1].grid
        if followed.followed != MD:
            entry.md_db_per_year = round(rate - float(norms.db_per_year.mean()), 2)
    layer = [each for each in series if each.followed == RNFL.followed and each.exam_ids]
    entry.rnfl_um_per_year = _rate(layer[-1] if layer else None, rows)
    entry.iop_mmhg = highest.iop_mmhg if (highest := pressure.latest(record)) else None


def is_superseded(exam_id: UUID, rows: Sequence[ExamRow], after_days: int = 365) -> bool:
    """True if the same test was repeated more than `after_days` after this exam.

    The later test's result does not matter. Excluded tests and noisy tests are ignored.
    """
    exam = next(row for row in rows if row.id == exam_id)
    later = (row for row in rows if (row.acquired_on - exam.acquired_on).days > after_days)
    alike = (row for row in later if row.kind == exam.kind and not (row.excluded or row.noisy))
    return any(exams.parts_seen(row) & exams.parts_seen(exam) for row in alike)


def _field_series(series: Sequence[Series]) -> Series | None:
    """Picks the series of visual fields whose progression rate the worklist shows.

    Each grid, such as 24-2 or 10-2, has its own series. The latest is used, unless another in
    current use is progressing.
    """
    own = [each for each in series if each.kind is Kind.VISUAL_FIELD and each.exam_ids]
    recent = (each for each in own[::-1] if own[-1].last_visit - each.last_visit <= _SAME_ROUND)
    return max(
        recent,
        key=lambda s: (s.status.shows_loss, s.last_visit, s.followed != FIELD.followed, s.visits),
        default=None,
    )


def _current(fields: _Fields, rows: Sequence[ExamRow]) -> FieldFacts | None:
    return next((found for exam, found in fields[-1:] if not is_superseded(exam.id, rows)), None)


def _rate(series: Series | None, rows: Sequence[ExamRow]) -> float | None:
    if not series or not (rate := series.rates.get(series.followed or "")):
        return None
    stands = series.status.shows_loss or not is_superseded(series.exam_ids[-1], rows)
    return rate.per_year if stands and series.has_rates_to_show else None


def _first_stage(fields: _Fields) -> str | None:
    """Returns the Hodapp-Parrish-Anderson stage of an eye's first visual field.

    If the criteria for individual test points cannot be applied, only the MD decides the stage.
    """
    judged = [(exam, found, found.md_db) for exam, found in fields if found.md_db is not None]
    if not judged:
        return None
    exam, found, md_db = min(
        judged, key=lambda e: (e[0].day, WIDE_FIELD not in e[0].parts, not e[1].has_points)
    )
    return found.stage or stage_by_md(md_db, exam.category) or "none"
