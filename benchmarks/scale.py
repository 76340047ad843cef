"""How much longer requests take with a million exams stored than with 10,000.

python -m benchmarks.scale [Embedded] [Celery]

One simulated patient's rows are copied under new ids, without the files and large grids.
"""

import random
import string
import sys
import time
from datetime import date, timedelta
from itertools import count
from uuid import UUID, uuid4

from sqlalchemy import (
    Column,
    Date,
    Double,
    Integer,
    MetaData,
    Table,
    Text,
    cast,
    insert,
    literal,
    select,
    text,
)

from app.domain import names
from app.storage import patient_search
from app.storage.tables import Base, Patient
from benchmarks import service
from benchmarks.load import waiting
from benchmarks.yardstick import median_seconds
from tests import servers
from tests.samples import npy, visit_maps
from tests.servers import eventually

_VISITS = 5
_NOT_COPIED = {"clinics", "actors", "file_parts", "jobs", "search_keys"}
_LARGE = {"features", "disc", "wide_field"}
_NUMBERS = Table(
    "numbers",
    MetaData(),
    *(
        Column(name, Text)
        for name in ("tag", "external_id", "folded", "loose", "name", "folded_name")
    ),
    *(Column(name, Integer) for name in ("place", "urgency")),
    *(Column(name, Date) for name in ("last_visit", "due_on")),
    Column("md_db", Double),
    prefixes=["TEMPORARY"],
)


def person(place):
    """What sets one copy apart. Its ids start with `tag`, and its name is random letters."""
    rng, number = random.Random(place), f"{place * 61_803_399 % 10**8:08}"
    name = " ".join("".join(rng.choices(string.ascii_lowercase, k=k)) for k in (5, 7))
    day = date(2020, 1, 1) + timedelta(rng.randrange(2000))
    return {
        "place": place, "tag": f"{(place + 1) * 2_654_435_761 % 2**32:08x}",
        "external_id": number, "folded": number, "loose": names.loosely(number),
        "name": name, "folded_name": name,
        "urgency": rng.randrange(10**5), "last_visit": day, "due_on": day + timedelta(180),
        "md_db": -30 * rng.random(),
    }  # fmt: skip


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
    """Copies the rows once for each number. The database does the work, from a table of numbers."""
    ids = {row["id"] for rows in own.values() for row in rows if "id" in row}
    sequences, each = count(10**6), _NUMBERS.c

    def copied(column, value):
        if isinstance(value, UUID) and value in ids:
            return cast(each.tag + value.hex[8:], column.type)
        if value and column.name in ("fingerprint", "request_sha256"):
            return each.tag + value[8:]
        if column.name == "sequence":
            return 100 * each.place + next(sequences)
        if column.name in each and (value or column.table.name != "exams"):
            return each[column.name]
        return literal(None if column.name in _LARGE else value, column.type)

    with running.db.write(None) as session:
        if running.db.folder:
            session.execute(text("PRAGMA cache_size = -2000000"))
        _NUMBERS.create(session.connection())
        session.execute(insert(_NUMBERS), people := list(map(person, numbers)))
        for table, rows in own.items():
            for row in rows:
                values = select(*(copied(c, row[c.name]) for c in table.columns))
                session.execute(insert(table).from_select(table.columns, values))
        _NUMBERS.drop(session.connection())
    (patient,) = own[Patient.__table__]
    with running.db.write(patient["clinic_id"]) as session:
        texts = (
            (UUID(one["tag"] + patient["id"].hex[8:]), one[name])
            for one in people
            for name in ("folded", "folded_name")
        )
        patient_search.add_keys(session, texts)
    if not running.db.folder:
        with running.db.engine.connect().execution_options(
            isolation_level="AUTOCOMMIT"
        ) as connection:
            for chore in ("VACUUM ANALYZE", "CHECKPOINT"):
                connection.exec_driver_sql(chore)


def times(running, patients):
    def get(path):
        return lambda: running.client.ask(
            "GET", path.format(**person(random.randrange(patients))).replace(" ", "%20")
        )

    tasks = {
        "The worklist": get("/v1/worklist"),
        "The worklist, sorted by MD": get("/v1/worklist?sort=md"),
        "The worklist, sorted by due date": get("/v1/worklist?sort=due"),
        "A search for part of a number": get("/v1/worklist?state=all&search={external_id:.7}"),
        "A search for a name": get("/v1/patients?search={name}"),
        "A patient's exams": get("/v1/exams?patient_id={external_id}"),
        "A history": get("/v1/patients/{external_id}/eyes/OD/history"),
        "An upload, to its result": lambda: running.client.upload(uuid4(), wait=60),
    }
    time.sleep(5)
    return {name: median_seconds(task, 51) for name, task in tasks.items()}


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
