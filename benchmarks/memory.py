"""Peak resident memory of each process of the running service, on Linux.

python -m benchmarks.memory
"""

import contextlib
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from app.analysis.simulation.discs import SimulatedDisc
from app.domain.eye import Eye
from app.reports.evaluation import markdown_table
from benchmarks.yardstick import SCAN
from tests import servers
from tests.samples import npy
from tests.servers import PAPILLA, Process


def peak_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return round(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6)


def loads():
    largest = SimulatedDisc(0.6).scan(Eye.OD, shape=(2048, 2048), pixel_um=(2, 2)).heights_um
    largest[np.random.default_rng(0).random(largest.shape) < 0.02] = np.nan
    text = "\n".join(",".join(f"{value:14.9f}" for value in row) for row in largest).encode()
    return {
        "200 maps of 384 x 384": (npy(SCAN.heights_um), 11.3, 200),
        "then 8 of 2048 x 2048, as 60 MB of text": (text, 2, 8),
    }


def measure(mode, api, others, work):
    with servers.api_client(api, api.printed(r"papilla_\w+")) as client:
        for name, (file, pixel_um, count) in work.items():

            def send(n, file=file, pixel_um=pixel_um):
                return servers.upload(client, file, 120, patient_id=n, pixel_um=pixel_um).json()

            with ThreadPoolExecutor(8) as pool:
                assert all(e["assessment"]["probability"] for e in pool.map(send, range(count)))
            parent, *workers = (psutil.Process(p.popen.pid) for p in (api, *others))
            workers += [child for p in (parent, *workers) for child in p.children(recursive=True)]
            yield mode, name, peak_mb(parent), max(map(peak_mb, workers))


def main():
    work, serve = loads(), [PAPILLA, "serve", "--port", "0"]
    with contextlib.ExitStack() as stack:
        env = servers.environment(data_dir=stack.enter_context(tempfile.TemporaryDirectory()))
        rows = list(measure("Embedded", stack.enter_context(Process(serve, env=env)), [], work))
    with servers.postgresql() as database, servers.redis_server(servers.free_port()) as broker:
        env = servers.environment(database_url=database(), broker_url=broker)
        with Process(serve, env=env) as api, Process([PAPILLA, "worker"], env=env) as worker:
            rows += measure("Celery", api, [worker], work)
    print(markdown_table(("Mode", "Load, 8 at a time", "API (MB)", "Largest other (MB)"), rows))


if __name__ == "__main__":
    main()
