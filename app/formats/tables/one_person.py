"""Checking that all rows of a table without patient ids belong to the same person."""

import re
from collections.abc import Iterator

from app.domain import names
from app.domain.inputs.imports import ImportInputs
from app.formats.errors import invalid_table
from app.formats.tables import sheets
from app.formats.tables.cells import is_stated
from app.formats.tables.headers import Columns, column_name
from app.formats.tables.sheets import Sheet

_ROWS = 20_000
_NAMES = "patient_name", "family_name", "given_name"
_PERSON_HEADER = re.compile(
    r"(^|_)(pa[tcz]ient|particip|person|client)|name(_|$)"
    r"|(^|_)(pat|pt|subj|subject|case|chart|record|nom|nombre|initials)(_|$)"
)
# Valid, fluid, eyelid, steroid, grid and lid end in "id", but are not ids.
_ID_HEADER = re.compile(
    r"(?<!val|flu|yel|ero)(?<!gr|_l)(?<!^l)id(_|$)|nummer"
    r"|(^|_)(no|nr|num|number|code|ref|key)(_(?!of)|$)"
)
_OTHER_HEADER = re.compile(
    r"visit|exam|test|scan|image|series|serial|^row|^line|^file(_?name|_?path|$)|device|version"
    r"|pattern|order|encounter|accession|year|follow|tonometer|site|operator|doctor|clinician"
    r"|technician|drug|drop|medication|treatment|icd|gonio|grade|stage|count$|weight|comment|note"
    r"|modality|type"
)
_CODE = re.compile(r"[^\W\d]+[-/ ]?\d[\w/-]*|\d+[-/]?[^\W\d][\w/-]*|\d{4,}|\d{3}[- ]\d[\d -]+")
_LABEL = re.compile(r"[^\W\d].*|\d+")


def require_one_person(
    data: bytes, columns: Columns, sheet: Sheet, options: ImportInputs
) -> dict[str, str]:
    """Refuses a table that is imported for one patient but has several names, birth dates or ids.

    Returns the patient's name and likely ids, so that tables in the same zip can be compared.
    """
    if not options.patient_id or sheet.column("patient_id"):
        return {}
    named = {name: cells for name in _NAMES if (cells := sheet.column(name))}
    if len(sheet.column("birth_date")) > 1 or any(
        not names.agree(min(written), other) for written in named.values() for other in written
    ):
        raise invalid_table(
            "The table has several people and no id column. Use the `columns` option to say which "
            "column holds each person's id."
        )
    for title, cells in _likely_ids(data, columns, options) if sheet.ignored else ():
        if len(cells) > 1:
            raise invalid_table(
                f'The column "{title}" may hold the ids of several patients. In the `columns` '
                "option, map it to patient_id, or to null if all rows belong to one patient."
            )
        named[title] = cells
    return {title: min(cells) for title, cells in named.items()}


def _likely_ids(
    data: bytes, columns: Columns, options: ImportInputs
) -> Iterator[tuple[str, set[str]]]:
    header, *rows = sheets.read_top(data, columns, _ROWS, options.sheet, options.encoding)
    for index, (title, name) in enumerate(zip(header, columns.names(header), strict=True)):
        if name is None and column_name(title) not in columns.renamed:
            cells = {*filter(is_stated, (row[index].strip()[:60] for row in rows if row[index:]))}
            if cells and _may_be_ids(column_name(title), cells, is_first=not index):
                yield title.strip()[:80], cells


def _may_be_ids(title: str, cells: set[str], is_first: bool) -> bool:
    """True if an ignored column's header or cells suggest that the column holds patient ids."""
    # Data frames number their rows in a first column with no title.
    if _OTHER_HEADER.search(title) or (not title and all(map(str.isdigit, cells))):
        return False
    id_pattern = _LABEL if is_first else _CODE
    has_id_header = _PERSON_HEADER.search(title) or _ID_HEADER.search(title)
    return bool(has_id_header) or all(map(id_pattern.fullmatch, cells))
