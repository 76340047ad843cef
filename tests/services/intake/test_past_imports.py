"""Listing and withdrawing imports, and never giving strangers' rows to the form's patient."""

import json
from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from app.domain.access import Scope
from tests import dicoms
from tests.exports import zipped
from tests.samples import SCAN_FIELDS, scan_file

HEADER = "patient_id,eye,acquired_at,iop_mmhg\n"
TWO = HEADER + "A,OD,2024-03-05,44\nB,OD,2024-03-05,15"


def withdraw(clinic, report):
    return clinic.request("POST", f"/v1/imports/{report['id']}/withdraw")


def in_use(clinic):
    clinic.work()
    return sorted(
        e["patient_id"] for e in clinic.get("/v1/exams").json()["items"] if not e["excluded"]
    )


def test_imports_are_listed_newest_first_and_a_device_sees_only_its_own(clinic):
    device = clinic.with_scopes(Scope.UPLOAD)
    first, second = device.imported(TWO), clinic.start_import(TWO)
    assert clinic.imported(TWO, dry_run="true")["id"] is None
    page = clinic.get("/v1/imports", limit=1).json()
    rest = clinic.get("/v1/imports", cursor=page["next"]).json()
    assert [each["id"] for each in page["items"] + rest["items"]] == [second["id"], first["id"]]
    (own,) = device.get("/v1/imports").json()["items"]
    assert (own["id"], own["status"], own["counts"]["created"]) == (first["id"], "done", 2)
    assert withdraw(clinic, second).status_code == 409


def test_a_withdrawal_excludes_only_what_the_import_created(clinic):
    clinic.imported(HEADER + "B,OD,2024-03-05,15")
    report = clinic.imported(TWO)
    assert in_use(clinic) == ["A", "B"]
    assert [withdraw(clinic, report).json()["withdrawn"] for _ in range(2)] == [1, 1]
    assert in_use(clinic) == ["B"]
    assert [each["patient_id"] for each in clinic.get("/v1/worklist").json()["items"]] == ["B"]


def test_sending_again_undoes_a_withdrawal_but_no_reviewers_exclusion(clinic):
    report = clinic.imported(TWO)
    clinic.patch({"id": report["rows"][1]["exam_id"]}, excluded=True)
    withdraw(clinic, report)
    assert [row["outcome"] for row in clinic.imported(TWO)["rows"]] == ["created", "unchanged"]
    assert in_use(clinic) == ["A"]
    assert clinic.get("/v1/worklist").json()["items"][0]["priority"] == "urgent"
    assert clinic.get("/v1/imports").json()["items"][-1]["withdrawn"] == 0


def test_a_mended_file_is_withdrawn_with_the_exams_that_it_brought_back(clinic):
    withdraw(clinic, clinic.imported(TWO))
    withdraw(clinic, clinic.imported(TWO.replace("44", "41")))
    assert in_use(clinic) == []


def test_a_withdrawn_file_leaves_no_strangers_name_or_birth_date(clinic):
    table = "eye,acquired_at,iop_mmhg,name,dob\nOD,2024-03-05,14,Al Bo,1950-01-01"
    withdraw(clinic, clinic.imported(table, patient_id="A"))
    record = clinic.get("/v1/patients/A").json()
    assert (record["name"], record["birth_date"]) == (None, None)
    clinic.imported(table, patient_id="A")
    assert clinic.get("/v1/patients/A").json()["name"] == "Al Bo"


def test_an_exam_stays_in_its_import_when_its_mistyped_patient_is_erased(clinic):
    report = clinic.imported(zipped({"WRONG-7.csv": TWO.replace("A,", "WRONG-7,")}))
    clinic.patch({"id": report["rows"][0]["exam_id"]}, patient_id="A")
    assert clinic.request("DELETE", "/v1/patients/WRONG-7").is_success
    assert "WRONG-7" not in clinic.everything_stored()
    withdraw(clinic, report)
    assert in_use(clinic) == []


def test_the_patients_letter_names_no_withdrawn_exam_as_the_last_test(clinic):
    clinic.imported(HEADER + "A,OD,2023-01-09,15")
    withdraw(clinic, clinic.imported(HEADER + "A,OD,2024-03-05,15\nA,OS,2024-03-05,15"))
    clinic.work()
    page = clinic.page("/ui/patients/A")
    assert "Right eye: the last test was on 9 Jan 2023." in page
    assert "Left eye: no usable tests.<" in page


def test_an_exam_comes_back_without_the_mistake_that_it_was_withdrawn_for(clinic):
    points = ",".join(f"s{n}" for n in range(1, 55))
    table = f"patient_id,eye,acquired_at,{points}\nA,OD,2024-03-05{',25' * 54}"
    withdraw(clinic, clinic.imported(table, max_luminance_asb=4000, device="X", age_years=9))
    (exam,) = clinic.scored_import(table)
    assert (exam["max_luminance_asb"], exam["device"], exam["age_years"]) == (None, None, None)
    scan = zipped({"list.csv": "file,acquired_at\na.npy,2024-03-05", "a.npy": scan_file()})
    withdraw(clinic, clinic.imported(scan, patient_id="B", no_data=0, **SCAN_FIELDS))
    (exam,) = clinic.scored_import(scan, patient_id="B", **SCAN_FIELDS)
    assert (exam["status"], in_use(clinic)) == ("done", ["A", "B"])


def test_a_sender_withdraws_only_its_own_import_and_only_until_a_review(clinic):
    device, other = (clinic.with_scopes(Scope.UPLOAD, Scope.READ) for _ in range(2))
    report = device.imported(TWO)
    clinic.work()
    assert withdraw(other, report).status_code == 403
    seen = {"evidence": clinic.get("/v1/worklist").json()["items"][0]["evidence"]}
    assert clinic.request("PUT", "/v1/patients/A/eyes/OD/review", json=seen).is_success
    assert (withdraw(device, report).status_code, in_use(clinic)) == (403, ["A", "B"])
    reopened = seen | {"reviewed": False}
    assert clinic.request("PUT", "/v1/patients/A/eyes/OD/review", json=reopened).is_success
    assert withdraw(device, report).status_code == 403
    assert withdraw(device, device.imported(HEADER + "C,OD,2024-03-05,15")).is_success


def table_with(title, cells, is_first):
    lines = ["eye,acquired_at,iop_mmhg", *(f"OD,202{n}-03-05,15" for n in range(3))]
    pairs = zip([title, *cells.split(";")], lines, strict=True)
    return "\n".join(",".join(pair if is_first else pair[::-1]) for pair in pairs)


@pytest.mark.parametrize(
    ("title", "cells", "is_first"),
    [
        ("Kennung", "K1;K2;K3", False), ("Study no", "1;2;3", False), ("Who", "Abe;Bo;Cy", True),
        ("Dossier", "10234;10234;20991", False), ("Participant", "a;b;c", False),
        ("X", "7;8;9", True), ("File no", "101;102;103", False), ("Patient file", "1;2;3", False),
        ("Initials", "AB;CD;AB", False), ("Kennung", "K1;K2;n/a", False), ("PID", "1;2;3", False),
        ("NHS", "943 476 5919;943 476 5870;943 476 5919", False), ("Name", "Abe;Bo;Abe", False),
    ],
)  # fmt: skip
def test_rows_that_may_have_their_own_ids_are_not_given_to_the_forms_patient(
    clinic, title, cells, is_first
):
    file = {"file": ("t", table_with(title, cells, is_first))}
    answer = clinic.request("POST", "/v1/imports", data={"patient_id": "A"}, files=file)
    assert (answer.status_code, "several" in answer.json()["detail"]) == (422, True)
    left_out = clinic.imported(file["file"][1], patient_id="A", columns=f'{{"{title}": null}}')
    assert left_out["counts"]["created"] == 3


@pytest.mark.parametrize(
    ("title", "cells", "is_first"),
    [
        ("Kennung", "K1;K1;K1", True), ("Visit no", "1;2;3", True), ("", "0;1;2", True),
        ("Comment", "fine;sore eye;", False), ("Pulse", "64;71;102", False),
        ("Axial", "23.1;23.2;23.2", True), ("Scan ID", "88213;88790;90021", False),
        ("No of glasses", "1;2;3", False), ("Year", "2020;2021;2022", False),
        ("ICD code", "H40;H42;H40", False), ("Accession", "A1234;A1235;A1236", False),
        *((title, "aa;bb;cc", False) for title in (
            "Doctor name", "Drug name", "Hospital", "Pathology", "Recorded by", "Valid", "Lid",
            "Fluid", "Subjective refraction", "Opacity", "Patient comments",
        )),
    ],
)  # fmt: skip
def test_one_patients_table_may_have_other_unread_columns(clinic, title, cells, is_first):
    report = clinic.imported(table_with(title, cells, is_first), patient_id="A")
    assert report["counts"]["created"] == 3


def test_a_manifests_unknown_ids_are_not_given_to_the_forms_patient(clinic):
    manifest = "file,Kennung,acquired_at\na.npy,K1,2024-03-05\nb.npy,K2,2024-04-05"
    archive = zipped({"list.csv": manifest, "a.npy": scan_file(), "b.npy": scan_file()})
    report = clinic.imported(archive, patient_id="A", **SCAN_FIELDS)
    assert (report["counts"]["created"], "Kennung" in str(report["rows"])) == (0, True)


def in_two_tables(title, *cells):
    table = f"{title},eye,acquired_at,iop_mmhg\n{{}},OD,2024-03-05,1{{}}"
    return zipped({f"{n}.csv": table.format(cell, n) for n, cell in enumerate(cells)})


def in_json(*more):
    exam = {"kind": "tonometry", "eye": "OD", "acquired_at": "2024-03-05"}
    return json.dumps([exam | own | {"values": {"iop_mmhg": 9 + n}} for n, own in enumerate(more)])


def with_no_id(born):
    field = dicoms.perimetry()
    field.PatientID, field.PatientBirthDate = "", born
    return dicoms.saved(field)


@pytest.mark.parametrize(
    ("file", "filed"),
    [
        (lambda: in_two_tables("Kennung", "K1", "K2"), ["A"]),
        (lambda: in_two_tables("Kennung", "K1", "K1"), ["A", "A"]),
        (lambda: in_two_tables("Name", "Al Bo", "Cy Do"), ["A"]),
        (lambda: in_two_tables("Name", "Al Bo", "BO AL"), ["A", "A"]),
        (lambda: in_json({"patient_id": "B"}, {}), ["B"]),
        (lambda: in_json({"patient_name": "Al Bo"}, {"patient_name": "Cy Do"}), []),
        (lambda: in_json({"patient_name": "Al Bo"}, {"patient_id": "A"}), ["A", "A"]),
        (lambda: zipped({"a": with_no_id("19500101"), "b": with_no_id("19600101")}), ["A"]),
        (lambda: zipped({"t": f"Kennung,{HEADER}K1,,OD,2024-03-05,9\nK2,,OS,2024-03-05,9"}), []),
    ],
)
def test_the_forms_id_goes_to_no_second_person_in_any_format(clinic, file, filed):
    rows = clinic.imported(file(), patient_id="A")["rows"]
    assert [row["patient_id"] for row in rows if row["outcome"] != "refused"] == filed


def test_a_manifests_row_with_no_id_among_others_is_not_the_forms_patients(clinic):
    manifest = "file,patient_id,eye,acquired_at\na.npy,B,OD,2024-03-05\nb.npy,,OD,2024-04-05"
    archive = zipped({"list.csv": manifest, "a.npy": scan_file(), "b.npy": scan_file()})
    clinic.imported(archive, patient_id="A", **SCAN_FIELDS)
    assert in_use(clinic) == ["B"]


MISSING = "Some results may be missing from this list."
ONE_BAD_ROW = HEADER + "A,OD,2024-03-05,14\nB,OD,2024-03-05,high"


@pytest.mark.parametrize("headers", [{}, {"Prefer": "respond-async"}])
@pytest.mark.parametrize(
    ("content", "listed"), [(ONE_BAD_ROW, "1 refused"), ("<cut><short>", "damaged or cut short")]
)
def test_the_worklist_tells_of_a_file_that_a_device_sent_in_vain(clinic, content, listed, headers):
    device, browser = clinic.with_scopes(Scope.UPLOAD), clinic.browser()[0]
    accepted = device.imported(TWO)
    assert MISSING not in browser.get("/ui").text
    device.request("POST", "/v1/imports", files={"file": ("file", content)}, headers=headers)
    clinic.work()
    worklist, refused = browser.get("/ui").text, browser.get("/ui/refused-imports").text
    assert MISSING in worklist
    assert "all or part of 1 file sent" in worklist
    assert listed in refused
    assert accepted["id"] not in refused


def test_a_refusal_is_not_shown_for_a_trial_to_another_clinic_or_for_ever(clinic):
    browser = clinic.browser()[0]
    clinic.imported(ONE_BAD_ROW, dry_run="true")
    clinic.neighbour().imported(ONE_BAD_ROW)
    assert MISSING not in browser.get("/ui").text
    clinic.imported(ONE_BAD_ROW)
    assert MISSING in browser.get("/ui").text
    for days, is_shown in ((2.9, True), (3.1, False)):
        with time_machine.travel(datetime.now(UTC) + timedelta(days)):
            assert (MISSING in clinic.browser()[0].get("/ui").text) is is_shown
