"""Simulated measurements. Odd patients have glaucoma, and a patient's two eyes are alike."""

import csv
import io

import numpy as np

from app.analysis import kinds
from app.analysis.case import Case

HEALTHY_RNFL = {"t": 72, "ts": 135, "ns": 112, "n": 84, "ni": 113, "ti": 152}
PLANTED = (12, 47, 50)


def rnfl(share=1.0):
    return {f"rnfl_{sector}_um": round(um * share, 1) for sector, um in HEALTHY_RNFL.items()}


def _rows(kind, patients, values_of, eyes=("OD", "OS")):
    rows = []
    for number in range(patients):
        values = values_of(np.random.default_rng(number), number % 2 == 1)
        for k, eye in enumerate(eyes):
            filing = {
                "kind": kind,
                "patient_id": f"P{number}",
                "eye": eye,
                "acquired_at": "2024-03-05",
            }
            filing["label"] = "glaucoma" if number % 2 else "healthy"
            rows.append(
                filing | {"values": {n: round(v * (1 + k / 200), 3) for n, v in values.items()}}
            )
    return rows


def oct_rows(patients, eyes=("OD", "OS")):
    def values(rng, ill):
        share = rng.uniform(0.45, 0.85) if ill else rng.uniform(0.9, 1.1)
        found = {name: um + rng.normal(0, 5) for name, um in rnfl(share).items()}
        return found | ({"md_db": 35 * (share - 0.82) + rng.normal()} if ill else {})

    return _rows("oct", patients, values, eyes)


def hrt_rows(patients):
    def values(rng, ill):
        disc = rng.uniform(1.8, 3)
        rim = disc * np.exp(rng.normal(-1 if ill else -0.5, 0.15))
        others = {name: rng.uniform(0.1, 0.4) for name in ("hvc", "rnf", "emd", "vbrg")}
        return {"ag": disc, "abrg": disc - rim, "varg": rim / 4, **others}

    return _rows("hrt_parameters", patients, values)


def polarimetry_rows(patients, eyes=("OD",)):
    def values(rng, ill):
        limits = kinds.measured("polarimetry").RANGES
        found = {name: np.mean(each) * rng.normal(0.5, 0.05) for name, each in limits.items()}
        return found | {f"sector_{n}_um": rng.normal(51 if ill else 62, 6) for n in PLANTED}

    return _rows("polarimetry", patients, values, eyes)


def cases_of(rows):
    return [Case.of_measurement(kinds.measurement(row), "") for row in rows]


def as_csv(rows):
    flat = [{k: v for k, v in row.items() if k != "values"} | row["values"] for row in rows]
    writer = csv.DictWriter(file := io.StringIO(), list({k: None for row in flat for k in row}))
    writer.writeheader()
    writer.writerows(flat)
    return file.getvalue().encode()
