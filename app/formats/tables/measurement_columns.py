"""The columns that a table of measurements may have, and the kind of exam each belongs to."""

import re
from dataclasses import replace

from app.analysis import kinds
from app.domain.errors import InvalidInput
from app.domain.exam import Kind
from app.domain.eye_facts import EyeFacts
from app.domain.inputs.imports import ImportInputs
from app.domain.inputs.measurements import (
    LOGMAR,
    MD,
    MEASURED_KINDS,
    PSD,
    VFI,
    MeasurementFields,
)
from app.domain.visual_field import Point
from app.formats.devices import heyex
from app.formats.tables import headers, numbered_points, sheets
from app.formats.tables.headers import Columns, column_name

NUMBERED, POINT = set(numbered_points.COLUMNS), set(Point.__annotations__)
OF_POINTS = NUMBERED | POINT
_INDICES = {MD, PSD, VFI}
COLUMNS_OF = {kind: set(kinds.measured(kind).RANGES) for kind in MEASURED_KINDS}
COLUMNS_OF[Kind.VISUAL_FIELD] |= OF_POINTS | _INDICES
ACUITY_SCALES = {LOGMAR: "logmar", "decimal_acuity": "decimal", "acuity": None}
COLUMNS_OF[Kind.ACUITY] |= ACUITY_SCALES.keys()
_ACUITY_HEADERS = {
    "_".join(words): name
    for name, scales in {
        LOGMAR: ["logmar", "log_mar"], "decimal_acuity": ["decimal"], "acuity": ["snellen"],
    }.items()
    for scale in scales
    for title in ("acuity", "visual_acuity", "va", "bcva")
    for words in ([title, scale], [scale, title], [scale])
} | dict.fromkeys(("visual_acuity", "va", "bcva"), "acuity")  # fmt: skip
VALUES = set[str]().union(*COLUMNS_OF.values())
DAYS_IN = {"day": 1.0, "years": 365.25}
RATES = "false_positive_rate", "false_negative_rate", "fixation_loss_rate"
REQUIRED = "patient_id", "eye", "acquired_at"
NAME_PARTS = "given_name", "family_name"
FACTS = set(EyeFacts.model_fields)
_NOT_COLUMNS = {"values", "points", "rnfl_profile_um", "rnfl_turn_deg", "unused", "has_printout"}
_FIELDS = set(MeasurementFields.model_fields) - _NOT_COLUMNS
_FIELDS |= {*FACTS, "grid", "exam_time", *DAYS_IN, *NAME_PARTS, *headers.LONG}
BELONGS_TO = {
    **dict.fromkeys((*RATES, "device_hemifield", "grid"), Kind.VISUAL_FIELD),
    "device_category": Kind.OCT,
    "method": Kind.TONOMETRY,
}
"""The columns that apply to only one kind of exam, each mapped to that kind."""
OF_AN_EYE = (VALUES - OF_POINTS) | FACTS | {*BELONGS_TO, "signal_quality", "strategy"}
HEYEX, CIRRUS = "HEYEX", "Cirrus"
COLUMN_GROUPS: dict[Kind | None, list[str]] = {
    None: [*REQUIRED, *sorted(_FIELDS - {*REQUIRED})],
    **{Kind(kind): list(kinds.measured(kind).RANGES) for kind in MEASURED_KINDS},
}
"""The names that a column can be mapped to, keyed by kind of exam, or by None for any kind."""
COLUMN_GROUPS[Kind.VISUAL_FIELD] += [MD, *sorted(POINT), *list(numbered_points.COLUMNS)[1:77]]
COLUMN_GROUPS[Kind.ACUITY] = list(ACUITY_SCALES)


def columns_of(data: bytes, options: ImportInputs) -> tuple[Columns, str]:
    """Works out how to read a table's headers, and whether it is a HEYEX or Cirrus export."""
    renamed = {column_name(title): name for title, name in options.columns.items()}
    if unknown := set(renamed.values()) - VALUES - _FIELDS - {None}:
        name = str(unknown.pop())[:40]
        raise InvalidInput(
            "invalid_fields",
            f"The `columns` option maps a header to {name}, which is not a name that Papilla "
            "knows. Check the spelling.",
        )
    known = _FIELDS | _INDICES | COLUMNS_OF.get(options.kind or "", VALUES)
    renamed = {**heyex.VALUE_HEADERS, **_ACUITY_HEADERS, **renamed}
    columns = Columns(known, renamed, headers.USUAL | headers.CIRRUS, OF_AN_EYE)
    top = sheets.read_header(data, columns, options.sheet, options.encoding)
    header = list(map(column_name, top))
    if heyex.VALUE_HEADERS.keys() & header:
        exact = Columns(known, renamed)
        return replace(columns, renamed=heyex.renaming(header, exact)), HEYEX
    is_a_cirrus = any(re.match(headers.CIRRUS_MARKERS, title) for title in header)
    if is_a_cirrus or any(title.strip().startswith("RNFL_SUP") for title in top):
        # A Cirrus's columns RNFL_AVERAGE, RNFL_SUP and so on are of the macula.
        usual = {k: v for k, v in columns.usual.items() if k not in headers.RNFL_TITLES}
        columns = replace(columns, usual=usual)
    return columns, CIRRUS if is_a_cirrus else ""
