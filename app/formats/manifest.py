"""A CSV file that lists height maps, one a row, with the fields of each."""

import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from app.domain.errors import InvalidInput
from app.domain.fields import UploadFields
from app.formats.dates import as_iso

_MAX_BYTES = 64 * 2**20
_COLUMNS = {"file", "label", *UploadFields.model_fields}
_NUMBERS = {"pixel_um", "pixel_x_um", "pixel_y_um", "um_per_count", "no_data", "topography_sd_um"}


@dataclass(frozen=True)
class Entry:
    """`values` holds the row's cells under the upload's field names, and `label`."""

    row: int
    path: Path
    values: dict[str, str]


def read_manifest(path: Path) -> list[Entry]:
    """Lines above the header, empty rows and unknown columns are passed over."""
    lines = io.StringIO(_text(path), newline="").readlines()
    start, separator, header = _find_header(lines)
    reader = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True)
    entries = []
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                entries.append(_entry(start + 1 + reader.line_num, header, cells, path.parent))
    except csv.Error as error:
        raise _invalid(f"Row {start + 1 + reader.line_num} cannot be read: {error}.") from None
    if not entries:
        raise _invalid("The manifest lists no maps.")
    dated = [entry.values for entry in entries if "acquired_at" in entry.values]
    for values, date in zip(dated, as_iso([v["acquired_at"] for v in dated]), strict=True):
        values["acquired_at"] = date
    return entries


def _invalid(detail: str) -> InvalidInput:
    return InvalidInput("invalid_manifest", detail)


def _text(path: Path) -> str:
    if path.stat().st_size > _MAX_BYTES:
        raise _invalid("The manifest is over 64 MB.")
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise _invalid("The manifest is not UTF-8 text. Save it as CSV UTF-8.") from None


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:100]):
        for separator in ",;\t|":
            cells = next(
                csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), []
            )
            header = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]
            if "file" in header:
                if twice := sorted(name for name in _COLUMNS if header.count(name) > 1):
                    raise _invalid(f"The header names {twice[0]} twice.")
                return number, separator, header
    raise _invalid("The manifest has no header with a column named file.")


def _entry(row: int, header: list[str], cells: list[str], folder: Path) -> Entry:
    if any(cell.strip() for cell in cells[len(header) :]):
        raise _invalid(f"Row {row} has {len(cells)} cells, but the header has {len(header)}.")
    values = {
        name: cell.strip().replace(",", ".") if name in _NUMBERS else cell.strip()
        for name, cell in zip(header, cells, strict=False)
        if name in _COLUMNS and cell.strip()
    }
    if "file" not in values:
        raise _invalid(f"Row {row} names no file.")
    return Entry(row, folder / PureWindowsPath(values.pop("file")).as_posix(), values)
