import io
import zipfile
from datetime import date

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.domain.errors import PapillaError
from app.domain.inputs.imports import ImportInputs
from app.domain.inputs.parsing import parse_inputs
from app.formats.tables.measurement_tables import read_measurements

HEADER = "patient_id,eye,acquired_at,rnfl_g_um\n"
CLEAN = HEADER + "Müller,OD,2024-03-25,94.5\n007,OS,2024-03-05,80\n"


def read(data, **options):
    data = data.encode() if isinstance(data, str) else data
    return read_measurements(data, parse_inputs(ImportInputs, options))


def exams(data, **options):
    return [line.measurement for line in read(data, **options).lines]


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        page = book.create_sheet()
        for row in rows:
            page.append(row)
        page.cell(len(rows), 1).number_format = "000"
    book.save(file := io.BytesIO())
    return file.getvalue()


ROWS = [
    ["Export of the eye clinic"],
    [],
    ["Patient ID", "Eye", "Acquired at", "RNFL G (µm)", "Notes"],
    ["Müller", "R", date(2024, 3, 25), 94.5],
    [7, "left", "5 March 2024", 80, "seen"],
]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", "  ").replace("\n", "\r"),
        "sep=;\r\nEye; clinic\r\n\r\nPATIENT ID;Eye;Acquired-At;RNFL G (µm);\r\n;;;;\r\n"
        "Müller;od;25.03.2024;94,5;\r\n007;L;05.03.2024;80;\r\n".encode("cp1252"),
        HEADER + 'Müller,OD,3/25/2024,"94,5"\n' + HEADER + "007,OS,05-Mar-24,80.0",
        workbook([["A cover sheet"]], ROWS),
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_ones_exams(data):
    assert exams(data) == exams(CLEAN)
    assert [(e.patient_id, e.values) for e in exams(data)][1] == ("007", {"rnfl_g_um": 80})


def test_a_vendors_headers_are_mapped_and_the_form_fills_what_is_absent():
    columns = '{"Pat. no": "patient_id", "Seite": "eye", "G": "rnfl_g_um", "Device": null}'
    table = read("Pat. no;Seite;G;Device\n7;R;94;x\n", columns=columns, acquired_at="2024-03-05")
    assert (table.lines[0].measurement.values, table.ignored_columns) == (
        {"rnfl_g_um": 94},
        ["Device"],
    )


@pytest.mark.parametrize(
    ("row", "column", "cause"),
    [
        ("A,OD,05/03/2024,94", "acquired_at", "date_order"),
        ("A,OD,45356,94", "acquired_at", "not a date"),
        ("A,OU,2024-03-05,94", "eye", "OD or OS"),
        ("A,,2024-03-05,94", "eye", "missing"),
        ("A,OD,2024-03-05,94 um", "rnfl_g_um", "number"),
        ("A,OD,2024-03-05,94,5", None, "5 cells"),
        ("A,OD,94", None, "3 cells"),
        ("A,OD,2024-03-05,N/A", None, "values is missing"),
    ],
)
def test_a_bad_row_is_reported_by_row_and_column_and_spoils_no_other(row, column, cause):
    good, _, bad = read(f"A title\n{CLEAN}\n{row}\n").lines
    assert (good.faults, bad.row, bad.measurement, bad.faults[0].column) == ((), 6, None, column)
    assert cause in bad.faults[0].detail


@pytest.mark.parametrize(("order", "month"), [("dmy", 3), ("MDY", 5)])
def test_a_stated_order_settles_a_date(order, month):
    found = exams(HEADER + "A,OD,05/03/24,94\nA,OD,05/03/2024,94", date_order=order)
    assert [(e.acquired_at.year, e.acquired_at.month) for e in found] == [(2024, month)] * 2


def bomb():
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(101 * 2**20))
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (lambda: "", "no header"),
        (lambda: "patient_id,acquired_at,rnfl_g_um\nA,2024-03-05,9", "no eye column"),
        (lambda: "patient_id,eye,G\nA,OD,9", "Send columns"),
        (lambda: HEADER + "A,OD,2024-03-05,94\n" * 10_001, "over 10,000 rows"),
        (lambda: workbook(ROWS, ROWS), "Name one of"),
        (lambda: workbook(ROWS)[:900], "damaged"),
        (bomb, "over 100 MB"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused_whole(data, cause):
    with pytest.raises(PapillaError, match=cause):
        read(data())


@given(st.binary(max_size=60) | st.text('AOD,;"\n\r\x00 0249-/.:e').map(str.encode))
def test_any_bytes_under_a_header_give_lines_or_a_named_refusal(tail):
    try:
        lines = read(HEADER.encode() + tail).lines
    except PapillaError:
        return
    assert all(bool(line.faults) != bool(line.measurement) for line in lines)
