import numpy as np
import pytest

from app.analysis.simulation.discs import SimulatedDisc
from app.domain.eye import Eye
from tests.samples import npy, scan_file


def test_features(clinic):
    exam = clinic.upload().json()
    path = f"/v1/exams/{exam['id']}/features"
    assert (clinic.get(path).status_code, clinic.get(path).json()["code"]) == (409, "not_ready")
    clinic.work()
    features = clinic.get(path).json()
    magnitudes, signed = features["zernike_magnitudes_um"], features["zernike_signed_um"]
    assert (len(magnitudes), len(signed), len(features["cup_model"])) == (254, 493, 11)
    expected = np.hypot(signed["z_7_3_cos"], signed["z_7_3_sin"])
    assert magnitudes["z_7_3"] == pytest.approx(expected, rel=1e-4)
    assert features["morphology"] == clinic.exam(exam)["morphology"]


def test_a_file_of_several_parts_comes_back_unchanged(clinic):
    file = npy(SimulatedDisc(0.2).scan(Eye.OD, shape=(600, 520), pixel_um=(6, 6)).heights_um)
    exam = clinic.scored(file, pixel_um="6")
    assert exam["quality"]["verdict"] == "good"
    assert clinic.get(f"/v1/exams/{exam['id']}/file").content == file


def test_the_posttest_probability_follows_bayes_rule(clinic):
    path = f"/v1/exams/{clinic.scored()['id']}"
    assessment = clinic.get(path, pretest_probability=0.05).json()["assessment"]
    p = assessment["probability"]
    expected = 0.05 * p / (0.05 * p + 0.95 * (1 - p))
    assert assessment["posttest_probability"] == pytest.approx(expected, abs=0.005)
    assert clinic.get(path, pretest_probability=5).status_code == 422


def test_filters(clinic):
    ill = clinic.scored(external_id="e1")["id"]
    well = clinic.scored(scan_file(0, eye=Eye.OS), eye="OS")["id"]
    waiting = clinic.upload(patient_id="B").json()["id"]

    def found(**filters):
        return [exam["id"] for exam in clinic.get("/v1/exams", **filters).json()["items"]]

    assert found() == found(kind="topography") == [waiting, well, ill]
    assert found(patient_id="A-1042") == [well, ill]
    assert found(eye="left") == found(category="within_normal_limits") == [well]
    assert found(status="queued") == [waiting]
    assert found(external_id="e1") == found(patient_id="A-1042", eye="OD") == [ill]
    assert found(kind="oct") == found(patient_id="nobody") == []


@pytest.mark.parametrize(
    "query", [{"patient": "A"}, {"patient_id": ""}, {"eye": "x"}, {"cursor": "x"}, {"limit": 0}]
)
def test_a_bad_filter_is_refused_not_ignored(clinic, query):
    response = clinic.get("/v1/exams", **query)
    assert response.status_code == 422
    assert next(iter(query)) in response.json()["detail"]


def test_pages_skip_and_repeat_nothing_while_exams_arrive(clinic):
    sent = [clinic.upload(patient_id=str(n)).json()["id"] for n in range(5)]
    pages = [clinic.get("/v1/exams", limit=2).json()]
    clinic.upload(patient_id="late")
    while pages[-1]["next"]:
        pages.append(clinic.get("/v1/exams", limit=2, cursor=pages[-1]["next"]).json())
    assert [exam["id"] for page in pages for exam in page["items"]] == sent[::-1]


def test_the_model_that_scored_an_exam_is_listed_with_its_terms(clinic):
    used = clinic.scored()["assessment"]["model"]
    listed = {model["name"]: model for model in clinic.get("/v1/models").json()["items"]}
    assert listed[used["name"]]["version"] == used["version"]
    assert "Non-commercial" in listed[used["name"]]["provenance"]["terms"]
