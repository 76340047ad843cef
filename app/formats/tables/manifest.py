"""A table that lists height maps, one a row, with the fields of each."""

from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from app.domain.errors import InvalidInput
from app.domain.inputs.scans import UploadInputs
from app.formats.tables import sheets
from app.formats.tables.dates import as_iso

_COLUMNS = sheets.Columns({"file", *UploadInputs.model_fields}, {}, max_rows=200_000)
_NUMBERS = ("_um", "um_per_count", "no_data", "age_years")


@dataclass(frozen=True)
class Entry:
    """A manifest's row. `values` holds its cells under the upload's field names."""

    row: int
    path: Path
    values: dict[str, str]


def read_manifest(path: Path) -> list[Entry]:
    sheet = _read(path)
    if "file" not in sheet.titles:
        raise InvalidInput("invalid_table", "The manifest has no header with a column named file.")
    dates = as_iso([row.cells.get("acquired_at", "") for row in sheet.rows])
    entries = []
    for row, date in zip(sheet.rows, dates, strict=True):
        if row.fault or "file" not in row.cells:
            detail = f"Row {row.number}: {row.fault or 'It names no file.'}"
            raise InvalidInput("invalid_table", detail)
        cells = row.cells | ({"acquired_at": date} if date else {})
        values = {k: sheets.number_text(v) if k.endswith(_NUMBERS) else v for k, v in cells.items()}
        file = path.parent / PureWindowsPath(values.pop("file")).as_posix()
        entries.append(Entry(row.number, file, values))
    return entries


def is_manifest(path: Path) -> bool:
    return {"file", "positive"} <= _read(path).titles.keys()


def _read(path: Path) -> sheets.Sheet:
    with path.open("rb") as file:
        return sheets.read_sheet(file.read(sheets.MAX_BYTES + 1), _COLUMNS)
