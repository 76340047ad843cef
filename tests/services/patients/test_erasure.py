import subprocess
from uuid import UUID

import numpy as np
from sqlalchemy import func, select

from app.formats.bundles import BundleFiles
from app.storage.tables import Base, ClinicModel, TrainingExam
from tests.samples import RELEASED, visit_maps
from tests.servers import eventually
from tests.services.models.test_models import activated, add
from tests.simulated_tables import oct_rows, rnfl

SECRET = "ERASED-8852"


def rows_by_table(clinic):
    with clinic.context.db.read(None) as session:
        counts = {
            name: session.scalar(select(func.count()).where(table.c.clinic_id == clinic.id))
            for name, table in Base.metadata.tables.items()
            if "clinic_id" in table.c
        }
    return {name for name, count in counts.items() if count}


def test_erasure_leaves_only_an_audit_trail_that_names_nobody(clinic):
    clinic.post("/v1/webhooks", url="http://receiver.test/", events=["exam.amended"])
    exams = clinic.follow(visit_maps(np.linspace(0, 250, 5)), patient_id=SECRET)
    clinic.upload(headers={"Idempotency-Key": "1"}, patient_id="old number")
    clinic.post("/v1/patients/old number/merge", into=SECRET, reason="twice")
    clinic.patch(exams[0], label="healthy")
    with clinic.context.db.snapshot(None) as as_a_backup_does:
        as_a_backup_does.scalar(select(func.count(ClinicModel.id)))
        assert clinic.request("DELETE", "/v1/patients/old number").status_code == 204
    clinic.work()
    assert rows_by_table(clinic) == {"api_keys", "webhooks", "audit_events"}
    trail = clinic.get("/v1/audit-events").json()["items"]
    assert (trail[0]["action"], {event["patient_id"] for event in trail}) == (
        "patient.erased",
        {None},
    )
    assert clinic.request("DELETE", f"/v1/patients/{SECRET}").status_code == 404
    if folder := clinic.context.db.folder:
        # Read by another process, since closing the file here would drop this one's locks.
        eventually(lambda: subprocess.run(["grep", "-rq", SECRET, folder]).returncode == 1, 20)


def test_an_exam_that_was_misfiled_there_stays_and_forgets_the_number(clinic):
    exam = clinic.scored(patient_id=SECRET)
    clinic.patch(exam, patient_id="B", reason=f"Not {SECRET}'s")
    clinic.request("DELETE", f"/v1/patients/{SECRET}")
    clinic.work()
    for part in ("", "/changes", "/fhir"):
        response = clinic.get(f"/v1/exams/{exam['id']}{part}")
        assert (response.status_code, SECRET in response.text) == (200, False)


def test_a_model_that_holds_the_patients_values_is_retired_and_others_are_rescored(clinic):
    held = clinic.measured(patient_id=SECRET)
    model = activated(clinic, bias=20)
    other = clinic.measured(patient_id="B", values=rnfl(0.99))
    assert other["assessment"]["category"] == "outside_normal_limits"
    with clinic.context.write(clinic.id) as session:
        session.add(
            TrainingExam(model_id=session.scalar(select(ClinicModel.id)), exam_id=UUID(held["id"]))
        )
    clinic.measured(patient_id="C", values=rnfl(0.98))
    clinic.request("DELETE", "/v1/patients/C")
    assert clinic.get(model).status_code == 200
    clinic.request("DELETE", f"/v1/patients/{SECRET}")
    clinic.work()
    assert clinic.get(model).status_code == 404
    assert clinic.exam(other)["assessment"]["model"]["name"] == "oct-rnfl"


def test_an_imported_model_is_known_to_hold_a_patient_by_its_hashes(clinic):
    """The released bundle was trained on these simulated rows."""
    folder = RELEASED / "1/bundle"
    files = BundleFiles(*((folder / name).read_bytes() for name in ("manifest.json", "arrays.npz")))
    model = f"/v1/models/{add(clinic, files.zipped('')).json()['version']}"
    clinic.measured(**oct_rows(1)[0])
    clinic.request("DELETE", "/v1/patients/P0")
    assert clinic.get(model).status_code == 404


def test_an_alert_can_be_withdrawn_after_its_exam_was_refiled_and_erased(clinic):
    days = (f"{2010 + n}-01-01" for n in range(8))
    exams = [
        clinic.measured(values=rnfl(1 - 0.04 * n), acquired_at=day) for n, day in enumerate(days)
    ]
    ((_, alerted),) = clinic.events("eye")
    clinic.patch({"id": alerted}, patient_id="B")
    clinic.work()
    clinic.request("DELETE", "/v1/patients/B")
    for exam in (each for each in exams[2:] if each["id"] != alerted):
        clinic.patch(exam, excluded=True)
    clinic.work()
    assert clinic.events("eye") == [("eye.progression_withdrawn", exams[-1]["id"])]
