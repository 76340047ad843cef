"""Analysing a map and refreshing a history, against mahotas; training a map, against MiniSom.

python -m benchmarks.speed
"""

import tempfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from app.analysis.simulation.discs import SimulatedDisc
from app.analysis.simulation.visits import Notch, rescanned
from app.analysis.topography.scoring import analyse
from app.domain.eye import Eye
from app.domain.fields import ScanFields, UploadFields
from app.domain.job import Queue
from app.formats.height_maps import read_height_map
from app.services import bundles, jobs, keys, uploads
from app.services.context import Context
from app.storage.database import Database
from app.storage.schema import migrate
from app.training import som
from benchmarks.yardstick import SCAN, mahotas_seconds, median_seconds
from tests.samples import UPLOAD_FIELDS, npy

FIELDS = ScanFields(eye="OD", pixel_um=11.3, unit="um", positive="anterior")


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


def time_refreshes(m):
    """The whole job, database included, for an eye whose notch deepens."""
    rng, fields = np.random.default_rng(0), UPLOAD_FIELDS | {"pixel_um": 11.3}
    disc = SimulatedDisc(0.4, seed=1).scan(Eye.OD, shape=(384, 384), noise_um=0)
    with tempfile.TemporaryDirectory() as folder:
        db, path = Database(f"sqlite:///{folder}/papilla.db"), Path(folder, "map.npy")
        migrate(db)
        context = Context(db, lambda ticket: None)
        caller = keys.authenticate(db, keys.create_first(db))

        def run_next(queue):
            jobs.execute(context, jobs.claim(db, jobs.due(db, [queue], 1)[0].job_id))

        times = {}
        for visit in range(1, 42):
            np.save(path, rescanned(Notch(290, 0.8).cut(disc, 6 * visit), rng).heights_um)
            day = date(2000, 1, 1) + timedelta(182 * visit)
            sent = UploadFields(**fields | {"acquired_at": str(day)})
            uploads.accept(context, caller, uploads.Arrival.of(sent, path))
            run_next(Queue.SCORING)
            times[visit] = median_seconds(lambda: run_next(Queue.HISTORY), 1)
    for visits in (10, 20, 40):
        seconds = np.median([times[visits + k] for k in (-1, 0, 1)])
        print(f"Refreshing {visits} visits: {1000 * seconds:.0f} ms = M/{m / seconds:.1f}")


def main():
    m = mahotas_seconds()
    print(f"M = {m:.2f} s")
    missing = np.random.default_rng(0).random(SCAN.heights_um.shape) < 0.05
    maps = {
        "A whole map": SCAN.heights_um,
        "5% missing": np.where(missing, np.nan, SCAN.heights_um),
    }
    for name, heights in maps.items():
        data = npy(heights)
        seconds = median_seconds(lambda data=data: whole_analysis(data), 51)
        print(f"{name}: {1000 * seconds:.1f} ms = M/{m / seconds:.0f}")
    time_refreshes(m)
    time_maps()


if __name__ == "__main__":
    main()
