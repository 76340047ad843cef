"""Fills a database with simulated patients, through the same path as real uploads."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from app.analysis import kinds
from app.analysis.kinds.topography import Topography
from app.analysis.simulation.discs import SimulatedDisc
from app.analysis.simulation.measurements import simulated_field, simulated_rnfl
from app.analysis.simulation.visits import Notch, rescanned
from app.domain.access import Caller
from app.domain.eye import Eye
from app.domain.height_map import HeightMap
from app.domain.inputs.parsing import parse_inputs
from app.domain.treatment import TreatmentInputs
from app.formats.grids.height_maps import require_readable
from app.services.intake.submissions import Arrival, submit
from app.services.patients import treatments
from app.services.runtime.context import Context

DEVICE = "simulated"
_FOLLOWED, _PRESSURES = "SIMULATED-combined", (22, 21, 16, 17, 18, 18, 14, 17)


def populate(context: Context, caller: Caller, folder: Path) -> None:
    blinked = SimulatedDisc(0.3, seed=4).scan(Eye.OD)
    blinked.heights_um[100:150] = np.nan
    scans = [
        ("healthy", SimulatedDisc(0.0, seed=1).scan(Eye.OD)),
        ("healthy", SimulatedDisc(0.05, seed=1).scan(Eye.OS)),
        ("glaucoma", SimulatedDisc(0.9, seed=2).scan(Eye.OD)),
        ("glaucoma", SimulatedDisc(0.65, seed=2).scan(Eye.OS)),
        ("wrong-eye", replace(SimulatedDisc(0.1, seed=6).scan(Eye.OD), eye=Eye.OS)),
        ("blink", blinked),
    ]
    for name, scan, day in [*((*each, "2024-03-05") for each in scans), *_followed_eyes()]:
        path = folder / "upload.npy"
        inputs = parse_inputs(Topography, save(scan, path, name, day))
        submit(context, caller, [Arrival(inputs, path, require_readable(path, inputs))])
    submit(context, caller, [Arrival(each) for each in _measurements()])
    for eye, kind, name, day in (
        (Eye.OD, "medication", "Latanoprost", _day(1)),
        (Eye.OD, "laser", "Selective trabeculoplasty", _day(5)),
        (Eye.OS, "medication", "Latanoprost", _day(1)),
    ):
        given = {"patient_id": _FOLLOWED, "eye": eye, "kind": kind, "name": name, "started_on": day}
        treatments.add(context, caller, parse_inputs(TreatmentInputs, given))


def _measurements() -> Iterator[kinds.Inputs]:
    """The combined patient's tests. OD loses temporal-inferior fibres and upper field."""
    rng = np.random.default_rng(1)
    for visit, (eye, pace) in product(range(8), {Eye.OD: 1.0, Eye.OS: 0.0}.items()):
        filing = {
            "patient_id": _FOLLOWED, "eye": eye, "acquired_at": _day(visit),
            "device": DEVICE, "birth_date": "1957-03-04", "patient_name": "Simulated Patient",
        }  # fmt: skip
        loss = pace * (0.2 + 0.07 * visit)
        values = {"iop_mmhg": _PRESSURES[visit] + 7 * pace, "cct_um": 525}
        tonometry = {"kind": "tonometry", "values": values, "method": "Goldmann"}
        for content in (simulated_rnfl(loss, rng), simulated_field(loss, rng), tonometry):
            yield kinds.inputs(filing | content)


def _day(visit: int) -> str:
    return f"{2021 + visit // 2}-{3 + 6 * (visit % 2):02}-05"


def _followed_eyes() -> Iterator[tuple[str, HeightMap, str]]:
    """Scans of eyes with eight visits each. The noisy patient's fifth is a stranger's, misfiled."""
    rng = np.random.default_rng(0)

    def disc(damage: float, seed: int, eye: Eye = Eye.OD) -> HeightMap:
        scan = SimulatedDisc(damage, seed).scan
        return scan(eye, shape=(128, 128), pixel_um=(34, 34), noise_um=0)

    for visit in range(8):
        day = _day(visit)
        eyes = {
            "stable": disc(0.2, 7),
            "progressing": Notch(290, 0.62).cut(disc(0.4 + 0.02 * visit, 8), 30 * visit),
            "combined": Notch(292, 0.62).cut(disc(0.55 + 0.02 * visit, 11), 25 * visit),
            "noisy": disc(0.85, 2) if visit == 4 else disc(0.15, 9),
        }
        fellow = ("combined", disc(0.1, 11, Eye.OS))
        for name, scan in [*eyes.items(), fellow]:
            yield name, rescanned(scan, rng, noise=0.7), day


def sample_upload(path: Path) -> dict[str, str]:
    """Write a map that is not in the database yet, and return the fields to send with it."""
    return save(SimulatedDisc(0.7, seed=5).scan(Eye.OD), path, "new", "2024-03-05")


def save(scan: HeightMap, path: Path, name: str, acquired_at: str) -> dict[str, str]:
    np.save(path, scan.heights_um.astype(np.float32))
    return {
        "patient_id": f"SIMULATED-{name}",
        "eye": scan.eye,
        "acquired_at": acquired_at,
        "pixel_um": str(scan.pixel_x_um),
        "unit": "um",
        "positive": "anterior",
        "device": DEVICE,
    }
