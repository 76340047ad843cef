"""An exam's way through the service, from its upload to the worklist. It takes ten minutes.

python -m benchmarks.exams_way DATA

DATA holds washington/. M is mahotas's time for one map's moments, in the same run.
"""

import csv
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from pathlib import Path

import numpy as np
from fastapi.testclient import TestClient
from sqlalchemy import event

from app.api.application import create_app
from app.domain.access import Scope
from app.domain.job import EYE_QUEUES
from app.services.access import keys
from app.services.offline.samples.text_files import table
from app.services.operations import jobs, next_job
from app.services.runtime.context import Context
from app.storage.database import Database
from app.storage.schema import migrate
from benchmarks import load, service
from benchmarks.imports import rows_of
from benchmarks.yardstick import goals_table, in_m, mahotas_seconds, per_m
from tests import servers


def statements_and_commits():
    """Of one map of a new patient, on SQLite: its upload and its job."""
    with tempfile.TemporaryDirectory() as folder:
        migrate(db := Database(f"sqlite:///{folder}/db"))
        context, counts = Context(db, lambda ticket: None), Counter()
        headers = {"Authorization": f"Bearer {keys.create_first(db)}"}

        def note_commit(connection):
            counts["commits"] += bool(connection.get_execution_options().get("papilla_writes"))

        event.listen(db.engine, "before_cursor_execute", lambda *_: counts.update(["statements"]))
        event.listen(db.engine, "commit", note_commit)
        with TestClient(create_app(context), headers=headers) as client:
            for number in range(2):
                counts.clear()
                file = service.MAP[:-4] + np.float32(number).tobytes()
                exam = servers.upload(client, file, patient_id=number, pixel_um=11.3).json()
                jobs.execute(context, next_job.take(db, next_job.due(db, EYE_QUEUES)[0]))
            found = counts["statements"], counts["commits"]
            history = client.get(f"/v1/patients/{exam['patient_id']}/eyes/OD/history").json()
            assert history["up_to_date"]
        return found


def washington(data):
    """Its table of fields, with dates in place of ages."""
    with (data / "washington/fields.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    first = {row["patient_id"]: float(row["age_years"]) for row in reversed(rows)}

    def day_of(row):
        years = float(row["age_years"]) - first[row["patient_id"]]
        return str(date(2000, 1, 1) + timedelta(365.25 * years))

    return [
        {name: cell for name, cell in row.items() if not name.startswith("td")}
        | {"orientation": "right_eye", "acquired_at": day_of(row)}
        for row in rows
    ]


def to_the_worklist_s(running, client, rows):
    file, started = table(rows), time.perf_counter()
    report = client.post("/v1/imports", files={"file": file}, timeout=900).json()
    assert report["counts"]["created"] == len(rows), report["counts"]
    while load.waiting(running):
        time.sleep(0.02)
    return time.perf_counter() - started


def anothers_field_s(running, is_over):
    """The slowest of another clinic's fields, each a table of one row, until it has its result."""
    key, times = keys.create(running.db, "Another clinic", [Scope.ADMIN]), []
    with servers.api_client(running.api, key) as client:
        while not is_over():
            time.sleep(1)
            (row,) = rows_of("24-2", 1, 1)
            file = table([row | {"patient_id": len(times), "acquired_at": "2024-03-05"}])
            started = time.perf_counter()
            exam_id = client.post("/v1/imports", files={"file": file}).json()["rows"][0]["exam_id"]
            while client.get(f"/v1/exams/{exam_id}").json()["status"] != "done":
                time.sleep(0.01)
            times.append(time.perf_counter() - started)
    return max(times)


def visits_of_one_eye(number, count):
    days = (str(date(2000, 1, 1) + timedelta(30 * n)) for n in range(count))
    rows = zip(rows_of("24-2", count, count), days, strict=True)
    return [row | {"patient_id": number, "acquired_at": day} for row, day in rows]


def of_archives(data, mode):
    rows = washington(data)
    with service.running(mode) as running, servers.api_client(running.api, running.key) as client:
        m, seconds = mahotas_seconds(), to_the_worklist_s(running, client, rows)
        yield (
            f"data/washington, from the file to a finished worklist ({mode})",
            *per_m(len(rows) / seconds, m, 400),
        )
        with ThreadPoolExecutor(1) as pool:
            again = [row | {"patient_id": f"X{row['patient_id']}"} for row in rows]
            other = keys.create(running.db, "A third clinic", [Scope.ADMIN])
            with servers.api_client(running.api, other) as third:
                archive = pool.submit(to_the_worklist_s, running, third, again)
                slowest = anothers_field_s(running, archive.done)
        yield f"Another clinic's field, sent meanwhile, at worst ({mode})", *in_m(slowest, m, 4)
        few, many = (
            np.median(
                [
                    to_the_worklist_s(running, client, visits_of_one_eye(f"{n} {k}", n + k))
                    for k in range(3)
                ]
            )
            for n in (20, 200)
        )
        yield (
            f"Ten times one eye's visits, imported ({mode})",
            f"{many / few:.1f} times as long",
            "10",
            many <= 10 * few,
        )


def of_maps(mode, latency_goal, rate_goal):
    with service.running(mode) as running:
        m, idle = mahotas_seconds(), load.to_result_s(running)
        per_s, _ = load.sustained(running, 600)
    yield f"Upload to result ({mode})", *in_m(idle, m, latency_goal)
    yield f"Maps with their histories ({mode})", *per_m(per_s, m, rate_goal)


def measure(data):
    statements, commits = statements_and_commits()
    name = "Statements and commits for an upload with its history"
    yield name, f"{statements}; {commits}", "25; 2", statements <= 25 and commits <= 2
    for mode, goals in zip(service.MODES, ((65, 110), (45, 80)), strict=True):
        yield from of_maps(mode, *goals)
        yield from of_archives(data, mode)


if __name__ == "__main__":
    print(goals_table(measure(Path(sys.argv[1]))))
