"""How much longer requests take with a million exams stored than with 10,000.

python -m benchmarks.scale [Embedded] [Celery]

One simulated patient's rows are copied under new ids, without the files and large grids.
"""

import random
import sys
import time
from datetime import timedelta
from itertools import count
from uuid import UUID, uuid4

from sqlalchemy import insert, select

from app.storage.tables import Base
from benchmarks import service
from benchmarks.load import waiting
from benchmarks.yardstick import median_seconds
from tests import servers
from tests.samples import npy, visit_maps
from tests.servers import eventually

_VISITS = 5
_NOT_COPIED = {"clinics", "actors", "file_parts", "jobs"}
_LARGE = {"features", "disc", "wide_field"}


def template(running):
    """Every row that one patient with five visits has added."""

    def rows():
        eventually(lambda: not waiting(running))
        with running.db.read(None) as session:
            tables = (t for t in Base.metadata.sorted_tables if t.name not in _NOT_COPIED)
            return {t: [dict(row) for row in session.execute(select(t)).mappings()] for t in tables}

    before = rows()
    with servers.api_client(running.api, running.key) as client:
        for n, scan in enumerate(visit_maps([0] * _VISITS)):
            servers.upload(client, npy(scan.heights_um), 60, acquired_at=f"201{n}-01-01")
    return {table: [r for r in found if r not in before[table]] for table, found in rows().items()}


def copy(running, own, numbers):
    ids = {row["id"] for rows in own.values() for row in rows if "id" in row}
    sequence = count(10**6 + 100 * numbers[0])

    def copied(row, number, fresh):
        new = {k: fresh.get(v, v) if isinstance(v, UUID) else v for k, v in row.items()}
        changes = {
            "external_id": f"copy {number}",
            "folded": f"copy {number}-",
            "fingerprint": uuid4().hex[:12],
            "sequence": next(sequence),
            "request_sha256": uuid4().hex,
            "urgency": 1 << number % 9,
            **dict.fromkeys(_LARGE),
        }
        if "last_visit" in new:
            new["last_visit"] += timedelta(number % 2000)
        return new | {name: value for name, value in changes.items() if name in new}

    for start in range(0, len(numbers), 200):
        batch = {n: {old: uuid4() for old in ids} for n in numbers[start : start + 200]}
        with running.db.write(None) as session:
            for table, rows in own.items():
                if new := [copied(row, n, fresh) for n, fresh in batch.items() for row in rows]:
                    session.execute(insert(table), new)
    if not running.db.folder:
        with running.db.engine.connect().execution_options(
            isolation_level="AUTOCOMMIT"
        ) as connection:
            for chore in ("VACUUM ANALYZE", "CHECKPOINT"):
                connection.exec_driver_sql(chore)


def times(running, patients):
    client = running.client
    tasks = {
        "The worklist": lambda: client.ask("GET", "/v1/worklist"),
        "A patient's exams": lambda: client.ask(
            "GET", f"/v1/exams?patient_id=copy%20{random.randrange(patients)}"
        ),
        "A search for part of a name or number": lambda: client.ask(
            "GET", f"/v1/worklist?search=py%20{random.randrange(patients)}-"
        ),
        "A history": lambda: client.ask(
            "GET", f"/v1/patients/copy%20{random.randrange(patients)}/eyes/OD/history"
        ),
        "An upload, to its result": lambda: client.upload(uuid4(), wait=60),
    }
    time.sleep(5)
    return {name: median_seconds(task, 101) for name, task in tasks.items()}


def measure(mode):
    """By request, its seconds at 10,000 exams and at a million."""
    with service.running(mode) as running:
        own, few, many = template(running), 10_000 // _VISITS, 1_000_000 // _VISITS
        copy(running, own, range(few))
        small = times(running, few)
        copy(running, own, range(few, many))
        return {name: (small[name], large) for name, large in times(running, many).items()}


if __name__ == "__main__":
    for wanted in sys.argv[1:] or service.MODES:
        for name, (small, large) in measure(wanted).items():
            print(f"{wanted}. {name}: {1000 * small:.1f} ms, then {1000 * large:.1f} ms")
