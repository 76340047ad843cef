"""How long two commands and a FHIR report take, beside the first release.

python -m benchmarks.commands
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import pages, release
from benchmarks.imports import serving
from benchmarks.yardstick import ROOT, SCAN, median_seconds
from tests import servers

_ANALYZE = "analyze map.npy --eye OD --pixel-um 11.3 --unit um --positive anterior"


def command_seconds(checkouts, arguments):
    """The versions take turns. The first turn compiles the source, as an install does."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "map.npy"), SCAN.heights_um)
        env = servers.environment() | {"PYTHONDONTWRITEBYTECODE": ""}

        def once(checkout):
            own = {"env": env | {"PYTHONPATH": str(checkout)}, "cwd": folder}
            return median_seconds(
                lambda: subprocess.check_output([*release.PAPILLA, *arguments.split()], **own), 1
            )

        return np.median([list(map(once, checkouts)) for _ in range(8)][1:], axis=0)


def fhir_seconds(checkout):
    """The bundle of an eye with 8 visits, with its PDF. Each eye is asked for once."""
    with serving(checkout) as (_, client):
        paths = [
            pages.add_eye(client, 8, seed)[1].replace("report.pdf", "fhir") for seed in range(6)
        ]
        times = [median_seconds(lambda p=p: client.get(p).raise_for_status(), 1) for p in paths]
    return np.median(times[1:])


def measure():
    """By name, our seconds and the first release's."""
    with release.checkout() as first:
        return {
            "A FHIR report": (fhir_seconds(ROOT), fhir_seconds(first)),
            "`papilla --help`": command_seconds([ROOT, first], "--help"),
            "`papilla analyze`": command_seconds([ROOT, first], _ANALYZE),
        }


if __name__ == "__main__":
    for name, (ours, theirs) in measure().items():
        print(f"{name}: {ours:.2f} s, against {theirs:.2f} s")
