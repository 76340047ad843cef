import logging

import pytest
from sqlalchemy import select

from app.domain.access import Scope
from app.services import keys
from app.storage.tables import ApiKey
from tests.samples import visit_maps
from tests.service.test_models import activated

OPEN = {("GET", "/healthz"), ("GET", "/readyz")}
NEEDS = {
    ("POST", "/v1/exams"): {Scope.UPLOAD},
    ("GET", "/v1/exams"): {Scope.READ},
    ("GET", "/v1/exams/{exam_id}"): {Scope.READ, Scope.UPLOAD},
    ("GET", "/v1/exams/{exam_id}/features"): {Scope.READ},
    ("GET", "/v1/exams/{exam_id}/file"): {Scope.READ},
    ("GET", "/v1/exams/{exam_id}/pseudo-zernike"): {Scope.READ},
    ("POST", "/v1/measurements"): {Scope.UPLOAD},
    ("POST", "/v1/imports"): {Scope.UPLOAD},
    ("GET", "/v1/models"): {Scope.READ},
    ("POST", "/v1/models"): set(),
    ("GET", "/v1/models/{version}"): {Scope.READ},
    ("DELETE", "/v1/models/{version}"): set(),
    ("GET", "/v1/models/{version}/bundle"): set(),
    ("POST", "/v1/models/{version}/activate"): set(),
    ("POST", "/v1/models/{version}/rescore"): set(),
    ("POST", "/v1/models/{version}/roll-back"): set(),
    ("POST", "/v1/models/{version}/validations"): set(),
    ("POST", "/v1/training-runs"): set(),
    ("GET", "/v1/training-runs"): set(),
    ("GET", "/v1/training-runs/{run_id}"): set(),
    ("POST", "/v1/training-runs/{run_id}/cancel"): set(),
    ("POST", "/v1/quality-checks"): {Scope.UPLOAD},
    ("PATCH", "/v1/exams/{exam_id}"): {Scope.REVIEW},
    ("GET", "/v1/exams/{exam_id}/changes"): {Scope.READ},
    ("GET", "/v1/patients/{patient_id}/eyes/{eye}/history"): {Scope.READ},
    ("GET", "/v1/patients/{patient_id}/eyes/{eye}/change-map"): {Scope.READ},
    ("POST", "/v1/patients/{patient_id}/merge"): {Scope.REVIEW},
    ("GET", "/v1/events"): {Scope.READ},
    ("POST", "/v1/webhooks"): set(),
    ("GET", "/v1/webhooks"): set(),
    ("GET", "/v1/webhooks/{webhook_id}"): set(),
    ("DELETE", "/v1/webhooks/{webhook_id}"): set(),
    ("POST", "/v1/webhooks/{webhook_id}/rotate-secret"): set(),
    ("POST", "/v1/webhooks/{webhook_id}/test"): set(),
    ("GET", "/v1/webhooks/{webhook_id}/deliveries"): set(),
    ("POST", "/v1/webhooks/{webhook_id}/deliveries/{delivery_id}/replay"): set(),
}
SUBSCRIPTION = {"url": "http://receiver.test/", "events": ["exam.noisy"]}
BODIES = {
    "/v1/exams/{exam_id}": {"reason": "r", "excluded": True},
    "/v1/patients/{patient_id}/merge": {"reason": "r", "into": "A-1042"},
    "/v1/webhooks": SUBSCRIPTION,
}


def test_every_route_is_in_the_table(client):
    paths = client.get("/openapi.json").json()["paths"]
    assert {(m.upper(), path) for path in paths for m in paths[path]} == OPEN | set(NEEDS)
    for path in ("/healthz", "/readyz", "/docs"):
        assert client.get(path).status_code == 200


@pytest.mark.parametrize(("method", "route"), NEEDS)
def test_a_route_needs_a_live_key_of_the_clinic_with_its_scope(clinic, method, route):
    exam, *_ = clinic.follow(visit_maps([0] * (4 if "change-map" in route else 1)))
    ids = {"exam_id": exam["id"], "patient_id": "A-1042", "eye": "OD"}
    ids["webhook_id"] = clinic.post("/v1/webhooks", **SUBSCRIPTION).json()["id"]
    ids["delivery_id"] = clinic.post(f"/v1/webhooks/{ids['webhook_id']}/test").json()["id"]
    if route.startswith(("/v1/models/", "/v1/training-runs")):
        model = activated(clinic, bias=1)
        ids |= {
            "version": model.split("/")[-1],
            "run_id": clinic.post(f"{model}/validations").json()["id"],
        }

    def ask(who):
        return who.request(method, route.format(**ids), json=BODIES.get(route))

    anonymous = ask(clinic.client)
    assert (anonymous.status_code, anonymous.headers["www-authenticate"]) == (401, "Bearer")
    others = set(Scope) - NEEDS[method, route] - {Scope.ADMIN}
    assert ask(clinic.with_scopes(*others)).status_code == 403
    if "{" in route:
        assert ask(clinic.neighbour()).status_code == 404
    elif method == "GET" and route != "/v1/models":
        assert ask(clinic.neighbour()).json()["items"] == []
    allowed = ask(clinic)
    assert allowed.is_success or ("{" not in route and allowed.status_code == 422)
    keys.revoke(clinic.context.db, clinic.key)
    assert ask(clinic).status_code == 401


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
