"""Computing an eye's progression history from its exams, storing it, and announcing changes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from uuid import UUID

from sqlalchemy import bindparam, delete

from app.analysis import kinds
from app.analysis.assessing import Models
from app.analysis.progression.discs.scan import Scan
from app.analysis.progression.history import EyeAnalysis, HistoryModels, analyse_eye
from app.analysis.progression.readings.reading import Reading
from app.analysis.topography.quality.anatomy import OF_THE_SHAPE
from app.domain.exam import Kind
from app.domain.history import NoiseFlags, NoisyReason
from app.formats.grids.stored_grids import unpack_field
from app.reports import losses
from app.services.history import alerts, key_figures, worklist
from app.services.history.eye_records import Readings, record_of
from app.services.history.triaging import PatientTriage
from app.storage import exams
from app.storage.base import Json
from app.storage.database import Session
from app.storage.tables import ExamRow, EyeHistory, HistoryEntry, PatientEye, Result

_DELETE_ENTRIES = delete(HistoryEntry).filter_by(eye_id=bindparam("eye"))
_DELETE = (
    delete(EyeHistory)
    .filter_by(eye_id=bindparam("eye"))
    .returning(EyeHistory.revision, EyeHistory.method, EyeHistory.progression)
)


@dataclass(frozen=True, eq=False)
class Computed:
    """An eye's newly computed progression history, before it is stored."""

    readings: Readings
    analysis: EyeAnalysis
    models: HistoryModels


def compute(rows: Sequence[ExamRow], models: Models, read: Mapping[UUID, kinds.Inputs]) -> Computed:
    """Computes an eye's progression history. `read` is a cache of parsed inputs, by exam id."""
    readings, own = Readings.of(rows, models, read), models.for_histories()
    return Computed(readings, _analyse(rows, readings, own), own)


def store(
    session: Session,
    triage: PatientTriage,
    eye: PatientEye,
    rows: Sequence[ExamRow],
    history: Computed,
) -> None:
    """Replaces an eye's stored history, updates the worklist, and sends webhook events."""
    found, known_kinds = history.analysis, _delete_stored(session, eye, history.models.method)
    series, norms = [each.series for each in found.series], history.models.norms.model
    columns = {
        "eye_id": eye.id,
        "revision": eye.revision,
        "method": history.models.method,
        "compactness": found.compactness,
        "progression": found.progression,
        "series": series,
        "prospects": found.prospects,
        "change_maps": [each.change_map for each in found.series],
    }
    session.insert_all(EyeHistory, [columns])
    session.insert_all(HistoryEntry, [_entry(*each, found) for each in enumerate(rows)])
    eye.published = None
    record = record_of(rows, history.readings, found.noise_flags, found.progression, series)
    worklist.update(session, triage, eye, rows, record, series, norms, known_kinds or ())
    if known_kinds is None:
        alerts.tell_of_noise(session, rows, found)
    alerts.tell_of_losses(session, eye, rows, found, known_kinds)


def _delete_stored(session: Session, eye: PatientEye, method: str) -> set[Kind] | None:
    """Deletes an eye's stored progression analysis, to make way for a new one.

    After an upgrade of the method, returns the kinds of exam that already showed progression. The
    caller does not announce their progression again.
    """
    if (old := session.connection().execute(_DELETE, {"eye": eye.id}).first()) is None:
        return None
    session.connection().execute(_DELETE_ENTRIES, {"eye": eye.id})
    if old.revision != eye.revision or old.method == method:
        return None
    status = old.progression
    losing = {kind for kind, own in status.by_kind.items() if own.status.shows_loss}
    return losing or set(status.joined if status.status.shows_loss else ())


def _analyse(rows: Sequence[ExamRow], readings: Readings, models: HistoryModels) -> EyeAnalysis:
    scans = [_scan(row, row.result) for row in rows if row.result and row.result.rows]
    counted = [row for row in rows if not (row.excluded or row.noisy)]
    baselines = [(row.acquired_on, Kind(row.kind)) for row in counted if row.baseline]
    analyses = (analyse_eye(scans, each, baselines, models) for each in _versions(rows, readings))
    found = max(analyses, key=_badness)
    status = replace(found.progression, summary=losses.summary(found.progression))
    fields = [each.series for each in found.series if each.prospects is found.prospects]
    if found.prospects and key_figures.is_superseded(fields[-1].exam_ids[-1], rows, after_days=0):
        # Later fields that the series could not use may be far worse.
        found = replace(found, prospects=None)
    return replace(found, progression=status)


def _versions(rows: Sequence[ExamRow], readings: Readings) -> Iterator[list[Reading]]:
    """Yields an eye's measurements with, and then without, the exams that may be another patient's.

    The caller analyses each version and keeps the worst result, so a mix-up never hides
    progression.
    """
    as_filed = [*readings.by_exam.values()]
    doubted = {row.id for row in rows if any(exams.filing_doubts(row))}
    strays = {each for each in as_filed if each.is_sound and each.exam_id in doubted}
    # A doubted exam may hide a loss in one kind of exam, while another shows a loss in a second.
    their_kinds = sorted({each.kind for each in strays})
    for count in range(len(their_kinds) + 1):
        for chosen in combinations(their_kinds, count):
            aside = {each for each in strays if each.kind in chosen}
            yield [replace(r, fault=NoisyReason.ANOTHER_EYE) if r in aside else r for r in as_filed]


def _badness(found: EyeAnalysis) -> tuple[int, int, int]:
    eye = found.progression
    in_each_series = sum(each.series.status.gravity for each in found.series)
    return eye.status.gravity, in_each_series, sum(each.large_drop for each in eye.findings)


def _scan(row: ExamRow, result: Result) -> Scan:
    return Scan(
        exam_id=row.id,
        acquired_at=row.acquired_at,
        day=row.acquired_on,
        device=row.device,
        shape=(result.rows or 0, result.columns or 0),
        pixel_um=(row.inputs["pixel_x_um"], row.inputs["pixel_y_um"]),
        field=unpack_field(result.wide_field) if result.wide_field else None,
        morphology=result.morphology,
        excluded=row.excluded,
        overruled=row.noisy,
        looks_abnormal=not (result.wide_field or row.excluded or row.noisy)
        and any(each.code in OF_THE_SHAPE for each in result.quality.findings),
    )


def _entry(position: int, row: ExamRow, found: EyeAnalysis) -> Json:
    entry: Json = {"eye_id": row.eye_id, "position": position, "exam_id": row.id}
    entry |= vars(found.noise_flags.get(row.id, NoiseFlags()))
    entry["map_row"], entry["map_column"] = entry.pop("map_unit") or (None, None)
    return entry
