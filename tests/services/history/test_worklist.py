import csv
import io

import numpy as np
import pytest

from app.analysis.simulation.measurements import simulated_field
from tests.samples import npy, scan_file, visit_maps
from tests.services.intake.test_fields import send
from tests.simulated_tables import rnfl

pytestmark = pytest.mark.usefixtures("live")

HEALTHY, FLAT = scan_file(0.0), npy(np.zeros((64, 64)))


def listed(clinic, **filters):
    return [
        (e["patient_id"], e["concerns"])
        for e in clinic.get("/v1/worklist", **filters).json()["items"]
    ]


def review(clinic, evidence=None):
    (entry,) = clinic.get("/v1/worklist", state="all").json()["items"]
    body = {"evidence": evidence or entry["evidence"]}
    return clinic.request("PUT", "/v1/patients/A-1042/eyes/OD/review", json=body)


def test_the_urgent_come_first_on_every_page_and_filter(clinic):
    clinic.scored(HEALTHY, patient_id="fine 100%")
    clinic.scored(FLAT, patient_id="flat")
    clinic.scored(patient_id="abnormal")
    clinic.follow(visit_maps(np.linspace(0, 250, 6)), patient_id="worse")
    order, cursor = [], {}
    while cursor.get("cursor", True):
        page = clinic.get("/v1/worklist", state="all", limit=1, **cursor).json()
        order, cursor = [*order, page["items"][0]["patient_id"]], {"cursor": page["next"]}
    assert order == ["worse", "abnormal", "flat", "fine 100%"]
    assert [name for name, _ in listed(clinic, concern="likely_progression")] == ["worse"]
    for words in ("%", "FINE"):
        assert listed(clinic, search=words, state="all") == [("fine 100%", [])]


def test_a_later_unusable_scan_hides_no_finding_and_a_sound_one_spares_the_retake(clinic):
    blinked = np.load(io.BytesIO(scan_file()))
    blinked[25:45] = np.nan
    clinic.scored()
    clinic.scored(npy(blinked), acquired_at="2024-09-05")
    assert listed(clinic) == [("A-1042", ["outside_normal_limits", "retake"])]
    clinic.scored(scan_file(noise_seed=1), acquired_at="2024-09-05")
    assert listed(clinic) == [("A-1042", ["outside_normal_limits"])]


def test_a_reviewed_entry_reopens_only_on_new_evidence(clinic):
    exams = [clinic.scored(scan_file(noise_seed=n), acquired_at=f"202{n}-01-01") for n in (1, 2)]
    seen = review(clinic).json()["evidence"]
    clinic.patch(exams[0], label="glaucoma", age_years=60)
    clinic.patch(exams[1], excluded=True)
    clinic.scored(scan_file(noise_seed=5), acquired_at="2015-01-01", backfill="true")
    assert (listed(clinic), len(listed(clinic, state="reviewed"))) == ([], 1)
    clinic.scored(scan_file(noise_seed=3), acquired_at="2023-01-01")
    assert listed(clinic) == []
    clinic.measured(values=rnfl(0.6), acquired_at="2023-01-01")
    assert len(listed(clinic)) == 1
    assert review(clinic, seen).json()["code"] == "new_evidence"


def test_an_eye_whose_exams_have_moved_leaves_the_list(clinic):
    clinic.patch(clinic.scored(), patient_id="B")
    clinic.work()
    assert listed(clinic, state="all") == [("B", ["outside_normal_limits"])]


def test_ids_stay_text_in_a_spreadsheet(clinic):
    exported = {
        "=1+1": "'=1+1",
        "@A": "'@A",
        "007": "'007",
        "1-2": "'1-2",
        'é,"x"': 'é,"x"',
        "17": "17",
    }
    for patient_id in exported:
        clinic.measured(patient_id=patient_id)
    rows = csv.DictReader(io.StringIO(clinic.get("/v1/worklist.csv").content.decode("utf-8-sig")))
    assert {row["patient_id"] for row in rows} == set(exported.values())


def test_a_new_strategy_beside_a_stable_kind_hides_no_progression(clinic):
    send(clinic, np.linspace(0, 0.6, 6))
    for year in range(2012, 2016):
        clinic.measured(acquired_at=f"{year}-03-05")
    field = simulated_field(0.7, np.random.default_rng(1))
    clinic.measured(**field, values={}, strategy="SITA Faster", acquired_at="2016-03-05")
    assert clinic.history()["progression"]["status"] == "likely"
    assert listed(clinic)[0][1][0] == "likely_progression"
    assert '"headline">Likely progression' in clinic.browser()[0].get("/ui/patients/A-1042").text


def test_an_old_normal_result_is_not_the_headline_over_a_swollen_layer(clinic):
    clinic.measured(acquired_at="2018-03-05")
    clinic.measured(values=rnfl(1.7))
    assert '"headline">Urgent: The disc may be swollen' in clinic.page("/ui/patients/A-1042")
