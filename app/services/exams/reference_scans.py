"""Choosing the good disc scans ("witnesses") to compare with a scan that failed a quality check.

The failed scan may be accepted if it matches these scans of the same eye. A hash of the witnesses
is stored in the result's `model_versions`, so the scan is scored again when the witnesses change.
"""

import hashlib
from collections.abc import Sequence
from math import isclose

from sqlalchemy import select

from app.analysis.topography import witnesses
from app.domain.exam import Kind
from app.domain.inputs.filing import device_key
from app.domain.inputs.scans import PIXEL_TOLERANCE
from app.domain.results import Quality, Verdict
from app.formats.grids.stored_grids import unpack_disc, unpack_field
from app.storage.database import Database
from app.storage.tables import ExamRow, Result

_MARK = " witnesses:"


def refusals(quality: Quality) -> set[str]:
    return {each.code for each in quality.findings if each.severity is Verdict.UNUSABLE}


def is_needed(exam: ExamRow, quality: Quality) -> bool:
    """True if a refused disc scan could be accepted after comparison with the eye's good scans."""
    return exam.kind == Kind.TOPOGRAPHY and witnesses.could_clear(refusals(quality))


def is_doubted(exam: ExamRow, result: Result) -> bool:
    """True if a disc scan's acceptance depends on a comparison with the eye's other scans."""
    return bool(key_in(result)) or is_needed(exam, result.quality)


def witnesses_of(exam: ExamRow, rows: Sequence[ExamRow]) -> list[ExamRow]:
    """Picks the good scans of an eye, with which a refused disc scan is to be compared.

    A good scan is one that passed the quality checks on its own.
    """
    accepted = {
        row.acquired_on: row
        for row in rows
        if row.id != exam.id and not (row.excluded or row.noisy)
        if row.result and row.result.morphology and not key_in(row.result)
        if _is_comparable(row, exam)
    }
    return witnesses.chosen(accepted, exam.acquired_on)


def load(db: Database, chosen: Sequence[ExamRow]) -> list[witnesses.Witness]:
    """Loads the height grids of the good scans against which a rejected disc scan is checked.

    Grids that were just computed are taken from memory. The rest are read from the database.
    """
    results = {row: row.result for row in chosen if row.result}
    discs = {each.id: vars(each).get("disc") for each in results.values()}
    with db.read(chosen[0].clinic_id) as session:
        stored = select(Result.id, Result.disc).where(Result.id.in_(discs))
        discs |= dict(session.execute(stored).all())
    return [
        witnesses.Witness(
            unpack_field(field), unpack_disc(disc), bool(row.inputs.get("eye_confirmed"))
        )
        for row, result in results.items()
        if (field := result.wide_field) and (disc := discs[result.id])
    ]


def key_of(chosen: Sequence[ExamRow]) -> str:
    named = " ".join(f"{row.id}/{row.revision}" for row in chosen)
    return _MARK + hashlib.sha256(named.encode()).hexdigest()[:16] if chosen else ""


def key_in(result: Result) -> str:
    return "".join(result.model_versions.partition(_MARK)[1:])


def is_outdated(exam: ExamRow, result: Result, rows: Sequence[ExamRow]) -> bool:
    return is_doubted(exam, result) and key_in(result) != key_of(witnesses_of(exam, rows))


def _is_comparable(one: ExamRow, other: ExamRow) -> bool:
    return device_key(one.device) == device_key(other.device) and all(
        isclose(one.inputs[name], other.inputs[name], rel_tol=PIXEL_TOLERANCE)
        for name in ("pixel_x_um", "pixel_y_um")
    )
