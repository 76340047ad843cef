"""Height maps on the local disk, alone or listed in a manifest."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from app.domain.errors import InvalidInput, PapillaError
from app.domain.fields import ScanFields, parse_fields
from app.domain.height_map import HeightMap, LabelledScan
from app.domain.limits import MAX_FILE_BYTES, file_too_large
from app.formats.height_maps import read_height_map
from app.formats.manifest import Entry

_IS_GLAUCOMA = {"healthy": False, "glaucoma": True}


def read_scan(path: Path, values: Mapping[str, object]) -> HeightMap:
    """`values` may hold other upload fields too."""
    fields = parse_fields(ScanFields, {name: values.get(name) for name in ScanFields.model_fields})
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidInput("unreadable_file", f"{error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise file_too_large()
    return read_height_map(data, fields)


def labelled_scans(entries: Sequence[Entry]) -> Iterator[LabelledScan]:
    """Labels are checked at once; maps are read one at a time."""
    for entry in entries:
        if entry.values.get("label", "").lower() not in _IS_GLAUCOMA:
            raise _in_row(entry, "label must be healthy or glaucoma.")
        if "patient_id" not in entry.values:
            raise _in_row(entry, "patient_id is missing. It keeps a patient's maps in one fold.")
    return map(_labelled, entries)


def _labelled(entry: Entry) -> LabelledScan:
    try:
        scan = read_scan(entry.path, entry.values)
    except PapillaError as error:
        raise _in_row(entry, error.detail) from None
    glaucoma = _IS_GLAUCOMA[entry.values["label"].lower()]
    return LabelledScan(scan, entry.values["patient_id"], glaucoma, entry.row)


def _in_row(entry: Entry, detail: str) -> InvalidInput:
    return InvalidInput("invalid_manifest", f"Row {entry.row} ({entry.path.name}): {detail}")
