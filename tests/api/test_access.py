"""Every route, as anonymous, another clinic, a missing scope and a revoked key."""

import re
from uuid import uuid4

import pytest
from fastapi.routing import iter_route_contexts
from sqlalchemy import select

from app.domain.access import Scope
from app.services.access import keys
from app.services.offline.samples.pdf_files import pdf
from app.storage.tables import Actor
from tests.printouts import field_report
from tests.samples import visit_maps
from tests.services.models.test_models import activated
from tests.services.outputs.test_cds import BASE, JWKS, SERVICE, SYSTEM, call
from tests.simulated_tables import rnfl

UPLOAD, READ, REVIEW, ADMIN = ({scope} for scope in Scope)
EXAM, EYE = "/v1/exams/{exam_id}", "/v1/patients/{patient_id}/eyes/{eye}"
MODEL, HOOK = "/v1/models/{version}", "/v1/webhooks/{webhook_id}"
TREATMENT = "/v1/treatments/{treatment_id}"
USER, PROVIDER = "/v1/users/{user_id}", "/v1/identity-providers/{provider_id}"
OPENID = {"name": "A", "issuer": "https://receiver.test", "client_id": "a", "roles": {"a": "admin"}}
RIGHT_EYE = {"patient_id": "A-1042", "eye": "OD"}
DROPS = RIGHT_EYE | {"kind": "medication", "name": "timolol", "started_on": "2020-01-01"}

OPEN = {
    "GET /", "GET /healthz", "GET /readyz", "GET /openapi.json", "GET /docs",
    "GET /docs/oauth2-redirect", "GET /ui/sign-in", "POST /ui/sign-in", "POST /ui/sign-out",
    "GET /fhir/metadata",
}  # fmt: skip
SIGNING_IN = {
    "GET /smart/launch", "GET /ui/open", "GET /ui/sign-in/{provider_id}",
    "GET /ui/sign-in/{provider_id}/callback",
    "GET /ui/single-sign-on/{provider_id}/test",
}  # fmt: skip
"""These are tried with their protocols, in services/access and test_cds.py."""
API = {
    "POST /v1/exams": UPLOAD,
    "POST /v1/measurements": UPLOAD,
    "POST /v1/imports": UPLOAD,
    "GET /v1/imports/{import_id}": READ | UPLOAD,
    "GET /v1/imports": READ | UPLOAD,
    "POST /v1/imports/{import_id}/withdraw": REVIEW | UPLOAD,
    "POST /v1/quality-checks": UPLOAD,
    "POST /v1/fhir": UPLOAD,
    "POST /dicomweb/studies": UPLOAD,
    "POST /dicomweb/studies/{study_uid}": UPLOAD,
    "GET /v1/exams": READ,
    f"GET {EXAM}": READ | UPLOAD,
    f"GET {EXAM}/features": READ,
    f"GET {EXAM}/file": READ,
    f"GET {EXAM}/printout.png": READ,
    f"GET {EXAM}/pseudo-zernike": READ,
    f"GET {EXAM}/changes": READ,
    f"GET {EXAM}/figures/{{name}}.png": READ,
    f"GET {EXAM}/figures/{{name}}.svg": READ,
    f"GET {EYE}/figures/{{name}}.svg": READ,
    f"GET {EXAM}/report.pdf": READ,
    f"GET {EXAM}/fhir": READ,
    f"PATCH {EXAM}": REVIEW,
    f"GET {EYE}/history": READ,
    f"GET {EYE}/change-map": READ,
    f"GET {EYE}/figures/{{name}}.png": READ,
    f"GET {EYE}/report.pdf": READ,
    f"GET {EYE}/fhir": READ,
    f"PUT {EYE}/review": REVIEW,
    f"PUT {EYE}": REVIEW,
    "POST /v1/discharges": REVIEW,
    "POST /v1/patients/{patient_id}/merge": REVIEW,
    "POST /v1/patients/{patient_id}/unmerge": REVIEW,
    "POST /v1/receipts": UPLOAD,
    "GET /v1/patients": READ,
    "GET /v1/patients/{patient_id}": READ,
    "GET /v1/patients/{patient_id}/report.pdf": READ,
    "PUT /v1/patients/{patient_id}": REVIEW,
    "POST /v1/reviews": REVIEW,
    "GET /v1/quality-report": READ,
    "POST /v1/treatments": REVIEW,
    "GET /v1/treatments": READ,
    f"GET {TREATMENT}": READ,
    f"PATCH {TREATMENT}": REVIEW,
    f"DELETE {TREATMENT}": REVIEW,
    "DELETE /v1/patients/{patient_id}": ADMIN,
    "GET /v1/look-alike-patients": READ,
    "GET /v1/worklist": READ,
    "GET /v1/worklist.csv": READ,
    "GET /v1/events": READ,
    "GET /fhir/{resource_type}": READ,
    "POST /fhir/{resource_type}/_search": READ,
    "GET /fhir/{resource_type}/{resource_id}": READ,
    "GET /cds-services": READ,
    f"POST {SERVICE}": READ,
    f"POST {SERVICE}/feedback": READ,
    "GET /v1/models": READ,
    f"GET {MODEL}": READ,
    **dict.fromkeys(
        [
            "POST /v1/models", f"DELETE {MODEL}", f"GET {MODEL}/bundle", f"POST {MODEL}/activate",
            f"POST {MODEL}/rescore", f"POST {MODEL}/roll-back", f"POST {MODEL}/validations",
            "POST /v1/training-runs", "GET /v1/training-runs", "GET /v1/training-runs/{run_id}",
            "POST /v1/training-runs/{run_id}/cancel",
            "POST /v1/webhooks", "GET /v1/webhooks", f"GET {HOOK}", f"DELETE {HOOK}",
            f"POST {HOOK}/rotate-secret", f"POST {HOOK}/test", f"GET {HOOK}/deliveries",
            f"POST {HOOK}/deliveries/{{delivery_id}}/replay",
            "POST /v1/devices", "GET /v1/devices", "GET /v1/devices/{device_id}",
            "PUT /v1/devices/{device_id}", "DELETE /v1/devices/{device_id}",
            "POST /v1/cds-clients", "GET /v1/cds-clients", "DELETE /v1/cds-clients/{client_id}",
            "GET /v1/clinic", "PATCH /v1/clinic", "GET /v1/audit-events", f"POST {HOOK}/enable",
            "POST /v1/users", "GET /v1/users", f"GET {USER}", f"PATCH {USER}", f"DELETE {USER}",
            "POST /v1/identity-providers", "GET /v1/identity-providers", f"GET {PROVIDER}",
            f"PUT {PROVIDER}", f"DELETE {PROVIDER}",
        ],
        ADMIN,
    ),
}  # fmt: skip
ADMIN_PAGES = "keys", "devices", "webhooks", "settings", "labels", "people"
PAGES = {
    "GET /ui": READ,
    "GET /ui/patients/{patient_id}": READ,
    "GET /ui/exams/{exam_id}": READ,
    "GET /ui/models": READ,
    "GET /ui/account": READ,
    "POST /ui/account": READ,
    "GET /ui/upload": UPLOAD,
    "POST /ui/upload": UPLOAD,
    "GET /ui/imports/{import_id}": UPLOAD,
    "GET /ui/imports": UPLOAD,
    "GET /ui/refused-imports": UPLOAD,
    "POST /ui/imports/{import_id}/withdraw": REVIEW | UPLOAD,
    "POST /ui/exams/{exam_id}": REVIEW | UPLOAD,
    "POST /ui/reviews": REVIEW,
    "POST /ui/reviews/many": REVIEW,
    "POST /ui/details": REVIEW,
    "POST /ui/eye-facts": REVIEW,
    "POST /ui/discharges": REVIEW,
    "GET /ui/typing": UPLOAD,
    "POST /ui/measurements": UPLOAD,
    "POST /ui/treatments": REVIEW,
    "POST /ui/treatments/{treatment_id}": REVIEW,
    "POST /ui/deleted-treatments/{treatment_id}": REVIEW,
    "GET /ui/service": READ,
    "GET /ui/single-sign-on": ADMIN,
    "POST /ui/single-sign-on": ADMIN,
    "POST /ui/single-sign-on/{provider_id}": ADMIN,
    "POST /ui/merges": REVIEW,
    "POST /ui/unmerges": REVIEW,
    "GET /ui/audit": ADMIN,
    "POST /ui/keys/rename": ADMIN,
    "POST /ui/devices/{device_id}/delete": ADMIN,
    "POST /ui/models/{version}/{action}": ADMIN,
    "POST /ui/training-runs": ADMIN,
    "POST /ui/training-runs/{run_id}/cancel": ADMIN,
    **dict.fromkeys(
        [
            *(f"{method} /ui/{name}" for method in ("GET", "POST") for name in ADMIN_PAGES),
            "POST /ui/keys/revoke", "POST /ui/people/{user_id}", "POST /ui/devices/{device_id}",
            "POST /ui/webhooks/{webhook_id}/{action}",
            "POST /ui/webhooks/{webhook_id}/rotate-secret",
            "POST /ui/webhooks/{webhook_id}/deliveries/{delivery_id}/replay",
        ],
        ADMIN,
    ),
}  # fmt: skip
SUBSCRIPTION = {"url": "http://receiver.test/", "events": ["exam.noisy"]}
BODIES = {
    f"PATCH {EXAM}": {"reason": "r", "excluded": True},
    f"PUT {EYE}/review": {"reviewed": False},
    f"PUT {EYE}": {"lens": "implant"},
    "POST /v1/discharges": {"last_seen_before": "2020-01-01"},
    "POST /v1/patients/{patient_id}/merge": {"reason": "r", "into": "A-1042"},
    "POST /v1/patients/{patient_id}/unmerge": {"reason": "r"},
    "PUT /v1/patients/{patient_id}": {"sex": "female"},
    "POST /v1/reviews": {"eyes": [RIGHT_EYE | {"evidence": "x"}]},
    "POST /v1/treatments": DROPS,
    f"PATCH {TREATMENT}": {"name": "latanoprost"},
    "POST /v1/webhooks": SUBSCRIPTION,
    "PUT /v1/devices/{device_id}": {"name": "renamed"},
    f"POST {SERVICE}": call(),
    f"PATCH {USER}": {"role": "admin"},
    f"PUT {PROVIDER}": OPENID,
}
FORMS = {
    "POST /ui/details": {"patient_id": "A-1042", "sex": "female"},
    "POST /ui/eye-facts": RIGHT_EYE | {"lens": "implant"},
    "POST /ui/treatments": DROPS,
    "POST /ui/deleted-treatments/{treatment_id}": {"patient_id": "A-1042"},
    "POST /ui/measurements": RIGHT_EYE
    | {"kind": "tonometry", "acquired_at": "2020-01-01", "values.iop_mmhg": "15"},
    "POST /ui/devices/{device_id}": {"name": "renamed"},
    "POST /v1/patients/{patient_id}/unmerge": {"reason": "r"},
    "POST /v1/receipts": {"request_ids": []},
    "POST /ui/unmerges": {"patient_id": "A-1042", "reason": "r"},
    "POST /ui/merges": {"patient_id": "A-1042", "into": "A-1042", "reason": "r"},
    "POST /ui/exams/{exam_id}": {"reason": "r", "excluded": "true"},
    "POST /ui/reviews": {"patient_id": "A-1042", "eye": "OD", "reviewed": "false", "evidence": "x"},
}
ADD_A_PATIENT = {
    "PUT /v1/patients/{patient_id}", f"PUT {EYE}", "POST /v1/treatments",
    "POST /ui/details", "POST /ui/eye-facts", "POST /ui/treatments", "POST /ui/measurements",
}  # fmt: skip


def furnished(clinic, route):
    """The ids of one of everything."""
    exam, *_ = clinic.follow(visit_maps([0] * (4 if "change-map" in route else 1), damage=0.9))
    clinic.request("PATCH", "/v1/clinic", json={"identifier_system": SYSTEM})
    ehr = {"issuer": str(uuid4()), "base_url": BASE, "jwks": JWKS}
    ids = {
        "exam_id": exam["id"],
        "patient_id": "A-1042",
        "treatment_id": clinic.post("/v1/treatments", **DROPS).json()["id"],
        "webhook_id": clinic.post("/v1/webhooks", **SUBSCRIPTION).json()["id"],
        "device_id": clinic.post("/v1/devices", name="HRT").json()["id"],
        "client_id": clinic.post("/v1/cds-clients", **ehr).json()["id"],
    }
    ids["delivery_id"] = clinic.post(f"/v1/webhooks/{ids['webhook_id']}/test").json()["id"]
    if "user" in route or "people" in route:
        ids["user_id"] = clinic.post("/v1/users", login="a", role="technician").json()["id"]
    if "provider" in route:
        ids["provider_id"] = clinic.post("/v1/identity-providers", **OPENID).json()["id"]
    if "/fhir/" in route:
        ids["resource_id"] = clinic.get("/fhir/Observation").json()["entry"][0]["resource"]["id"]
    if "unmerge" in route:
        clinic.measured(patient_id="kept", values=rnfl(0.9))
        clinic.post("/v1/patients/A-1042/merge", into="kept", reason="r")
    if "printout" in route:
        ids["exam_id"] = clinic.scored_import(pdf(field_report()))[0]["id"]
    if "import_id" in route:
        ids["import_id"] = clinic.start_import(b"patient_id")["id"]
        clinic.work()
    if "models" in route or "training-runs" in route:
        model = activated(clinic, bias=1)
        ids |= {
            "version": model.split("/")[-1],
            "run_id": clinic.post(f"{model}/validations").json()["id"],
        }
    return ids


def address(route, ids):
    figure = "disc" if "exams" in route else "subtypes"
    action = "test" if "webhooks" in route else "activate"
    return route.format(
        **ids, eye="OD", name=figure, study_uid="1.2", action=action, resource_type="Observation"
    ).split()


def leaks(response, route, ids):
    """An outsider who adds a patient under our number has one of their own, and may see that."""
    own = {"patient_id"} if route in ADD_A_PATIENT else set()
    return [name for name, each in ids.items() if each in response.text and name not in own]


def trail(clinic):
    return clinic.get("/v1/audit-events", patient_id="A-1042", limit=200).json()["items"]


def test_every_route_is_in_the_table(client):
    routes = {
        f"{method} {route.path.replace(':path', '')}"
        for route in iter_route_contexts(client.app.routes)
        for method in (route.methods or set()) - {"HEAD"}
    }
    assert routes == OPEN | SIGNING_IN | API.keys() | PAGES.keys() | {"GET /metrics"}
    for method, path in map(str.split, OPEN):
        assert client.request(method, path).status_code == (200 if method == "GET" else 403)
    client.cookies.clear()


@pytest.mark.parametrize("route", API)
def test_a_route_needs_a_live_key_of_the_clinic_with_its_scope(clinic, route):
    ids = furnished(clinic, route)

    def ask(who):
        return who.request(*address(route, ids), json=BODIES.get(route))

    anonymous = ask(clinic.client)
    assert (anonymous.status_code, anonymous.headers["www-authenticate"]) == (401, "Bearer")
    assert ask(clinic.with_scopes(*set(Scope) - API[route] - ADMIN)).status_code == 403
    names_ours = bool(set(re.findall(r"{(\w+)}", route)) & set(ids))
    outsider = ask(clinic.neighbour())
    assert outsider.status_code == 404 or not names_ours or route in ADD_A_PATIENT
    assert not leaks(outsider, route, ids | {"system": SYSTEM})
    before = trail(clinic)
    allowed = ask(clinic if route == f"GET {EXAM}" else clinic.with_scopes(*API[route]))
    assert allowed.is_success or (not names_ours and allowed.status_code in (415, 422))
    if re.search(
        "{exam_id}|/patients($|/)|/treatments|/disch|GET /v1/(exams|worklist)|glaucoma$|/fhir/",
        route,
    ):
        latest = clinic.get("/v1/audit-events").json()["items"][:2]
        own = before[0]["patient"], allowed.headers["x-request-id"]
        assert own in [(each["patient"], each["request_id"]) for each in latest]
    keys.revoke(clinic.context.db, clinic.key)
    assert ask(clinic).status_code == 401


@pytest.mark.parametrize("route", PAGES)
def test_a_page_needs_a_live_session_of_the_clinic_with_its_scope_and_token(clinic, route):
    ids, spare = furnished(clinic, route), clinic.with_scopes(Scope.READ).key[:16]

    def ask(browser, csrf, **headers):
        files = {"file": b"x"} if route == "POST /ui/upload" else None
        sent = (
            FORMS.get(route, {}) | {"csrf": csrf} | ({"prefix": spare} if "revoke" in route else {})
        )
        query = {"kind": "oct", "eye": "OD"} if "typing" in route else None
        form = {"data": sent, "files": files} if "POST" in route else {"params": query}
        return browser.request(*address(route, ids), headers=headers, **form)

    def is_sent_to_sign_in(response):
        return response.headers.get("location", "").startswith("/ui/sign-in")

    signed_out, csrf = clinic.browser()
    signed_out.cookies.clear()
    assert is_sent_to_sign_in(ask(signed_out, csrf))
    if PAGES[route] != READ:
        assert (
            ask(*clinic.with_scopes(*set(Scope) - PAGES[route] - ADMIN).browser()).status_code
            == 403
        )
    outsider = ask(*clinic.neighbour().browser())
    assert outsider.status_code == 404 or not (
        "{" in route or route in FORMS.keys() - ADD_A_PATIENT
    )
    assert not leaks(outsider, route, ids)
    own = clinic.browser()
    if "POST" in route:
        assert ask(own[0], csrf).status_code == 403
        assert ask(*own, **{"Sec-Fetch-Site": "same-site"}).status_code == 403
    allowed = ask(*own)
    assert allowed.status_code in (200, 303, 422)
    assert not is_sent_to_sign_in(allowed)
    keys.revoke(clinic.context.db, clinic.key)
    assert is_sent_to_sign_in(ask(*own))


def test_metrics_take_the_operators_token_and_no_clinics_key(clinic):
    assert [who.get("/metrics").status_code for who in (clinic.client, clinic)] == [401, 401]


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
        stored = str(session.execute(select(Actor.__table__)).all())
    assert clinic.key[:16] in stored
    assert clinic.key[16:] not in stored
