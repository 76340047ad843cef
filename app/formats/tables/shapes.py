"""Reshaping a table so that each row holds all the results of one eye at one visit."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from app.domain.eye import Eye
from app.domain.inputs.layers import OF_THE_PATIENT
from app.formats.errors import invalid_table
from app.formats.tables import cells
from app.formats.tables.headers import LONG, TEST, UNIT, VALUE, Columns
from app.formats.tables.sheets import Row, Sheet

_MOST_TESTS, _LONGEST_NAME = 200, 80
_SAID_ONCE = {*OF_THE_PATIENT, "given_name", "family_name", "signal_quality"}
"""Columns that may be filled in on one row of a visit and left blank on the other rows."""


def widened(
    sheet: Sheet, columns: Columns, tests: Collection[str], values: Collection[str]
) -> Sheet:
    """Pivots a table that has one test result in each row, so that each row is one visit.

    Each known test becomes a column. A table with no known test or measurement is refused.
    """
    named = _named_tests(sheet, columns, tests) if {TEST, VALUE} <= sheet.titles.keys() else {}
    if not any(name for name, _ in named.values()):
        if named and not any(name in values for name in sheet.titles):
            raise invalid_table(
                f"No test under the header {sheet.titles[TEST]} is known to Papilla. Use the "
                "`columns` option to say what each test is."
            )
        if "grid" not in sheet.titles:
            # A test's name can still say 24-2 or 10-2.
            titles = {"grid" if name == TEST else name: t for name, t in sheet.titles.items()}
            sheet = replace(sheet, titles=titles)
        return without(sheet, LONG)
    shared = [name for name in sheet.titles if name not in LONG]
    titles = {name: test[:_LONGEST_NAME] for (test, _), (name, _) in named.items() if name}
    titles |= {name: sheet.titles[name] for name in shared}
    has_value_ids = len(sheet.column("external_id")) == len(sheet.rows)
    visit_columns = [
        n for n in shared if n not in _SAID_ONCE and not (has_value_ids and n == "external_id")
    ]
    visits = defaultdict[tuple[str, ...], list[tuple[int, dict[str, str]]]](list)
    repeats, rows = Counter[tuple[str, ...]](), []
    for row in sheet.rows:
        own = dict(zip(sheet.titles, row.cells, strict=True))
        name, unit = named.get((own[TEST], own.get(UNIT, "")), ("", ""))
        has_value = cells.is_stated(value := own[VALUE])
        if fault := row.fault or (
            has_value
            and not own[TEST]
            and "The row has a value, but names no test. Fill in the test's name."
        ):
            rows.append(Row(row.number, ("",) * len(titles), fault))
            continue
        stated = {each: own[each] for each in shared if own[each]}
        measured = {name: value if value.endswith(unit) else f"{value} {unit}"}
        if not (has_value and name):
            name, measured = "", {}
        if measured or any(each in values for each in stated):
            visit = tuple(
                cells.eye_or_none(own[n]) or own[n] if n == "eye" else own[n] for n in visit_columns
            )
            # A test that is repeated at one visit is another exam.
            turn = repeats[*visit, name] + (name in stated) if name else 0
            repeats[*visit, name] += 1
            while len(readings := visits[visit]) <= turn:
                readings.append((row.number, dict(stated)))
            readings[turn][1].update(stated | readings[turn][1] | measured)
    rows += [
        Row(number, tuple(own.get(name, "") for name in titles))
        for readings in visits.values()
        for number, own in readings
    ]
    unread = {test[:_LONGEST_NAME]: None for (test, _), (name, _) in named.items() if not name}
    return Sheet(
        titles, [*sheet.ignored, *filter(None, unread)], sorted(rows, key=lambda row: row.number)
    )


def _named_tests(
    sheet: Sheet, columns: Columns, values: Collection[str]
) -> dict[tuple[str, str], tuple[str, str]]:
    """Matches the test names in a table's rows to Papilla's fields, each with its unit."""
    each_row = (
        dict(zip(sheet.titles, row.cells, strict=True)) for row in sheet.rows if not row.fault
    )
    if len(tests := {(own[TEST], own.get(UNIT, "")) for own in each_row}) > _MOST_TESTS:
        raise invalid_table(f"The table has over {_MOST_TESTS} test names. Keep only eye tests.")
    named = {}
    for test, unit in sorted(tests):
        # An acuity's unit names its scale.
        scaled = columns.names([f"{unit} {test}"])[0] if test and unit.isalpha() else None
        name = scaled or columns.names([test])[0] or ""
        checked = unit if cells.is_stated(unit) and not scaled else ""
        named[test, unit] = name if name.split(" ")[0] in values else "", checked
    return named


def by_eye(sheet: Sheet, of_an_eye: Collection[str], usual_eye: Eye | None) -> Sheet:
    """Splits each row into one for each eye, if headers such as "IOP OD" name the eyes."""
    sided = {
        eye: {name[:-3]: name for name in sheet.titles if name.endswith(f" {eye}")} for eye in Eye
    }
    if not any(sided.values()):
        return sheet
    plain = [name for name in sheet.titles if name in of_an_eye]
    if not (usual_eye or "eye" in sheet.titles):
        sheet, plain = without(sheet, plain, " (it names no eye)"), []
    shared = {name: title for name, title in sheet.titles.items() if " " not in name}
    written = {eye: {name: sheet.titles[own] for name, own in sided[eye].items()} for eye in Eye}
    titles = {"eye": "eye"} | shared | written[Eye.OD] | written[Eye.OS]
    titles_of = {eye: titles | shared | written[eye] for eye in Eye}

    def row_of(row: Row, stated: Mapping[str, str], eye: Eye | None = None) -> Row:
        own = tuple(stated.get(name, "") for name in titles)
        return Row(row.number, own, row.fault, titles_of[eye] if eye else None)

    def rows_of(row: Row) -> Iterator[Row]:
        own = dict(zip(sheet.titles, row.cells, strict=True))
        row_eye = cells.eye_or_none(own.get("eye") or usual_eye or "")
        common = {name: own[name] for name in shared if name not in plain}
        eyes = {
            eye: {name: own[k] for name, k in sided[eye].items() if cells.is_stated(own[k])}
            for eye in Eye
        }
        if row_eye and not sided[row_eye] and eyes[row_eye.fellow]:
            fault = (
                f"The row's eye is {row_eye}, but the table has columns only for {row_eye.fellow}. "
                "Correct the row or the headers."
            )
            yield row_of(replace(row, fault=fault), {})
            return
        if unsided := {name: own[name] for name in plain if cells.is_stated(own[name])}:
            if row_eye and not unsided.keys() & eyes[row_eye].keys():
                eyes[row_eye] |= unsided
            else:
                yield row_of(row, common | unsided)
        for eye, measured in eyes.items():
            if measured:
                yield row_of(row, common | measured | {"eye": eye.value}, eye)

    rows = []
    for row in sheet.rows:
        own = [] if row.fault else [*rows_of(row)]
        rows += own or ([row_of(row, {})] if row.fault or VALUE not in titles else [])
    # A rate's reader looks for % in its title, which either eye's header may have.
    both = {
        n: f"{title} / {titles[n]}" for n, title in written[Eye.OD].items() if n in sided[Eye.OS]
    }
    return Sheet(titles | both, sheet.ignored, rows)


def without(sheet: Sheet, names: Collection[str], why: str = "") -> Sheet:
    """Removes columns from a table, and lists them among its ignored columns."""
    if not (gone := [title + why for name, title in sheet.titles.items() if name in names]):
        return sheet
    kept = [i for i, name in enumerate(sheet.titles) if name not in names]
    titles = {name: title for name, title in sheet.titles.items() if name not in names}
    rows = [replace(row, cells=tuple(row.cells[i] for i in kept)) for row in sheet.rows]
    return Sheet(titles, [*sheet.ignored, *gone], rows)
