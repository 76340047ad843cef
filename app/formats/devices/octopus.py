"""Reading Octopus visual fields from EyeSuite's CSV export: one exam a row, with no header."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Any

from app.domain import names
from app.domain.inputs.imports import ImportInputs
from app.formats.devices import thresholds
from app.formats.found import BadRow, Contents, Found, filing_fields
from app.formats.tables import cells, dates, sheets
from app.formats.text import lines_of

COLUMNS = {
    "patient_id": 0, "surname": 1, "first name": 2, "birth_date": 3, "device": 10, "serial": 11,
    "eye": 17, "program": 18, "stimulus size": 19, "luminance": 21, "strategy": 22, "method": 23,
    "background": 24, "acquired_at": 26, "time": 27, "points": 29, "positive trials": 32,
    "false positives": 33, "negative trials": 34, "false negatives": 35,
}  # fmt: skip
FIRST_POINT, CELLS_A_POINT = 43, 5

_EYES = {0: "OD", 1: "OS"}
_STRATEGIES = {
    0: "Normal",
    1: "Dynamic",
    2: "2-LT",
    3: "Low vision",
    4: "1-LT",
    6: "TOP",
    11: "GATE",
}
_METHODS = {0: "", 1: " blue on yellow"}
_STANDARD_BACKGROUND = re.compile(r"|(0|10|31|314)([.,]\d*)?")
"""A pattern for the values that mean standard background light in an Octopus export."""
_DIM_BACKGROUND_ASB = 4
_EXPORT_AGAIN = "Export the fields again with EyeSuite's standard layout of columns."


def separator_of(text: str) -> str | None:
    """The cell separator of an Octopus export, or None if the text is not an Octopus export."""
    for line in islice(lines_of(text), sheets.TITLE_ROWS):
        for separator in sheets.SEPARATORS[:-1] if "octopus" in line[:2000].casefold() else "":
            row = next(sheets.split([line[:50_000]], separator))
            if len(row) > FIRST_POINT and "octopus" in row[COLUMNS["device"]].casefold():
                return separator
    return None


def read_fields(text: str, separator: str, options: ImportInputs) -> Contents:
    def rows() -> Iterator[tuple[int, dict[str, str], list[str]]]:
        for number, line in enumerate(sheets.split(lines_of(text), separator), 1):
            # Titles and empty lines are passed over.
            if sum(map(bool, line[:FIRST_POINT])) > 3:
                line += [""] * (FIRST_POINT - len(line))
                yield number, {n: line[i].strip() for n, i in COLUMNS.items()}, line[FIRST_POINT:]

    spelled: dict[str, set[str]] = {"acquired_at": set(), "birth_date": set()}
    people = set()
    for _, row, _ in rows():
        for name, column in spelled.items():
            column.add(row[name])
        people.add((row["surname"], row["first name"], row["birth_date"]))
    is_dotted = all("." in cell for cell in spelled["acquired_at"] if cell[:1].isdigit())
    days = dates.read_dates(spelled, options.day_first, "dmy" if is_dotted else None)
    # The import's patient_id cannot apply to a file of several people.
    defaults = {k: v for k, v in options.defaults().items() if k != "patient_id" or len(people) < 2}

    def found(number: int, row: dict[str, str], points: list[str]) -> Found:
        try:
            stated = defaults | _filing(row, days) | _field(row, points)
            if "patient_id" not in stated:
                raise BadRow("The exam has no patient id. Enter it in EyeSuite, and export again.")
        except BadRow as bad:
            return Found(number, faults=bad.faults)
        return Found(number, stated)

    return Contents(found(*each) for each in rows())


def _filing(row: Mapping[str, str], days: Mapping[str, Mapping[str, datetime]]) -> dict[str, Any]:
    if (eye := _EYES.get(_whole_number(row, "eye"))) is None:
        raise BadRow("The test used both eyes at once, or names no eye. Test each eye alone.")
    if (day := days["acquired_at"].get(row["acquired_at"])) is None:
        raise BadRow(f"The exam's date {dates.UNREAD}")
    try:
        number, time = cells.record_number(row["patient_id"]), cells.time_of_day(row["time"])
    except ValueError as error:
        raise BadRow(f"The patient id or the time {error}") from None
    born = days["birth_date"].get(row["birth_date"])
    return filing_fields(
        datetime.combine(day, time) if time else day,
        born,
        patient_id=number,
        patient_name=names.joined(row["first name"], row["surname"]),
        eye=eye,
        device=f"{row['device'].upper()} {row['serial']}".strip(),
    )


def _field(row: Mapping[str, str], rest: list[str]) -> dict[str, Any]:
    count, strategy, method = (
        _whole_number(row, name) for name in ("points", "strategy", "method")
    )
    try:
        tenths = [float(cells.number_text(c) or "") for c in rest[: CELLS_A_POINT * max(count, 0)]]
    except ValueError:
        tenths = []
    if not tenths or len(tenths) < CELLS_A_POINT * count or not max(map(abs, tenths)) <= 900:
        raise BadRow(
            f"The row does not hold the {count} points that the test should have. {_EXPORT_AGAIN}"
        )
    x, y, first, second, normal = ([v / 10 for v in tenths[k::5]] for k in range(CELLS_A_POINT))
    if not rest[len(tenths) :] and normal[-1] < min(normal[:-1], default=0) / 2:
        raise BadRow(f"The row is cut short in its last point. {_EXPORT_AGAIN}")
    phases = ([a] if b < 0 else [a, b] for a, b in zip(first, second, strict=True))
    points = list(map(thresholds.point, x, y, phases))
    named = _STRATEGIES.get(strategy, f"Strategy {strategy}")
    if re.search("^(et|st|bt|bg|fg)$|esterman|screen", row["program"], re.IGNORECASE):
        named += " screening"
    # Their mean is the MD. An Octopus prints it with the opposite sign, as mean defect.
    deviations_db = [max(p["db"], 0) - db for p, db in zip(points, normal, strict=True) if db > 0]
    is_dim = method == 0 and not _STANDARD_BACKGROUND.fullmatch(row["background"])
    return {
        **({"background_asb": _DIM_BACKGROUND_ASB} if is_dim else {}),
        "kind": "visual_field",
        "manufacturer": "Haag-Streit",
        "orientation": "as_tested",
        "points": points,
        "values": {"md_db": round(sum(deviations_db) / len(deviations_db), 2)}
        if deviations_db
        else {},
        "strategy": named + _METHODS.get(method, " coloured or flicker"),
        "stimulus_size": re.sub(r"[.,]0+$", "", row["stimulus size"]),
        "max_luminance_asb": thresholds.apostilbs(10 * _whole_number(row, "luminance")),
        "false_positive_rate": _rate(row, "positive"),
        "false_negative_rate": _rate(row, "negative"),
    }


def _rate(row: Mapping[str, str], kind: str) -> float | None:
    columns = f"false {kind}s", f"{kind} trials"
    return cells.share(*(_whole_number(row, name) for name in columns)) if row[columns[1]] else None


def _whole_number(row: Mapping[str, str], name: str) -> int:
    with suppress(ValueError):
        if (number := cells.number(row[name])) is not None and abs(number) < 1e6 and not number % 1:
            return int(number)
    raise BadRow(f"Column {COLUMNS[name] + 1} should hold the {name}, as a number. {_EXPORT_AGAIN}")
