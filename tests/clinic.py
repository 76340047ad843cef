"""A clinic that calls the API in this process. Jobs run only when a test says so."""

import re
from datetime import date, datetime, timedelta
from itertools import count
from unittest.mock import patch
from urllib.parse import quote
from uuid import uuid4

from fastapi.testclient import TestClient
from sqlalchemy import select, update

from app.domain.access import Scope
from app.domain.job import Queue
from app.services.access import keys
from app.services.operations import jobs, next_job
from app.storage.base import now
from app.storage.tables import Base, Job, Webhook
from tests.samples import UPLOAD_FIELDS, npy, scan_file
from tests.simulated_tables import rnfl

NAMES = {"receiver.test": ["127.0.0.1"], "127.0.0.1": ["127.0.0.1"]}


def fake_resolver(host):
    return NAMES.get(host, [])


class Clinic:
    clock = None

    def __init__(self, client, context, name=None, scopes=(Scope.ADMIN,)):
        self.client, self.context, self.name = client, context, name or str(uuid4())
        self.key = keys.create(context.db, self.name, scopes)
        self.id = keys.authenticate(context.db, self.key).clinic_id

    def with_scopes(self, *scopes):
        return Clinic(self.client, self.context, self.name, scopes)

    def neighbour(self):
        return Clinic(self.client, self.context)

    def request(self, method, path, headers=(), **options):
        headers = {"Authorization": f"Bearer {self.key}", **dict(headers)}
        return self.client.request(method, path, headers=headers, **options)

    def wait_until(self, day):
        """Moves the `live` fixture's clock on to noon of that day."""
        if self.clock and (noon := datetime.fromisoformat(f"{str(day)[:10]}T12:00Z")) > now():
            self.clock.move_to(noon)

    def get(self, path, **params):
        return self.request("GET", path, params=params)

    def upload(self, file=None, headers=(), **fields):
        self.wait_until((UPLOAD_FIELDS | fields)["acquired_at"])
        files = {"file": ("map", scan_file() if file is None else file)}
        return self.request("POST", "/v1/exams", headers, data=UPLOAD_FIELDS | fields, files=files)

    def browser(self):
        """A client of its own that has signed in, and the token of its forms."""
        browser = TestClient(self.client.app, follow_redirects=False)

        def token(path):
            return re.search(r'name="csrf" value="(\w+)"', browser.get(path).text)[1]

        browser.post("/ui/sign-in", data={"key": self.key, "csrf": token("/ui/sign-in")})
        return browser, token("/ui")

    def page(self, path):
        return self.browser()[0].get(path).text

    def exam(self, exam):
        return self.get(f"/v1/exams/{exam['id']}").json()

    def scored(self, *arguments, **fields):
        response = self.upload(*arguments, **fields)
        assert response.is_success, response.text
        self.work()
        return self.exam(response.json())

    def measure(self, **fields):
        filing = {"patient_id": "A-1042", "eye": "OD", "acquired_at": "2024-03-05"}
        usual = {"kind": "oct", "manufacturer": "Heidelberg Engineering", "values": rnfl()}
        self.wait_until((filing | fields)["acquired_at"])
        return self.post("/v1/measurements", **filing | usual | fields)

    def measured(self, **fields):
        response = self.measure(**fields)
        assert response.is_success, response.text
        self.work()
        return self.exam(response.json())

    def imported(self, table, **fields):
        response = self.request("POST", "/v1/imports", data=fields, files={"file": ("t", table)})
        assert response.is_success, response.text
        return response.json()

    def start_import(self, file, **fields):
        """Queues the file as if it were a large one."""
        options = {"data": fields, "files": {"file": ("t", file)}}
        with patch("app.services.intake.import_jobs.runs_at_once", return_value=False):
            response = self.request("POST", "/v1/imports", {"Prefer": "respond-async"}, **options)
        assert response.status_code == 202, response.text
        return response.json()

    def scored_import(self, file, **fields):
        """The exams of a file of which nothing is refused."""
        rows = self.imported(file, **fields)["rows"]
        assert not [row["faults"] for row in rows if row["faults"]]
        self.work()
        return [self.exam({"id": row["exam_id"]}) for row in rows]

    def follow(self, maps, first=0, **fields):
        """Upload a visit every six months, and run the jobs."""
        days = (date(2015, 1, 1) + timedelta(182 * n) for n in count(first))
        exams = [
            self.upload(npy(scan.heights_um), acquired_at=str(day), **fields).json()
            for scan, day in zip(maps, days, strict=False)
        ]
        self.work()
        return exams

    def history(self, patient_id="A-1042", eye="OD"):
        return self.get(f"/v1/patients/{quote(patient_id)}/eyes/{eye}/history").json()

    def patch(self, exam, **changes):
        response = self.request("PATCH", f"/v1/exams/{exam['id']}", json={"reason": "r", **changes})
        assert response.status_code == 200, response.text
        return response.json()

    def post(self, path, **body):
        return self.request("POST", path, json=body)

    def events(self, *prefixes):
        listed = self.get("/v1/events", limit=200).json()["items"]
        return [(e["type"], e["data"]["exam_id"]) for e in listed if e["type"].startswith(prefixes)]

    def everything_stored(self):
        """Every value in every table, files included, as one text."""
        self.context.reads.store()
        with self.context.db.read(None) as session:
            tables = (t for t in Base.metadata.tables.values() if "clinic_id" in t.c)
            rows = (session.execute(select(t).filter_by(clinic_id=self.id)) for t in tables)
            # A row would print its long values cut short.
            return str([list(map(tuple, each)) for each in rows])

    def let_time_pass(self):
        """Every lease, delay and pause runs out."""
        with self.context.db.write(self.id) as session:
            session.execute(update(Job).values(due_at=now()))
            session.execute(update(Webhook).values(paused_until=None))

    def claim(self, *queues):
        due = next_job.due(self.context.db, [Queue(each) for each in queues or Queue])
        return due and next_job.claim(self.context.db, due[0].unclaimed.job_id)

    def work(self, *queues):
        while held := self.claim(*queues):
            jobs.execute(self.context, held)
