"""How this folder was written: by commit 921dbd1, on PostgreSQL, from simulated exams.

In a checkout of that commit, with time-machine installed: PYTHONPATH=. python write.py FOLDER
"""

import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import time_machine
from fastapi.testclient import TestClient

from app.analysis.fields import grids
from app.api.application import create_app
from app.services.runtime.context import Context
from app.storage import backups
from app.storage.database import Database
from app.storage.schema import migrate
from tests import servers
from tests.clinic import Clinic
from tests.simulated_series import CLUSTER, field, rnfl

RNG, TEMPORAL = np.random.default_rng(0), grids.XY[:, 0] > 0
DAYS = [f"{year}-{month}-01" for year in range(2023, 2027) for month in ("03", "09")]


def pressures(*values):
    return [{"kind": "tonometry", "values": {"iop_mmhg": mmhg}} for mmhg in values]


def fields(*losses):
    return [field(RNG, db) | {"orientation": "right_eye"} for db in losses]


def scans(*shares):
    return [rnfl(RNG, share) for share in shares]


REVIEWED = {
    ("known", "OD"): fields(*[12 * CLUSTER] * 5),
    ("likely", "OD"): fields(*(2.5 * n * CLUSTER for n in range(7))),
    ("drop", "OD"): scans(1, 1, 1, 0.7),
    ("high", "OD"): pressures(25, 26),
    ("healthy", "OD"): scans(1, 1, 1, 1),
    ("emergency", "OD"): pressures(22, 54),
    ("soft", "OD"): pressures(20, 3),
    ("swollen", "OD"): scans(0.95, 0.95, 1.2, 1.38),
    ("stroke", "OD"): fields(0, 0, 25 * TEMPORAL),
    ("stroke", "OS"): fields(0, 0, 25 * ~TEMPORAL),
    ("cirrus", "OD"): [{"manufacturer": "Carl Zeiss Meditec", "values": {"rnfl_g_um": 57}}],
    ("corrected", "OD"): scans(0.75),
    ("missed", "OD"): scans(1),
}
UNREVIEWED = {("quiet", "OD"): scans(1, 1), ("waiting", "OD"): fields(14 * CLUSTER)}


def fill(clinic, clock):
    last = {}
    for left, day in enumerate(DAYS, -len(DAYS)):
        clock.move_to(f"{day}T12:00Z")
        for (name, eye), exams in (REVIEWED | UNREVIEWED).items():
            filing = {"patient_id": f"SIM-{name}", "eye": eye, "birth_date": "1960-04-12"}
            for exam in exams[left:][: -left <= len(exams)]:
                last[name] = clinic.measured(**filing | exam, acquired_at=day)
    clock.move_to("2026-09-02T12:00Z")
    for entry in clinic.get("/v1/worklist", state="all").json()["items"]:
        number, eye = entry["patient_id"], entry["eye"]
        plans = {
            "SIM-known": {"note": "Unchanged.", "target_iop_mmhg": 15, "next_due": "2027-06-01"},
            "SIM-missed": {"next_due": "2026-09-15"},
        }
        if (number[4:], eye) in REVIEWED:
            review = {"evidence": entry["evidence"], **plans.get(number, {})}
            clinic.request("PUT", f"/v1/patients/{number}/eyes/{eye}/review", json=review)
    clock.move_to("2026-09-03T12:00Z")
    thinner = {name: 0.7 * um for name, um in last["corrected"]["values"].items()}
    clinic.patch(last["corrected"], values=thinner)
    clinic.request("PUT", "/v1/patients/SIM-known", json={"name": "Simulated Patient"})
    drops = {"kind": "medication", "name": "latanoprost", "started_on": "2024-09-01"}
    clinic.post("/v1/treatments", patient_id="SIM-known", eye="OD", **drops)
    clinic.post("/v1/users", login="simulated", role="clinician")
    clinic.work()


def answers(clinic):
    exams = clinic.get("/v1/exams", limit=200).json()["items"]
    paths = ["exams?limit=200", "events?limit=200", "treatments", "users"]
    paths += [f"patients/{exam['patient_id']}" for exam in exams]
    paths += [f"patients/{exam['patient_id']}/eyes/{exam['eye']}/history" for exam in exams]
    return {path: clinic.request("GET", f"/v1/{path}").json() for path in dict.fromkeys(paths)}


if __name__ == "__main__":
    with servers.postgresql() as new_database, tempfile.TemporaryDirectory() as scratch:
        migrate(db := Database(url := new_database()))
        context = Context(db, lambda _: None)
        with time_machine.travel("2023-01-01") as clock, TestClient(create_app(context)) as client:
            fill(clinic := Clinic(client, context, "Simulated clinic"), clock)
            listed = clinic.get("/v1/worklist").json()["items"]
            print("Open:", [entry["patient_id"] for entry in listed])
            expected = {"keys": {"admin": clinic.key}, "answers": answers(clinic)}
        backups.back_up(db, backup := Path(scratch, "backup"))
        dump = [servers.program("pg_dump"), "--inserts", "--no-owner", "--no-privileges", url]
        written = {
            "backup.gz": backup.read_bytes(),
            "postgresql.sql.gz": subprocess.run(dump, check=True, capture_output=True).stdout,
            "expected.json.gz": json.dumps(expected).encode(),
        }
    for name, data in written.items():
        Path(sys.argv[1], name).write_bytes(gzip.compress(data))
