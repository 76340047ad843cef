import base64
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from fhir.resources.R4B.bundle import Bundle
from jsonschema import Draft6Validator

from app.analysis.simulation.measurements import simulated_field
from app.services.models.catalog import mark_changed
from app.storage.tables import ValidationRow
from tests.conftest import absent
from tests.samples import npy, visit_maps

SYSTEM, LOINC = "urn:oid:2.999.1", "http://loinc.org"


@pytest.fixture(scope="session")
def definitions():
    path = Path(sys.prefix, "fhir.schema.json")
    if not path.exists():
        absent("`make test` fetches FHIR's schema, with npm")
    return json.loads(path.read_text())["definitions"]


@pytest.fixture
def read(clinic, definitions):
    """A bundle's resources by type, once both validators have passed it."""
    clinic.request("PATCH", "/v1/clinic", json={"identifier_system": SYSTEM})

    def validated(path):
        response = clinic.get(f"/v1/exams/{path['id']}/fhir" if isinstance(path, dict) else path)
        assert response.headers["content-type"] == "application/fhir+json", response.text
        bundle, found = response.json(), {}
        Bundle.model_validate(bundle)
        resources = [entry["resource"] for entry in bundle["entry"]]
        shell = bundle | {"entry": [{"fullUrl": entry["fullUrl"]} for entry in bundle["entry"]]}
        for each in (shell, *resources):
            schema = {"definitions": definitions, "$ref": f"#/definitions/{each['resourceType']}"}
            Draft6Validator(schema).validate(each)
            found.setdefault(each["resourceType"], []).append(each)
        links = {part.split('"')[0] for part in response.text.split('"reference":"')[1:]}
        assert links <= {entry["fullUrl"] for entry in bundle["entry"]}
        return found

    return validated


def coded(found, code):
    return next(
        o for o in found["Observation"] if any(c["code"] == code for c in o["code"]["coding"])
    )


def ids(found, status):
    return {r["id"] for each in found.values() for r in each if r.get("status") == status}


def observation(code, um, **more):
    return {
        "resourceType": "Observation", "status": "final", "effectiveDateTime": "2024-03-05",
        "code": {"coding": [{"system": LOINC, "code": code}]},
        "subject": {"identifier": {"system": SYSTEM, "value": "A-1042"}},
        "valueQuantity": {"value": um, "code": "um"},
    } | more  # fmt: skip


def test_an_exam_is_a_report_with_its_pdf_eye_risk_and_model(clinic, read):
    exam = clinic.scored()
    found = read(exam)
    (report,), (risk,), (device,) = (
        found[k] for k in ("DiagnosticReport", "RiskAssessment", "Device")
    )
    assert (report["status"], report["subject"]["identifier"]) == (
        "preliminary",
        {"system": SYSTEM, "value": "A-1042"},
    )
    assert base64.b64decode(report["presentedForm"][0]["data"]).startswith(b"%PDF")
    assert risk["prediction"][0]["probabilityDecimal"] == pytest.approx(
        100 * exam["assessment"]["probability"]
    )
    assert device["version"] == [{"value": exam["assessment"]["model"]["version"]}]
    depth = coded(found, "cup_depth_um")
    assert (depth["valueQuantity"]["code"], depth["bodySite"]["coding"][0]["code"]) == (
        "um",
        "1290032005",
    )
    assert ids(read(exam), "preliminary") == ids(found, "preliminary")


def test_the_status_follows_validation_correction_and_misfiling(clinic, read):
    exam = clinic.upload(device="HRT").json()
    assert read(exam)["DiagnosticReport"][0]["status"] == "registered"
    clinic.work()
    first = ids(read(exam), "preliminary")
    with clinic.context.write(clinic.id) as session:
        version = clinic.exam(exam)["assessment"]["model"]["version"]
        mark_changed(session)
        session.add(ValidationRow(version=version, device="HRT", passed=True, figures={}))
    assert ids(read(exam), "final") == first
    clinic.patch(exam, pixel_um=44)
    clinic.work()
    assert ids(read(exam), "amended") == first
    clinic.patch(exam, patient_id="B")
    clinic.work()
    for found in (read(exam), read("/v1/patients/A-1042/eyes/OD/fhir")):
        assert ids(found, "entered-in-error") == first
        withdrawn = json.dumps([r for each in found.values() for r in each if r.get("id") in first])
        assert "A-1042" in withdrawn
        assert not any(
            word in withdrawn for word in ("valueQuantity", "prediction", "presentedForm", '"B"')
        )
    assert read(exam)["DiagnosticReport"][0]["subject"]["identifier"]["value"] == "B"


def test_cannot_assess_is_an_absent_value_and_no_probability(clinic, read):
    found = read(clinic.scored(npy(np.zeros((64, 64)))))
    category = coded(found, "category")
    assert "cannot_assess" in [c["code"] for c in category["dataAbsentReason"]["coding"]]
    assert "valueCodeableConcept" not in category
    assert "probabilityDecimal" not in found["RiskAssessment"][0]["prediction"][0]


def test_a_history_has_its_status_rates_and_latest_exams_of_each_kind(clinic, read):
    clinic.follow(visit_maps(np.linspace(0, 250, 6)))
    clinic.measured(age_years=60, **simulated_field(0.6, np.random.default_rng(0)), values={})
    clinic.measured()
    found = read("/v1/patients/A-1042/eyes/OD/fhir")
    assert coded(found, "progression")["valueCodeableConcept"]["coding"][0]["code"] == "likely"
    assert coded(found, "cup_radius_um_rate")["valueQuantity"]["code"] == "um/a"
    assert coded(found, "422859007")["valueQuantity"]["code"] == "dB"
    assert coded(found, "86287-0")["valueQuantity"]["value"] == 152
    assert len(found["DiagnosticReport"]) == 4


def test_rnfl_observations_of_both_eyes_become_two_exams_and_come_back_under_their_codes(
    clinic, read
):
    left = {
        "86278-9": 70,
        "86275-5": 130,
        "86281-3": 110,
        "86279-7": 80,
        "86272-2": 111,
        "86289-6": 60,
    }
    entries = [observation(code, um) for code, um in {**left, "86301-9": 94}.items()]
    bundle = {"resourceType": "Bundle", "entry": [{"resource": each} for each in entries]}
    for _ in range(2):
        sent = clinic.request("POST", "/v1/fhir?manufacturer=Heidelberg", json=bundle).json()[
            "items"
        ]
    clinic.work()
    assert len(clinic.get("/v1/exams").json()["items"]) == 2
    assert [(e["eye"], e["values"].get("rnfl_ti_um")) for e in sent] == [("OS", 60), ("OD", None)]
    found = read(sent[0])
    assert {code: coded(found, code)["valueQuantity"]["value"] for code in left} == left
    assert coded(found, "category")["bodySite"]["coding"][0]["code"] == "1290031003"


@pytest.mark.parametrize(
    ("more", "status"),
    [
        ({"bodySite": {"coding": [{"system": "http://snomed.info/sct", "code": "18944008"}]}}, 202),
        ({"bodySite": {"coding": [{"system": "http://snomed.info/sct", "code": "8966001"}]}}, 422),
        ({"valueQuantity": {"value": 94, "code": "cm"}}, 422),
        ({"valueQuantity": {"value": 94, "code": "um", "comparator": "<"}}, 422),
        ({"subject": {"reference": "Patient/A-1042"}}, 422),
        ({"subject": {"identifier": {"system": "urn:oid:2.999.2", "value": "A-1042"}}}, 422),
        ({"status": "entered-in-error"}, 422),
        ({"effectiveDateTime": "2024"}, 422),
    ],
)
def test_an_observation_that_leaves_doubt_is_refused(clinic, more, status):
    clinic.request("PATCH", "/v1/clinic", json={"identifier_system": SYSTEM})
    assert clinic.post("/v1/fhir", **observation("86301-9", 94, **more)).status_code == status


def test_a_corrected_observation_revises_its_exam_and_other_resources_are_passed_over(clinic, read):
    (first,) = clinic.post("/v1/fhir", **observation("86301-9", 94)).json()["items"]
    entries = [
        observation("86301-9", 64, status="corrected"),
        {"resourceType": "Condition", "bodySite": [{}]},
    ]
    bundle = {"resourceType": "Bundle", "entry": [{"resource": each} for each in entries]}
    assert clinic.with_scopes("upload").post("/v1/fhir", **bundle).status_code == 409
    (second,) = clinic.post("/v1/fhir", **bundle).json()["items"]
    assert (second["id"], second["revision"], second["values"]) == (
        first["id"],
        2,
        {"rnfl_g_um": 64},
    )


def test_a_value_or_rate_that_is_withdrawn_is_sent_as_absent(clinic, read):
    exams = [clinic.measured(acquired_at=f"202{n}-01-01") for n in range(4)]
    path = "/v1/patients/A-1042/eyes/OD/fhir"
    assert "valueQuantity" in coded(read(path), "rnfl_g_um_rate")
    clinic.patch(exams[0], values={"rnfl_ti_um": None})
    clinic.work()
    assert "dataAbsentReason" in coded(read(path), "rnfl_g_um_rate")
    assert all("dataAbsentReason" in coded(read(exams[0]), code) for code in ("86287-0", "86301-9"))


def test_amended_and_issued_follow_what_the_report_says(clinic, read):
    exam = clinic.measured()

    def after(**changes):
        clinic.patch(exam, **changes)
        clinic.work()
        report = read(exam)["DiagnosticReport"][0]
        return report["status"], report["issued"]

    first = after(label="healthy")
    assert first[0] == "preliminary"
    assert after(external_id="x", operator="y") == first
    older = after(age_years=85)
    assert (older[0], older[1] > first[1]) == ("amended", True)
    assert after(baseline=True) == older
    assert after(excluded=True)[0] == "entered-in-error"
    for found in (read(exam), read("/v1/patients/A-1042/eyes/OD/fhir")):
        withdrawn = [each for each in found["Observation"] if each["status"] == "entered-in-error"]
        assert withdrawn
        assert all("dataAbsentReason" in each and "valueQuantity" not in each for each in withdrawn)


def test_our_md_and_the_perimeters_are_told_apart_by_their_method(clinic, read):
    field = simulated_field(0.6, np.random.default_rng(0))
    exam = clinic.measured(age_years=60, **field, values={"md_db": -4.4})
    both = [o for o in read(exam)["Observation"] if o["code"]["coding"][0]["code"] == "422859007"]
    assert [(o["method"]["coding"][0]["code"], o["valueQuantity"]["value"]) for o in both] == [
        ("papilla_norms", exam["visual_field"]["md_db"]),
        ("device_norms", -4.4),
    ]


@pytest.mark.parametrize(("orientation", "hour"), [("as_tested", 5), ("right_eye", 7)])
def test_a_left_eyes_clock_hour_is_reported_as_the_eye_is_seen(clinic, read, orientation, hour):
    """A left eye's temporal-inferior fibres lie at five o'clock, which is LOINC 86297-9."""
    values = {f"rnfl_clock_{hour}_um": 61, "rnfl_g_um": 90}
    found = read(clinic.measured(eye="OS", orientation=orientation, values=values))
    hours = [each for each in found["Observation"] if "clock" in each["code"]["text"]]
    assert [(o["code"]["coding"][0]["code"], o["valueQuantity"]["value"]) for o in hours] == [
        ("86297-9", 61)
    ]
