"""How this folder was written: by commit 52a8070, on PostgreSQL, from simulated exams.

In a checkout of that commit: PYTHONPATH=. python write.py FOLDER
"""

import base64
import gzip
import hashlib
import json
import subprocess
import sys
import tempfile
from ipaddress import ip_network
from pathlib import Path
from urllib.parse import quote

from app.services.context import Context
from app.services.egress import Egress
from fastapi.testclient import TestClient
from tests.service.conftest import Clinic, fake_resolver
from tests.service.test_cds import BASE, JWKS, SYSTEM
from tests.service.test_fhir import observation
from tests.service.test_models import activated

from app.api.application import create_app
from app.services import keys
from app.storage import backups
from app.storage.database import Database
from app.storage.schema import migrate
from tests import dicoms, servers
from tests.samples import UPLOAD_FIELDS, npy, small_scan
from tests.simulated_tables import as_csv, rnfl

SENT = []


def send(clinic, path, body, file=None, headers=()):
    if file:
        answer = clinic.request("POST", path, headers, data=body, files={"file": file}).json()
    else:
        answer = clinic.request("POST", path, headers, json=body).json()
    coded = file and base64.b64encode(file).decode()
    SENT.append({"path": path, "body": body, "file": coded, "headers": dict(headers)})
    clinic.work()
    return answer["items"][0] if "items" in answer else answer


def fill(clinic, device):
    def scan(seed, patient_id, who=clinic, headers=(), **more):
        body = UPLOAD_FIELDS | {"patient_id": patient_id} | more
        return send(
            who, "/v1/exams", body, npy(small_scan(seed=seed).heights_um.astype("i2")), headers
        )

    def oct_row(share, patient_id, year=2024, **more):
        filing = {"patient_id": patient_id, "eye": "OD", "acquired_at": f"{year}-03-05"}
        return filing | {"kind": "oct", "manufacturer": "Heidelberg", "values": rnfl(share)} | more

    def measure(*arguments, **more):
        return send(clinic, "/v1/measurements", oct_row(*arguments, **more))

    clinic.request("PATCH", "/v1/clinic", json={"identifier_system": SYSTEM})
    clinic.post("/v1/devices", name="Room 1", key=device.key, positive="anterior")
    clinic.post("/v1/cds-clients", issuer="https://ehr.test", base_url=BASE, jwks=JWKS)
    clinic.post("/v1/webhooks", url="http://unknown.test/", events=["exam.amended"])
    activated(clinic, bias=0.1)

    scan(1, "SIM-plain", device, {"Idempotency-Key": "first"}, label="healthy")
    clinic.patch(scan(2, "SIM-wrong", label="glaucoma", age_years="80"), patient_id="SIM-right")
    clinic.patch(scan(3, "SIM-scale", pixel_um="450"), pixel_um=45, label="glaucoma")
    clinic.patch(scan(4, "SIM-date"), acquired_at="2023-03-05", eye="OS", excluded=True)
    scan(5, "SIM-resent", unit="mm")
    SENT.pop()
    scan(5, "SIM-resent", device, device="Room 1")
    scan(6, "SIM-padded")
    scan(7, "SIM-padded ", acquired_at="2023-03-05")
    scan(8, " SIM-alone")
    as_dicom = dicoms.saved(dicoms.thickness_map(PatientID="SIM-header"))
    exam = send(clinic, "/v1/exams", {"positive": "anterior"}, as_dicom)
    clinic.patch(exam, patient_id="SIM-dicom")
    send(clinic, "/v1/exams", {}, dicoms.saved(dicoms.perimetry()))
    clinic.patch(measure(0.91, "SIM-value"), values={"rnfl_ti_um": 120, "rnfl_t_um": None})
    clinic.patch(measure(0.92, "SIM-undone"), values={"rnfl_ti_um": 121})
    measure(0.92, "SIM-undone", label="healthy")
    clinic.post("/v1/fhir", **observation("86301-9", 94))
    send(clinic, "/v1/fhir", observation("86301-9", 64, status="corrected"))
    send(clinic, "/v1/imports", {}, as_csv([oct_row(0.93, "SIM-table", age_years=61)]))

    for n in range(7):
        exam = measure(1.01 - 0.05 * n, "SIM-old" if n < 3 else "SIM-new", 2015 + n, age_years=60)
    clinic.post("/v1/patients/SIM-old/merge", into="SIM-new", reason="Registered twice.")
    clinic.patch(exam, noisy=False)
    clinic.patch(measure(0.94, "SIM-baseline"), baseline=True)
    clinic.work()
    (entry,) = clinic.get("/v1/worklist", search="SIM-new").json()["items"]
    review = {"evidence": entry["evidence"]}
    assert clinic.request("PUT", "/v1/patients/SIM-new/eyes/OD/review", json=review).is_success


def answers(clinic):
    exams = clinic.get("/v1/exams", limit=200).json()["items"]
    (webhook,) = clinic.get("/v1/webhooks").json()["items"]
    paths = ["clinic", "devices", "cds-clients", "webhooks", "events", "worklist?state=reviewed"]
    paths += [f"webhooks/{webhook['id']}/deliveries", "exams"]
    paths += [f"exams/{exam['id']}/changes" for exam in exams]
    paths += [f"patients/{quote(e['patient_id'])}/eyes/{e['eye']}/history" for e in exams]
    paths += ["audit-events?patient_id=SIM-new"]
    files = {exam["id"]: clinic.get(f"/v1/exams/{exam['id']}/file") for exam in exams}
    return {
        "files": {
            k: hashlib.sha256(v.content).hexdigest() for k, v in files.items() if v.is_success
        },
        "answers": {path: clinic.request("GET", f"/v1/{path}").json() for path in paths},
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    with servers.postgresql() as new_database, tempfile.TemporaryDirectory() as scratch:
        migrate(db := Database(url := new_database()))
        context = Context(db, lambda _: None, Egress([ip_network("127.0.0.1/32")], fake_resolver))
        with TestClient(create_app(context)) as client:
            clinic = Clinic(client, context, "Simulated clinic")
            device, revoked = clinic.with_scopes("upload"), clinic.with_scopes("read")
            keys.revoke(db, revoked.key)
            clinic.browser()
            fill(clinic, device)
            secrets = {"admin": clinic.key, "device": device.key, "revoked": revoked.key}
            expected = {"keys": secrets, "sent": SENT, **answers(clinic)}
        backups.back_up(db, backup := Path(scratch, "backup"))
        dump = [servers.program("pg_dump"), "--inserts", "--no-owner", "--no-privileges", url]
        written = {
            "backup.gz": backup.read_bytes(),
            "postgresql.sql.gz": subprocess.run(dump, check=True, capture_output=True).stdout,
            "expected.json.gz": json.dumps(expected).encode(),
        }
    for name, data in written.items():
        (folder / name).write_bytes(gzip.compress(data))
