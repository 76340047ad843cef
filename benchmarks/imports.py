"""How long a table takes to import over HTTP, while the workers score it, and the memory it takes.

python -m benchmarks.imports
"""

import contextlib
import tempfile
import time
from pathlib import Path

import numpy as np

from app.analysis.fields import grids
from app.analysis.simulation.measurements import simulated_field, simulated_rnfl
from app.reports.model_cards.evaluation import markdown_table
from app.services.offline.samples.text_files import table
from benchmarks import release
from tests import servers

SERVE = [*release.PAPILLA, "serve", "--port", "0"]


def rows_of(kind, count, visits):
    rng = np.random.default_rng(count)
    for n in range(count):
        row = {
            "patient_id": f"P{n // visits}",
            "eye": "OD",
            "acquired_at": f"{2010 + n % visits}-03-05",
        }
        if kind == "RNFL":
            yield row | {"manufacturer": "Heidelberg", **simulated_rnfl(0.2, rng)["values"]}
        else:
            db = (int(point["db"]) for point in simulated_field(0.2, rng)["points"])
            yield row | {
                "age_years": 60,
                "s26": 20,
                "s35": 0,
                **dict(zip(grids.NAMES, db, strict=True)),
            }


def peak_mb(server):
    statuses = (Path(f"/proc/{each.pid}/status").read_text() for each in server.family)
    return (
        max(int(text.split("VmHWM:")[1].split()[0]) for text in statuses if "VmHWM" in text) // 1024
    )


@contextlib.contextmanager
def serving(checkout):
    with tempfile.TemporaryDirectory() as folder:
        env = servers.environment(data_dir=folder) | {"PYTHONPATH": str(checkout)}
        with (
            servers.Process(SERVE, env=env, cwd=checkout) as server,
            servers.api_client(server, server.printed(r"papilla_\w+")) as client,
        ):
            servers.upload(client, wait=60)
            yield server, client


def timed(client, data, as_a_job=False):
    started, prefer = time.perf_counter(), {"Prefer": "respond-async"} if as_a_job else {}
    report = client.post("/v1/imports", files={"file": data}, headers=prefer, timeout=900).json()
    while report.get("status") in ("queued", "running"):
        time.sleep(0.2)
        report = client.get(f"/v1/imports/{report['id']}").json()
    assert report["rows"], report
    assert not report["counts"]["refused"]
    return time.perf_counter() - started


def main(other):
    rows = []
    for kind, count, visits in [
        ("RNFL", 10_000, 1),
        ("RNFL", 10_000, 10),
        ("24-2", 10_000, 10),
        ("24-2", 1000, 10),
        ("24-2", 40_000, 10),
    ]:
        data, before = table(list(rows_of(kind, count, visits))), None
        if count == 10_000:
            with serving(other) as (_, client):
                before = timed(client, data)
        with serving(Path.cwd()) as (server, client):
            first, again, peak = timed(client, data), timed(client, data), peak_mb(server)
        with serving(Path.cwd()) as (_, client):
            job = timed(client, data, as_a_job=True)
        seconds = (f"{each:.1f}" for each in (first, again, job))
        compared = f"{before:.0f} s, {before / first:.1f} times as long" if before else ""
        rows.append((f"{count:,} {kind}, {visits} a patient", *seconds, str(peak), compared))
    print(
        markdown_table(
            ("Rows", "Seconds", "Again", "As a job", "Peak MB", "The first release"), rows
        )
    )


if __name__ == "__main__":
    with release.checkout() as first_release:
        main(first_release)
