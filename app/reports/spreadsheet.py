"""Tables for spreadsheets."""

import csv
import io
import re
from collections.abc import Iterable, Iterator

from app.domain.worklist import Entry
from app.reports.wording import CONCERNS

_FORMULA = r"\s*[=+\-@'\uff1d\uff0b\uff0d\uff20]"
_FIGURES = (
    "stage",
    "md_db",
    "md_db_per_year",
    "rnfl_um_per_year",
    "iop_mmhg",
    "target_iop_mmhg",
    "next_due",
    "next_due_suggested",
    "grid",
    "priority",
)
_ALTERED = r"0\d+|\d{12,}|\d+[eE./:,-][\d./:,+-]+"


def worklist_csv(pages: Iterable[list[Entry]]) -> Iterator[str]:
    yield "\ufeff" + _lines(
        [
            (
                "patient_id",
                "eye",
                "concerns",
                "last_visit",
                "reviewed_at",
                "name",
                *_FIGURES,
                "next_step",
            )
        ]
    )
    for page in pages:
        yield _lines(
            (
                as_text(e.patient_id), e.eye, "; ".join(CONCERNS[c] for c in e.concerns),
                e.last_visit, e.reviewed_at.isoformat(timespec="seconds") if e.reviewed_at else "",
                as_text(e.name or ""), *(getattr(e, name) for name in _FIGURES),
                next((reason.next_step for reason in e.reasons if reason.is_open), ""),
            )
            for e in page
        )  # fmt: skip


def as_text(cell: str) -> str:
    """Adds an apostrophe if a spreadsheet would run the cell, or turn it into another number."""
    return f"'{cell}" if re.match(_FORMULA, cell) or re.fullmatch(_ALTERED, cell.strip()) else cell


def _lines(rows: Iterable[Iterable[object]]) -> str:
    csv.writer(file := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(rows)
    return file.getvalue()
