"""A preview of a table's headers and first cells, from which a user can map its columns."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from app.domain.inputs.imports import Column, ImportInputs
from app.formats.tables import sheets
from app.formats.tables.cells import eye_or_none
from app.formats.tables.headers import Columns
from app.formats.tables.measurement_columns import columns_of

_ROWS, _EXAMPLES, _MOST_CODES = 2000, 3, 6


@dataclass(frozen=True)
class _AnyTitles(Columns):
    """A fallback for finding the header of a table whose titles are all unknown to Papilla.

    The header is taken to be the row with the most text cells.
    """

    def count(self, header: Iterable[str]) -> int:
        return sum(bool(re.fullmatch(r"[^,;\t|]*[^\W\d][^,;\t|]*", cell[:200])) for cell in header)


def outline(data: bytes, options: ImportInputs) -> list[Column]:
    where = options.sheet, options.encoding
    columns: Columns = _AnyTitles((), {})
    with suppress(sheets.NoHeader):
        if (known := columns_of(data, options)[0]).count(sheets.read_header(data, known, *where)):
            columns = known
    header, *rows = sheets.read_top(data, columns, _ROWS, *where)
    found = []
    for index, (title, name) in enumerate(zip(header, columns.names(header), strict=True)):
        cells = (row[index].strip()[:60] for row in rows if index < len(row))
        different = [cell for cell in dict.fromkeys(cells) if cell]
        codes = [cell for cell in different if name == "eye" and not eye_or_none(cell)]
        if title := title.strip()[:200]:
            few_codes = codes if len(codes) <= _MOST_CODES else []
            found.append(Column(title, name, different[:_EXAMPLES], few_codes))
    return found
