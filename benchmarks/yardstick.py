"""M, the time that every speed is a ratio of, and the map that it is measured on."""

import time
from pathlib import Path

import numpy as np

from app.analysis.simulation.discs import SimulatedDisc
from app.domain.eye import Eye

ROOT = Path(__file__).parents[1]
SCAN = SimulatedDisc(0.6, seed=1).scan(Eye.OD, shape=(384, 384), noise_um=20)


def median_seconds(task, repeats):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        task()
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def mahotas_seconds():
    from mahotas.features import zernike_moments

    # mahotas skips pixels that are not positive, which would shorten its time.
    heights = SCAN.heights_um - SCAN.heights_um.min() + 1
    return median_seconds(lambda: zernike_moments(heights, 192, degree=30), 3)
