import re

import numpy as np
import pytest

from app.domain.access import Scope
from app.domain.eye import Eye
from tests.samples import scan_file, visit_maps


def changes(clinic, exam):
    return clinic.get(f"/v1/exams/{exam['id']}/changes").json()["items"]


def test_a_judgement_is_kept_with_who_when_and_why_and_needs_no_new_score(clinic):
    exam, reviewer = clinic.scored(), clinic.with_scopes(Scope.REVIEW)
    patched = reviewer.patch(exam, excluded=True, label="glaucoma", reason="Cataract.\nRetake.")
    assert patched == {**exam, "excluded": True, "label": "glaucoma"}
    reviewer.patch(exam, excluded=True)
    (change,) = changes(clinic, exam)
    assert (change["key"], change["reason"]) == (reviewer.key[:16], "Cataract.\nRetake.")
    assert change["before"] == {"excluded": False, "label": None}
    assert change["at"] > exam["received_at"]
    assert [kind for kind, _ in clinic.events("exam")] == ["exam.completed", "exam.amended"]


def test_correcting_the_eye_scores_the_exam_again_and_moves_it(clinic):
    file = scan_file(0.2, seed=6, eye=Eye.OS)
    wrong = clinic.scored(file)
    assert wrong["quality"]["findings"][0]["code"] == "other_eye"
    patched = clinic.patch(wrong, eye="left")
    assert (patched["eye"], patched["status"], patched["assessment"]) == ("OS", "queued", None)
    clinic.work()
    expected = clinic.neighbour().scored(file, eye="OS")
    assert clinic.exam(wrong)["assessment"] == expected["assessment"]
    assert (clinic.history()["exams"], clinic.history()["up_to_date"]) == ([], True)
    assert [exam["id"] for exam in clinic.history(eye="OS")["exams"]] == [wrong["id"]]
    told = [kind for kind, exam_id in clinic.events("exam") if exam_id == wrong["id"]]
    assert told == [
        "exam.completed",
        "exam.quality_flagged",
        "exam.noisy",
        "exam.amended",
        "exam.noisy_cleared",
    ]


@pytest.mark.parametrize("confirmation", [{"eye": "right"}, {"eye_confirmed": True}])
def test_a_doubtful_side_is_scored_once_it_is_confirmed(clinic, confirmation):
    file = scan_file(0.2, seed=6, eye=Eye.OS)
    exam = clinic.scored(file)

    def category_after(**changes):
        clinic.patch(exam, **changes)
        clinic.work()
        return clinic.exam(exam)["assessment"]["category"]

    assert exam["assessment"]["category"] == "cannot_assess"
    assert category_after(eye="OD", device="Other") == "cannot_assess"
    assert category_after(**confirmation) != "cannot_assess"
    assert changes(clinic, exam)[-1]["after"] == {"eye_confirmed": True}
    assert clinic.scored(file, label="healthy")["assessment"]["category"] != "cannot_assess"
    category_after(eye="OS")
    assert category_after(eye="OD") == "cannot_assess"


@pytest.mark.parametrize(("button", "eye"), [("eye_confirmed", "OD"), ("eye", "OS")])
def test_the_page_settles_a_doubtful_side(clinic, button, eye):
    exam = clinic.scored(scan_file(0.2, seed=6, eye=Eye.OS))
    path = f"/ui/exams/{exam['id']}"
    value = re.search(f'<button name="{button}" value="(.+?)"', clinic.page(path))[1]
    browser, token = clinic.browser()
    browser.post(path, data={"csrf": token, "reason": "Checked.", button: value})
    clinic.work()
    settled = clinic.exam(exam)
    assert (settled["eye"], settled["quality"]["verdict"]) == (eye, "good")
    assert 'eye_confirmed" value' not in clinic.page(path)


@pytest.mark.parametrize(
    ("mistake", "correction"),
    [
        ({"unit": "mm"}, {"um_per_count": 1}),
        ({"unit": "", "um_per_count": "900"}, {"unit": "um"}),
        ({"pixel_um": "450"}, {"pixel_um": 45}),
        ({"pixel_um": "", "pixel_x_um": "45", "pixel_y_um": "4"}, {"pixel_y_um": 45}),
        ({"topography_sd_um": "60"}, {"topography_sd_um": None}),
    ],
)
def test_a_correction_replaces_only_what_it_names(clinic, mistake, correction):
    exam = clinic.scored(**mistake, device="HRT")
    assert exam["quality"]["verdict"] == "unusable"
    clinic.patch(exam, **correction)
    clinic.work()
    assert (clinic.exam(exam)["quality"]["verdict"], clinic.exam(exam)["device"]) == ("good", "HRT")


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({"excluded": True}, 422, "reason is missing"),
        ({"reason": " ", "excluded": True}, 422, "not blank"),
        ({"reason": "r"}, 422, "a value to correct"),
        ({"reason": "r", "exclude": True}, 422, "not a known field"),
        ({"reason": "r", "excluded": None}, 422, "excluded must"),
        ({"reason": "r", "label": "ill"}, 422, "'healthy' or 'glaucoma'"),
        ({"reason": "r", "eye": None}, 422, "eye is missing"),
        ({"reason": "r", "pixel_um": [1]}, 422, "pixel_um must"),
        ({"reason": "r", "shape": "40x40", "excluded": True}, 422, "shape contradicts"),
        ({"reason": "r", "acquired_at": "2999-01-01", "patient_id": "C"}, 422, "future"),
        ({"reason": "r", "patient_id": "B"}, 409, "has the same data"),
        ({"reason": "r" * 2**20}, 413, "1 MB"),
    ],
    ids=range(12),
)
def test_a_bad_patch_changes_nothing(clinic, body, status, words):
    exam, _ = clinic.scored(), clinic.scored(patient_id="B")
    exam = clinic.exam(exam)
    response = clinic.request("PATCH", f"/v1/exams/{exam['id']}", json=body)
    assert (response.status_code, words in response.json()["detail"]) == (status, True)
    assert (clinic.exam(exam), changes(clinic, exam)) == (exam, [])


def test_a_merge_joins_the_histories_and_the_old_number_still_leads_there(clinic):
    maps = visit_maps(np.linspace(0, 300, 7))
    moved = clinic.follow(maps[:5], patient_id="old/1")
    clinic.follow(maps[5:6], first=5)
    merged = clinic.post("/v1/patients/old/1/merge", into="A-1042", reason="One person.").json()
    assert merged == {"patient_id": "A-1042", "aliases": ["old/1"], "exams_moved": 5}
    assert clinic.follow(maps[6:], first=6, patient_id="old/1")[0]["patient_id"] == "A-1042"
    history = clinic.history("old/1")
    assert history == clinic.history()
    assert (history["series"][0]["visits"], history["progression"]["status"]) == (7, "likely")
    assert clinic.events("eye") == [("eye.progression_detected", moved[4]["id"])]
    (change,) = changes(clinic, moved[0])
    assert (change["reason"], change["before"]) == ("One person.", {"patient_id": "old/1"})
    again = clinic.post("/v1/patients/old/1/merge", into="A-1042", reason="r")
    assert again.json()["exams_moved"] == 0


def test_values_that_are_null_change_nothing_in_a_topography(clinic):
    exam = clinic.scored()
    assert clinic.patch(exam, values=None) == exam


def test_a_mistyped_number_merges_nothing(clinic):
    exam = clinic.scored()
    assert clinic.post("/v1/patients/A-1042/merge", into="A-1O42", reason="r").status_code == 404
    assert clinic.exam(exam) == exam


@pytest.mark.parametrize("correction", [{"eye": "OS"}, {"patient_id": "B"}, {"pixel_um": 44}])
def test_a_device_that_sends_its_upload_again_does_not_undo_a_correction(clinic, correction):
    corrected = clinic.patch(clinic.scored(), **correction)
    again = clinic.upload()
    assert (again.status_code, again.json()) == (200, corrected)
    assert len(clinic.get("/v1/exams").json()["items"]) == 1
