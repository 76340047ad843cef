"""An erasure takes all that is its patient's, and nothing that is another's."""

import pytest

from tests.exports import zipped
from tests.services.patients.test_merging import merge, pressure
from tests.simulated_tables import rnfl

ZELDA = {"patient_name": "Zelda Planted", "birth_date": "1947-11-23"}
BERT = {"patient_name": "Bert Simulated", "birth_date": "1961-02-03"}


def erase(clinic, number):
    assert clinic.request("DELETE", f"/v1/patients/{number}").status_code == 204
    clinic.work()


def who(clinic, number):
    found = clinic.get(f"/v1/patients/{number}").json()
    return found["name"], found["birth_date"]


def test_a_scan_that_was_misfiled_under_the_erased_patient_stays_with_its_owner(clinic):
    own = clinic.scored(patient_id="B", **BERT)
    clinic.patch(own, excluded=True)
    clinic.measured(patient_id="Z", **ZELDA)
    clinic.scored(patient_id="Z", **BERT)
    erase(clinic, "Z")
    assert (clinic.exam(own)["patient_id"], who(clinic, "B")) == ("B", (*BERT.values(),))


def test_erasing_a_mistyped_id_leaves_the_patient_their_details_and_result(clinic):
    exam = clinic.measured(patient_id="TYPO", values=rnfl(0.8), **ZELDA)
    clinic.patch(exam, patient_id="Z")
    clinic.work()
    before = clinic.exam(exam)["assessment"]
    erase(clinic, "TYPO")
    clinic.patch(exam, external_id="scored again")
    clinic.work()
    assert (who(clinic, "Z"), clinic.exam(exam)["assessment"]) == ((*ZELDA.values(),), before)
    erase(clinic, "Z")
    assert "Planted" not in clinic.everything_stored()


def test_an_excluded_copy_of_a_pressure_goes_though_it_alone_named_its_holder(clinic):
    clinic.measured(patient_id="B")
    copy = [pressure(clinic, number, 31, **ZELDA) for number in "ZB"][1]
    clinic.patch(copy, excluded=True)
    erase(clinic, "Z")
    assert "Planted" not in clinic.everything_stored()


def test_a_merge_keeps_no_name_that_came_with_an_exam(clinic):
    exam = clinic.measured(patient_id="A", **ZELDA)
    pressure(clinic, "B", 15)
    merge(clinic, "A", "B")
    clinic.patch(exam, patient_id="Z")
    erase(clinic, "Z")
    assert not [each for each in ("lanted", "1947-11-23") if each in clinic.everything_stored()]


def test_an_excluded_scan_stops_naming_its_holder_once_it_is_sent_for_its_owner(clinic):
    own = clinic.measured(patient_id="B")
    clinic.patch(clinic.scored(patient_id="B", **ZELDA), excluded=True)
    clinic.scored(patient_id="Z", **ZELDA)
    assert (who(clinic, "B"), clinic.exam(own)["age_years"]) == ((None, None), None)


@pytest.mark.parametrize(("name", "is_stored"), [("Zelda Planted", False), ("Bert", True)])
def test_a_waiting_import_leaves_out_a_look_alike_number_of_that_name(clinic, name, is_stored):
    clinic.measured(patient_id="0051107", **ZELDA)
    clinic.start_import(
        f"patient_id,eye,acquired_at,rnfl_g_um,patient_name\n51107,OD,2020-03-05,90,{name}"
    )
    erase(clinic, "0051107")
    assert clinic.get("/v1/patients/51107").is_success == is_stored


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("Li Na", "Li Na.pdf"), ("王芳", "报告王芳.pdf"), ("Jörg Müller", "Mueller_Joerg.pdf"),
        ("Ann Lee", "LeeAnn.pdf"), ("Sean O'Neil", "ONeil.pdf"),
    ],
)  # fmt: skip
def test_a_refused_files_path_goes_however_it_spells_the_name(clinic, name, path):
    clinic.measured(patient_id="Z", patient_name=name)
    started = clinic.start_import(zipped({path: b"\0\1", "other.pdf": b"\0\1"}))
    clinic.work()
    assert clinic.request("DELETE", "/v1/patients/pdf").status_code == 404
    erase(clinic, "Z")
    rows = clinic.get(f"/v1/imports/{started['id']}").json()["rows"]
    assert {row["file"] for row in rows} == {"(erased)", "other.pdf"}


def test_erasure_reaches_a_refusal_that_quotes_the_patients_name(clinic):
    clinic.measured(patient_id="A", patient_name="Simulated Roe")
    table = "eye,acquired_at,iop_mmhg,id of Simulated Roe\nOD,2024-03-05,14,K1\nOD,2024-04-05,15,K2"
    clinic.request("POST", "/v1/imports", files={"file": ("f", table)}, data={"patient_id": "A"})
    assert "Simulated Roe" in clinic.get("/v1/imports").text
    erase(clinic, "A")
    assert "Simulated Roe" not in clinic.get("/v1/imports").text
