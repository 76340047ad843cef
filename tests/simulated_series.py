"""Simulated exams of one eye, as the fields that are sent for each."""

import numpy as np

from app.analysis.fields import grids
from benchmarks.series import history, reading_at
from tests.simulated_tables import HEALTHY_RNFL

UPPER = grids.XY[:, 1] > 0
CLUSTER = UPPER & (np.hypot(*(grids.XY - (-9, 9)).T) <= 13)


def field(rng, loss_db=0.0, places=grids.PLACES):
    """Its errors grow with damage, and part of them is shared by the whole test."""
    true = 32 - 0.2 * np.hypot(*np.transpose(places)) - loss_db
    errors = rng.normal(size=len(true)) + rng.normal(0, 0.3)
    db = (true + np.interp(true, (10, 30), (4.5, 1.3)) * errors).round().clip(-1, 39).tolist()
    points = [{"x_deg": x, "y_deg": y, "db": v} for (x, y), v in zip(places, db, strict=True)]
    return {"kind": "visual_field", "points": points, "values": {}}


def rnfl(rng, left=1.0, offset_um=0.0):
    um = np.array([*HEALTHY_RNFL.values()]) * left + offset_um + rng.normal(0, 3, 6) + rng.normal()
    return {
        "kind": "oct",
        "values": dict(zip(map("rnfl_{}_um".format, HEALTHY_RNFL), um, strict=True)),
    }


def rim_width(rng, left=1.0):
    um = np.array([190, 250, 300, 300, 330, 280]) * left + rng.normal(0, 6, 6)
    return {
        "kind": "oct",
        "values": dict(zip(map("mrw_{}_um".format, HEALTHY_RNFL), um, strict=True)),
    }


def hrt(rng, left=1.0):
    rim = 1.3 * left + rng.normal(0, 0.04)
    return {"kind": "hrt_parameters", "values": {"ag": 2.4, "abrg": 2.4 - rim, "varg": rim / 4}}


def polarimetry(rng, left=1.0):
    um = np.array([58, 70, 68]) * left + rng.normal(0, 1.5, 3)
    names = "average_um", "superior_um", "inferior_um"
    return {"kind": "polarimetry", "values": dict(zip(names, um, strict=True))}


def spaced(exams, step=0.5, start=0.0):
    return [reading_at(start + step * n, **exam) for n, exam in enumerate(exams)]


def followed(*kinds, step=0.5):
    """The analysis of an eye with these lists of exams, each at even intervals from one day."""
    return history([], readings=[r for exams in kinds for r in spaced(exams, step)])
