import logging

import pytest
from sqlalchemy import select

from app.domain.access import Scope
from app.services import keys
from app.storage.tables import ApiKey

OPEN = {("GET", "/healthz"), ("GET", "/readyz")}
NEEDS = {
    ("POST", "/v1/exams"): {Scope.UPLOAD},
    ("GET", "/v1/exams"): {Scope.READ},
    ("GET", "/v1/exams/{exam_id}"): {Scope.READ, Scope.UPLOAD},
    ("GET", "/v1/exams/{exam_id}/features"): {Scope.READ},
    ("GET", "/v1/exams/{exam_id}/file"): {Scope.READ},
    ("GET", "/v1/models"): {Scope.READ},
}


def test_every_route_is_in_the_table(client):
    paths = client.get("/openapi.json").json()["paths"]
    assert {(m.upper(), path) for path in paths for m in paths[path]} == OPEN | set(NEEDS)
    for path in ("/healthz", "/readyz", "/docs"):
        assert client.get(path).status_code == 200


@pytest.mark.parametrize(("method", "route"), NEEDS)
def test_a_route_needs_a_live_key_of_the_clinic_with_its_scope(clinic, method, route):
    path = route.format(exam_id=clinic.scored()["id"])
    anonymous = clinic.client.request(method, path)
    assert (anonymous.status_code, anonymous.headers["www-authenticate"]) == (401, "Bearer")
    others = set(Scope) - NEEDS[method, route] - {Scope.ADMIN}
    assert clinic.with_scopes(*others).request(method, path).status_code == 403
    if "{" in route:
        assert clinic.neighbour().request(method, path).status_code == 404
    assert clinic.request(method, path).status_code in (200, 204, 422)
    keys.revoke(clinic.context.db, clinic.key)
    assert clinic.request(method, path).status_code == 401


def test_two_clinics_with_the_same_patient_id_and_file_share_nothing(clinic):
    neighbour = clinic.neighbour()
    ours, theirs = clinic.scored(), neighbour.scored()
    assert ours["id"] != theirs["id"]
    for filters in ({}, {"patient_id": "A-1042"}, {"category": "outside_normal_limits"}):
        assert clinic.get("/v1/exams", **filters).json()["items"] == [ours]
        assert neighbour.get("/v1/exams", **filters).json()["items"] == [theirs]


def test_an_upload_key_follows_only_its_own_uploads(clinic):
    device = clinic.with_scopes(Scope.UPLOAD)
    assert device.scored()["status"] == "done"
    assert device.get(f"/v1/exams/{clinic.scored(patient_id='B')['id']}").status_code == 404
    assert device.scored(patient_id="B", pixel_um="44")["revision"] == 2


def test_a_key_is_stored_only_as_a_hash(clinic):
    with clinic.context.db.read(None) as session:
        stored = str(session.execute(select(ApiKey.__table__)).all())
    assert clinic.key[:16] in stored
    assert clinic.key[16:] not in stored


def test_no_patient_id_or_key_reaches_a_log_or_an_error(clinic, caplog):
    caplog.set_level(logging.INFO, "app")
    clinic.scored(patient_id="SECRET")
    responses = [
        clinic.get("/v1/exams", patient_id="SECRET", eye="SECRET"),
        clinic.get("/v1/exams/SECRET"),
        clinic.get("/SECRET"),
        clinic.upload(b"SECRET", patient_id="SECRET"),
        clinic.upload(patient_id="SECRET" * 30, acquired_at="SECRET"),
    ]
    assert all(r.is_client_error and "SECRET" not in r.text for r in responses)
    assert "GET /v1/exams/{exam_id} 200" in caplog.text
    assert "SECRET" not in caplog.text
    assert clinic.key not in caplog.text
