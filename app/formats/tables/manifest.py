"""Reading a manifest: a table of height-map files with their patient, eye and pixel size."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from app.domain.errors import PapillaError
from app.domain.inputs.imports import ImportInputs
from app.domain.inputs.scans import UploadInputs
from app.formats.devices import heyex
from app.formats.errors import invalid_table
from app.formats.found import BadRow
from app.formats.tables import cells, headers, sheets
from app.formats.tables.headers import Columns, column_name
from app.formats.tables.measurement_columns import VALUES
from app.formats.tables.one_person import require_one_person
from app.formats.text import encoding_of, is_binary

_DEFAULT_OPTIONS = ImportInputs()
_NUMBERS = ("_um", "um_per_count", "no_data", "age_years")


@dataclass(frozen=True)
class Entry:
    """A file to import. `values` holds details such as the patient, eye and pixel size.

    `row`, `ignored` and `encoding` are the manifest's row number, unused columns and text encoding.
    """

    row: int | None
    path: Path
    values: dict[str, str]
    ignored: Sequence[str] = ()
    encoding: str | None = None


def read_manifest(
    path: Path, options: ImportInputs = _DEFAULT_OPTIONS, folder: Path | None = None
) -> list[Entry]:
    """Reads a table of files to import. Paths are relative to `folder`, by default the table's."""
    data = _bytes(path)
    encoding = None if sheets.is_workbook(data) else options.encoding or encoding_of(data)
    sheet = sheets.read_sheet(data, _columns(options), options.sheet, encoding)
    if "file" not in sheet.titles:
        raise invalid_table("The manifest has no header named file. Add a column of file paths.")
    require_one_person(data, _columns(options), sheet, options)
    dates = cells.date_readers(sheet, options.day_first, None)
    readers: dict[str, cells.Reader] = {
        name: cells.number_text for name in sheet.titles if name.endswith(_NUMBERS)
    }
    readers |= {"file": str, **{name: _or_as_written(read) for name, read in dates.items()}}
    # Among other patients' rows, one with no id could be anybody's.
    has_others = options.patient_id and sheet.column("patient_id") - {options.patient_id}
    entries, unfiled = [], {"patient_id": ""} if has_others else {}
    for row in sheet.rows:
        try:
            if "file" not in (values := cells.read_row(sheet, row, readers)):
                raise BadRow("The `file` column is empty. Enter a path, or delete the row.")
        except BadRow as bad:
            raise invalid_table(f"Row {row.number}: {bad}") from None
        file = (folder or path.parent) / PureWindowsPath(values.pop("file")).as_posix()
        entries.append(Entry(row.number, file, unfiled | values, sheet.ignored, encoding))
    return entries


def is_manifest(path: Path, options: ImportInputs = _DEFAULT_OPTIONS) -> bool:
    """True if a table lists files to import: it has a `file` column, and no measurements."""
    with path.open("rb") as file:
        head = file.read(2**14)
    if is_binary(head, options.encoding) and not head.startswith(b"PK"):
        return False
    values = VALUES - {"md_db"} | heyex.VALUE_HEADERS.keys()
    columns = _columns(options, *values)
    try:
        titles = set(
            columns.names(
                sheets.read_header(_bytes(path), columns, options.sheet, options.encoding)
            )
        )
    except PapillaError:
        return False
    return "file" in titles and ("positive" in titles or not values & titles)


def _columns(options: ImportInputs, *more: str) -> Columns:
    renamed = {column_name(title): name for title, name in options.columns.items()}
    return Columns({"file", *UploadInputs.model_fields, *more}, renamed, headers.USUAL)


def _or_as_written(read: cells.Reader) -> cells.Reader:
    """Wraps a date parser so that a bad date stays as text, and only its own row is refused."""

    def as_text(cell: str) -> str | None:
        try:
            return str(date.isoformat()) if (date := read(cell)) else None
        except ValueError:
            return cell

    return as_text


def _bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(sheets.MAX_BYTES + 1)
