"""A simulated patient, who is seen every six months and whose exams arrive on their day."""

from datetime import date, timedelta

import numpy as np

from app.analysis.fields import grids
from tests import simulated_series as simulated
from tests.api.test_glance import glance
from tests.simulated_tables import HEALTHY_RNFL

X, Y = grids.XY.T
TEMPORAL, NASAL, UPPER = X > 0, X < 0, Y > 0


class Patient:
    def __init__(self, clinic, rng, number="A-1042"):
        self.clinic, self.rng, self.number, self.day = clinic, rng, number, date(2015, 1, 12)

    def another(self, number):
        other = Patient(self.clinic, self.rng, number)
        other.day = self.day
        return other

    def later(self, days=182):
        self.day += timedelta(days)
        self.clinic.wait_until(self.day)
        return self

    def exam(self, **fields):
        filing = {"patient_id": self.number, "acquired_at": str(self.day), "age_years": 63}
        return self.clinic.measured(**filing | fields)

    def pressure(self, mmhg, **fields):
        return self.exam(kind="tonometry", values={"iop_mmhg": mmhg}, **fields)

    def acuity(self, logmar, **fields):
        return self.exam(kind="acuity", values={"logmar": logmar}, **fields)

    def field(self, loss_db=0.0, places=grids.PLACES, **fields):
        """The loss is laid out as in a right eye, for either eye."""
        found = simulated.field(self.rng, loss_db, places)
        return self.exam(**found, orientation="right_eye", **fields)

    def fields(self, right_db, left_db):
        return self.field(right_db), self.field(left_db, eye="OS")

    def rnfl(self, average_um, sectors=(), **fields):
        """A ring of healthy shape with that average, and then these sectors in its place."""
        um = {k: v * average_um / 100 + self.rng.normal() for k, v in HEALTHY_RNFL.items()}
        values = {f"rnfl_{k}_um": round(v, 1) for k, v in (um | dict(sectors)).items()}
        return self.exam(values=values, **fields)

    def series(self, take, values, **fields):
        """One visit for each value. Returns the last exam."""
        for value in values:
            self.later()
            exam = take(value, **fields)
        return exam

    def state(self, eye="OD", **facts):
        path = f"/v1/patients/{self.number}/eyes/{eye}"
        response = self.clinic.request("PUT", path, json=facts)
        assert response.status_code == 200, response.text

    def entry(self, eye="OD"):
        self.clinic.work()
        found = self.clinic.get("/v1/worklist", state="all", search=self.number).json()["items"]
        return next(each for each in found if each["eye"] == eye)

    def first(self, eye="OD"):
        """The eye's priority, and the concern that leads."""
        entry = self.entry(eye)
        return entry["priority"], next(iter(entry["concerns"]), None)

    def is_open(self, eye="OD"):
        found = self.clinic.get("/v1/worklist", search=self.number).json()["items"]
        return eye in (each["eye"] for each in found)

    def review(self, eye="OD", **plan):
        body = {"evidence": self.entry(eye)["evidence"], **plan}
        path = f"/v1/patients/{self.number}/eyes/{eye}/review"
        assert self.clinic.request("PUT", path, json=body).status_code == 200

    def glance(self):
        """The right eye's tone, headline and answers."""
        return glance(self.clinic, f"/ui/patients/{self.number}")


def arcuate(db):
    """An upper arcuate defect with a nasal step, which crosses the vertical midline."""
    return db * (((Y == 15) & (np.abs(X) < 18)) | (UPPER & (Y < 12) & (X < -18) & (X > -24)))
