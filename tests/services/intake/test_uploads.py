from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sqlalchemy import func, select

from app.services.access import clinics
from app.storage.tables import Base, Change, Result
from tests.samples import SCAN_FIELDS, UPLOAD_FIELDS, analysed, npy, scan_file, small_scan


def stored_rows(clinic):
    with clinic.context.db.read(None) as session:
        tables = (table for name, table in Base.metadata.tables.items() if name != "audit_events")
        return sum(session.scalar(select(func.count()).select_from(table)) for table in tables)


def assert_problem(response, status, words):
    assert response.status_code == status
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    assert words in response.json()["detail"]


def test_an_upload_is_accepted_then_scored(clinic):
    response = clinic.upload(eye="right", device="HRT 3", age_years="67")
    assert response.status_code == 202
    assert (response.json()["status"], response.json()["assessment"]) == ("queued", None)
    clinic.work()
    exam = clinic.get(response.headers["location"]).json()
    stated = {"kind": "topography", "status": "done", "patient_id": "A-1042", "eye": "OD"}
    stated |= {"acquired_at": "2024-03-05T00:00:00Z", "device": "HRT 3", "age_years": 67}
    assert exam.items() >= stated.items()
    assert exam["quality"] == {"verdict": "good", "findings": []}
    assert exam["assessment"]["probability"] == analysed(small_scan()).assessment.probability
    assert exam["assessment"]["category"] == "outside_normal_limits"
    assert exam["assessment"]["model"]["validated_on_this_device"] is False
    assert len(exam["morphology"]) == 17


def test_an_unusable_map_is_stored_and_cannot_be_assessed(clinic):
    exam = clinic.scored(unit="mm")
    assert (exam["status"], exam["quality"]["verdict"]) == ("done", "unusable")
    assert exam["assessment"]["category"] == "cannot_assess"
    assert (exam["assessment"]["probability"], exam["morphology"]) == (None, None)
    assert "unit" in exam["assessment"]["reasons"][0]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        *(({name: ""}, f"{name} is missing") for name in UPLOAD_FIELDS),
        ({"eye": "both"}, "eye must be OD or OS"),
        ({"eye": ["OD", "OS"]}, "eye was sent more than once"),
        ({"pixel_um": "nan"}, "pixel_um must"),
        ({"pixel_um": "-3"}, "pixel_um must be greater than 0"),
        ({"pixel_x_um": "12"}, "pixel_um contradicts"),
        ({"unit": "mm", "um_per_count": "2"}, "contradicts um_per_count"),
        ({"positive": "up"}, "'anterior' or 'posterior'"),
        ({"acquired_at": "03/05/2024"}, "ISO 8601"),
        ({"acquired_at": "2024-03-05+01:00"}, "ISO 8601"),
        ({"acquired_at": "2999-01-01"}, "in the future"),
        ({"acquired_at": "9999-12-31T23:59:59-23:00"}, "in the future"),
        ({"acquired_at": "0001-01-01"}, "before 1980"),
        ({"patient_id": "x" * 129}, "at most 128"),
        ({"patient_id": "a\x00b"}, "control characters"),
        ({"age_years": "170"}, "age_years must"),
        ({"contour": "[" * 100_000}, "contour must be a JSON list"),
        ({"nodata": "0"}, "nodata is not a known field"),
        ({"file": b"not a map"}, "no grid of numbers"),
        ({"file": npy(np.zeros((64, 64), np.uint8))}, "8-bit picture"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_upload_names_its_cause_and_stores_nothing(clinic, fields, words):
    before = stored_rows(clinic)
    assert_problem(clinic.upload(**fields), 422, words)
    assert stored_rows(clinic) == before


def test_a_request_that_is_not_a_form_with_a_file(clinic):
    assert_problem(clinic.request("POST", "/v1/exams", json=UPLOAD_FIELDS), 422, "file is missing")
    broken = {"Content-Type": "multipart/form-data; boundary=x"}
    assert_problem(clinic.request("POST", "/v1/exams", broken, content=b"nonsense"), 400, "")


def test_a_file_one_byte_over_64_mb_is_too_large(clinic):
    assert_problem(clinic.upload(bytes(64 * 2**20 + 1)), 413, "64 MB")


@pytest.mark.parametrize("patient_id", ["007", "a/b  c", "Müller'; --<b>", "患者" * 64])
def test_a_patient_id_is_kept_exactly(clinic, patient_id):
    clinic.upload(patient_id="7")
    assert clinic.upload(patient_id=patient_id).json()["patient_id"] == patient_id
    (found,) = clinic.get("/v1/exams", patient_id=patient_id).json()["items"]
    assert found["patient_id"] == patient_id


def test_a_time_with_no_zone_is_the_clinics(clinic):
    clinics.set_timezone(clinic.context.db, clinic.name, "Asia/Tokyo")
    local = clinic.upload(acquired_at="2024-03-05T08:30").json()
    assert local["acquired_at"] == "2024-03-04T23:30:00Z"
    assert clinic.upload(acquired_at="2024-03-05T00:30:00+01:00").json()["id"] == local["id"]


def test_the_same_upload_again_returns_the_first_exam(clinic):
    first = clinic.scored(device="HRT", contour="[[1,1],[9,1],[5,8]]")
    before = stored_rows(clinic)
    again = clinic.upload(eye="r", pixel_um="", pixel_x_um="45.0", pixel_y_um="45", backfill="true")
    assert (again.status_code, again.json()) == (200, first)
    assert stored_rows(clinic) == before


def test_the_same_upload_at_once_makes_one_exam(clinic):
    with ThreadPoolExecutor(6) as pool:
        responses = list(pool.map(lambda _: clinic.upload(), range(6)))
    assert sorted(response.status_code for response in responses) == [200] * 5 + [202]
    assert len({response.json()["id"] for response in responses}) == 1


def test_another_unit_revises_the_exam_and_keeps_what_it_was(clinic):
    first = clinic.scored(unit="mm", device="HRT")
    response = clinic.upload(unit="um")
    assert response.status_code == 202
    assert (response.json()["id"], response.json()["assessment"]) == (first["id"], None)
    clinic.work()
    exam = clinic.exam(first)
    assert (exam["revision"], exam["device"], exam["quality"]["verdict"]) == (2, "HRT", "good")
    with clinic.context.db.read(clinic.id) as session:
        categories = session.scalars(select(Result.category).order_by(Result.revision)).all()
        assert categories == ["cannot_assess", "outside_normal_limits"]
        assert session.scalars(select(Change)).one().before == {"unit": "mm"}


def test_a_mistaken_no_data_is_kept_until_a_repeat_names_another(clinic):
    clinic.upload(no_data="0")
    assert clinic.upload().status_code == 200
    assert clinic.upload(no_data="nan").json()["revision"] == 2


def test_another_file_patient_eye_or_time_is_another_exam(clinic):
    changes = [{}, {"file": scan_file(0.1)}, {"patient_id": "B"}, {"eye": "OS"}]
    changes.append({"acquired_at": "2024-03-05T00:01"})
    assert len({clinic.upload(**change).json()["id"] for change in changes}) == 5


def test_a_late_retry_with_an_idempotency_key_does_not_undo_a_correction(clinic):
    key = {"Idempotency-Key": "k1"}
    first = clinic.upload(headers=key, unit="mm").json()
    clinic.upload(unit="um")
    retry = clinic.upload(headers=key, unit="mm")
    assert (retry.status_code, retry.json()["id"], retry.json()["revision"]) == (
        200,
        first["id"],
        2,
    )
    assert_problem(clinic.upload(headers=key, patient_id="B"), 422, "different upload")
    assert clinic.neighbour().upload(headers=key, patient_id="B").status_code == 202


def test_a_wait_that_runs_out_answers_202(clinic):
    response = clinic.upload(headers={"Prefer": "respond-async, wait=1"})
    assert (response.status_code, response.json()["status"]) == (202, "queued")


@pytest.mark.parametrize(("unit", "verdict"), [("um", "good"), ("mm", "unusable")])
def test_a_quality_check_answers_at_once_and_stores_nothing(clinic, unit, verdict):
    before, fields = stored_rows(clinic), SCAN_FIELDS | {"unit": unit, "device": "HRT"}
    response = clinic.request(
        "POST", "/v1/quality-checks", data=fields, files={"file": scan_file()}
    )
    assert (response.status_code, response.json()["verdict"]) == (200, verdict)
    assert stored_rows(clinic) == before
    assert response.json() == clinic.scored(unit=unit)["quality"]
