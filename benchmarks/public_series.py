"""The public series of fields, as the measurements that a clinic would send.

python -m benchmarks.public_series DATA OUT

It writes the real ones into the folder OUT, for `papilla train noise` and `papilla train series`.
"""

import csv
import json
import sys
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from app.analysis.fields import grids
from app.domain.eye import SECTOR_DEGREES

NORMAL_AGEING_DB = 0.058
"""The yearly fall of the normal values in Washington's tables."""

OCTOPUS_TO_HUMPHREY_DB = 4
"""Their brightest stimuli are 4,000 and 10,000 asb."""


@dataclass(frozen=True, eq=False)
class Eye:
    """`db` and `rnfl_um` have a row a visit. `row` is its first in the source's table."""

    row: dict
    places: tuple
    years: np.ndarray
    db: np.ndarray
    rnfl_um: np.ndarray | None = None

    def visits(self, which, years=None):
        """Those visits, on their own dates or else on the given ones."""
        years = self.years[which] if years is None else np.asarray(years)
        rnfl_um = None if self.rnfl_um is None else self.rnfl_um[which]
        return replace(self, years=years, db=self.db[which], rnfl_um=rnfl_um)

    def losing(self, db):
        """In whole dB, as a perimeter reports them. A point that was not seen stays so."""
        left = np.round(self.db - db)
        return replace(self, db=np.where((self.db < 0) | (left < 0), -2, left))

    def backwards(self):
        return self.visits(slice(None, None, -1), self.years[-1] - self.years[::-1])

    def shuffled(self, rng):
        """Its visits in a random order, on the same dates and with normal ageing."""
        order = rng.permutation(len(self.years))
        aged = NORMAL_AGEING_DB * (self.years - self.years[order])[:, None] * bool(self.places)
        return replace(self, db=np.where(self.db[order] > 1, self.db[order] - aged, self.db[order]))

    def measurements(self):
        """(years, fields) of each exam."""
        for n, years in enumerate(self.years):
            points = zip(self.places, self.db[n].tolist(), strict=False)
            field = {"kind": "visual_field", "orientation": "right_eye"}
            field["points"] = [{"x_deg": x, "y_deg": y, "db": db} for (x, y), db in points]
            if not self.places:
                md_db, psd_db = self.db[n].tolist()
                field = {"kind": "visual_field", "values": {"md_db": md_db, "psd_db": psd_db}}
            if age := self.row.get("age_years"):
                field["age_years"] = float(age) + years
            yield years, field
            if self.rnfl_um is not None:
                names = (f"rnfl_{sector}_um" for sector in SECTOR_DEGREES)
                yield (
                    years,
                    {"kind": "oct", "values": dict(zip(names, self.rnfl_um[n], strict=True))},
                )


def eyes_of(path, names=grids.NAMES, places=grids.PLACES):
    by_eye = defaultdict(list)
    for row in _rows(path):
        years = (
            float(row["day"]) / 365.25
            if "day" in row
            else float(row.get("years", row.get("age_years")))
        )
        by_eye[row["patient_id"], row["eye"]].append(row | {"years": years})
    eyes = []
    for rows in by_eye.values():
        rows.sort(key=lambda row: row["years"])

        def columns(names, rows=rows):
            return np.array([[float(row[name]) for name in names] for row in rows])

        rnfl = [name for name in rows[0] if name.startswith("rnfl")]
        years = columns(["years"])[:, 0]
        eyes.append(
            Eye(rows[0], places, years - years[0], columns(names), columns(rnfl) if rnfl else None)
        )
    return eyes


def grape(data, shift_db=OCTOPUS_TO_HUMPHREY_DB):
    points = [row for row in _rows(data / "fields/grids.csv") if row["grid"] == "GRAPE"]
    places = tuple((float(row["x_deg"]), float(row["y_deg"])) for row in points)
    eyes = eyes_of(data / "fields/grape.csv", [f"s{row['point']}" for row in points], places)
    return [eye.losing(-shift_db) for eye in eyes]


def washington(data):
    return eyes_of(data / "washington/fields.csv")


def retests(data):
    return eyes_of(data / "fields/retest.csv")


def indices(data):
    """Washington's eyes, with MD and PSD in place of points. Its normal values are 2 dB high."""
    eyes = eyes_of(data / "washington/indices.csv", ("md_db", "psd_db"), ())
    return [replace(eye, db=eye.db + np.array([2, 0])) for eye in eyes]


def real_eyes(data):
    """By source: weekly retests, healthy eyes, and the eyes of two clinics."""
    tables = {name: eyes_of(data / f"fields/{name}.csv") for name in ("retest", "healthy")}
    return tables | {
        "grape": grape(data),
        "washington": washington(data),
        "indices": indices(data),
    }


def write(sources, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, eyes in sources.items():
        lines = (
            fields
            | {"patient_id": eye.row["patient_id"], "eye": eye.row["eye"]}
            | {"acquired_at": str(date(2000, 1, 1) + timedelta(round(365.25 * years)))}
            for eye in eyes
            for years, fields in eye.measurements()
        )
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


def _rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


if __name__ == "__main__":
    write(real_eyes(Path(sys.argv[1])), Path(sys.argv[2]))
