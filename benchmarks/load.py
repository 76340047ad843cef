"""Latency, throughput and memory of the running service, as ratios of M. It needs Linux.

python -m benchmarks.load [EXAMS]
"""

import random
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from sqlalchemy import func, select, update

from app.analysis.simulation.discs import SimulatedDisc
from app.domain.eye import Eye
from app.domain.job import JobKind, Queue
from app.reports.model_cards.evaluation import markdown_table
from app.storage import jobs
from app.storage.tables import Clinic, ExamRow, Job, Result
from benchmarks import service
from benchmarks.speed import whole_analysis
from benchmarks.yardstick import mahotas_seconds, median_seconds
from tests import servers

_NAMES = map("patient {}".format, count())


def megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return round(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6)


def memory(running):
    """Each process's peak so far."""
    api, *others = (p for each in (running.api, *running.workers) for p in each.family)
    return f"{megabytes(api)}, {max(megabytes(p) for p in others)}"


def waiting(running):
    with running.db.read(None) as session:
        return session.scalar(select(func.count(Job.id)))


def bare_loop_per_s():
    def loop():
        whole_analysis(service.MAP)
        started = time.perf_counter()
        for _ in range(400):
            whole_analysis(service.MAP)
        return 400 / (time.perf_counter() - started)

    return sum(Parallel(n_jobs=2)(delayed(loop)() for _ in range(2)))


def to_result_s(running, repeats=41):
    def once():
        time.sleep(0.15)
        return median_seconds(lambda: running.client.upload(next(_NAMES), wait=120), 1)

    return np.median([once() for _ in range(repeats)])


def sustained(running, exams):
    """Exams a second until the last history is stored, and the times of reads meanwhile."""
    ids, reads, ended = [running.client.upload(next(_NAMES))["id"]], [], threading.Event()

    def read():
        while not ended.wait(0.1):
            path = f"/v1/exams/{random.choice(ids)}"
            reads.append(median_seconds(lambda path=path: running.client.ask("GET", path), 1))

    started, names = time.perf_counter(), [next(_NAMES) for _ in range(exams)]
    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(4) as senders:
        reading = reader.submit(read)
        try:
            ids.extend(senders.map(lambda name: running.client.upload(name, wait=120)["id"], names))
            while waiting(running):
                time.sleep(0.2)
        finally:
            ended.set()
        reading.result()
    return exams / (time.perf_counter() - started), reads


def behind_backfill_s(running):
    """Every stored exam is put back in the backfill queue, unscored."""
    with running.db.read(None) as session:
        clinic_id = session.scalar(select(Clinic.id))
    with running.db.write(clinic_id) as session:
        session.execute(
            update(ExamRow).values(status="queued", result_id=None, revision=2, backfill=True)
        )
        jobs.add_for_exams(session, JobKind.SCORE, Queue.BACKFILL, select(ExamRow))
    time.sleep(5)
    seconds, left = to_result_s(running, 21), waiting(running)
    with running.db.read(None) as session:
        assert session.scalar(select(func.count(Result.id)).filter_by(revision=2))
    return seconds, left


def with_largest_maps(running):
    largest = SimulatedDisc(0.6).scan(Eye.OD, shape=(2048, 2048), pixel_um=(2, 2)).heights_um
    largest[np.random.default_rng(0).random(largest.shape) < 0.02] = np.nan
    text = "\n".join(",".join(f"{value:14.9f}" for value in row) for row in largest).encode()
    with servers.api_client(running.api, running.key) as client, ThreadPoolExecutor(8) as pool:
        sent = pool.map(
            lambda n: servers.upload(client, text, 120, patient_id=n, pixel_um=2), range(8)
        )
        for response in list(sent):
            client.get(f"{response.headers['location']}/report.pdf").raise_for_status()
    return memory(running)


def measure(mode, exams):
    """A shared machine's speed wanders, so M is the median of three times during the run."""
    bare = bare_loop_per_s()
    with service.running(mode) as running:
        ms, idle = [mahotas_seconds()], to_result_s(running)
        first, _ = sustained(running, exams // 5)
        early = memory(running)
        ms.append(mahotas_seconds())
        rest, reads = sustained(running, exams - exams // 5)
        late, per_s = memory(running), 5 / (1 / first + 4 / rest)
        m = np.median([*ms, mahotas_seconds()])
        peak = with_largest_maps(running)
        behind, left = behind_backfill_s(running)
    return {
        "M": f"{m:.2f} s",
        "Upload to result, idle (median)": f"M/{m / idle:.0f}",
        "Exams finished per M, with their histories": f"{per_s * m:.0f}",
        "The same, as a share of the bare loop on two cores": f"{per_s / bare:.0%}",
        "Reading an exam under that load (p95)": f"M/{m / np.quantile(reads, 0.95):.0f}",
        "Upload to result during a backfill (median)": f"M/{m / behind:.0f}",
        "Jobs still waiting after that": left,
        f"Peak MB of the API and the largest other, after {exams // 5} exams": early,
        f"The same, after {exams}": late,
        "The same, after 8 maps of 2048 x 2048 as 60 MB of text, and their PDFs": peak,
    }


def main(exams):
    found = [measure(mode, exams) for mode in service.MODES]
    rows = ((name, *(each[name] for each in found)) for name in found[0])
    print(markdown_table(("Measure", *service.MODES), rows))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5000)
