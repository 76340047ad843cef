"""Refreshing histories of several lengths; and training a map, against MiniSom.

python -m benchmarks.speed
"""

import tempfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from app.analysis import kinds
from app.analysis.simulation.discs import SimulatedDisc
from app.analysis.simulation.measurements import simulated_field, simulated_rnfl
from app.analysis.simulation.visits import Notch, rescanned
from app.analysis.topography.scoring import analyse
from app.domain.eye import Eye
from app.domain.inputs.scans import ScanInputs
from app.domain.job import EYE_QUEUES, Queue
from app.formats.grids.height_maps import read_height_map
from app.services.access import keys
from app.services.history import histories
from app.services.intake.submissions import Arrival, submit
from app.services.models import bundles
from app.services.operations import jobs, next_job
from app.services.runtime.context import Context
from app.storage.database import Database
from app.storage.jobs import queue_eyes
from app.storage.schema import migrate
from app.training.learners import som
from benchmarks.yardstick import SCAN, median_seconds
from tests.samples import UPLOAD_FIELDS, npy

FIELDS = ScanInputs(eye="OD", pixel_um=11.3, unit="um", positive="anterior")


def whole_analysis(data):
    """Reading, the gate, every feature and every classifier."""
    bundle = bundles.topography()
    return analyse(read_height_map(data, FIELDS), bundle.model, bundle.info).features.report()


def time_maps():
    """Twenty epochs of the batch rule on the paper's amount of data, ours and MiniSom's."""
    data = np.random.default_rng(0).random((3479, 17))
    start = som.linear_start(data, (20, 15))
    ours = median_seconds(lambda: som.batch(data, start, np.full(20, 2.0)), 5)
    theirs = median_seconds(lambda: som.minisom(start, 2, 1).train_batch_offline(data, 20), 1)
    print(f"Batch training of a map: {theirs / ours:.0f} times as fast as MiniSom's")


def visits_of_each_kind(rng, path):
    """By name, a function from a visit's number and its filing to what is sent."""
    disc = SimulatedDisc(0.4, seed=1).scan(Eye.OD, shape=(384, 384), noise_um=0)

    def scan(visit, filing):
        np.save(path, rescanned(Notch(290, 0.8).cut(disc, visit), rng).heights_um)
        return [
            Arrival(kinds.inputs(UPLOAD_FIELDS | {"pixel_um": 11.3} | filing), path, str(visit))
        ]

    def field_and_rnfl(visit, filing):
        both = (make(0.1 + visit / 800, rng) for make in (simulated_field, simulated_rnfl))
        return [Arrival(kinds.inputs(filing | each)) for each in both]

    return {"discs": scan, "fields and RNFL": field_and_rnfl}


def refresh_seconds(name, lengths):
    """By the number of visits, the whole job, database included, for an eye that worsens."""
    with tempfile.TemporaryDirectory() as folder:
        db = Database(f"sqlite:///{folder}/papilla.db")
        migrate(db)
        context = Context(db, lambda ticket: None)
        caller = keys.authenticate(db, keys.create_first(db))

        def run_next():
            jobs.execute(context, next_job.take(db, next_job.due(db, EYE_QUEUES)[0]))

        arrivals = visits_of_each_kind(np.random.default_rng(0), Path(folder, "map.npy"))[name]
        near, times = range(-2, 3), {}
        for visit in range(1, max(lengths) + 3):
            day = date(1990, 1, 1) + timedelta(30 * visit)
            filing = {"patient_id": name, "eye": "OD", "acquired_at": str(day)}
            for arrival in arrivals(visit, filing):
                submit(context, caller, [arrival])
            if any(visit - length in near for length in lengths):
                while next_job.due(db, EYE_QUEUES):
                    run_next()
                with context.write(caller.clinic_id) as session:
                    queue_eyes(
                        session, [histories.find_eye(session, name, Eye.OD).id], Queue.HISTORY
                    )
                times[visit] = median_seconds(run_next, 1)
        assert histories.get(context, caller, name, Eye.OD).up_to_date
        return {length: np.median([times[length + k] for k in near]) for length in lengths}


def analysis_seconds():
    """Of a whole map, and of one with 5% of its pixels missing."""
    missing = np.random.default_rng(0).random(SCAN.heights_um.shape) < 0.05
    maps = map(npy, (SCAN.heights_um, np.where(missing, np.nan, SCAN.heights_um)))
    return [median_seconds(lambda data=data: whole_analysis(data), 101) for data in maps]


def main():
    for name in ("discs", "fields and RNFL"):
        for visits, each in refresh_seconds(name, (10, 20, 40, 400)).items():
            print(f"Refreshing {visits} visits of {name}: {1000 * each:.0f} ms")
    time_maps()


if __name__ == "__main__":
    main()
