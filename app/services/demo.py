"""Fills a database with simulated patients, through the same path as real uploads."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from app.analysis.simulation.discs import SimulatedDisc
from app.domain.access import Caller
from app.domain.eye import Eye
from app.domain.fields import UploadFields, parse_fields
from app.domain.height_map import HeightMap
from app.services import uploads
from app.services.context import Context

DEVICE = "simulated"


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
    for name, scan in scans:
        path = folder / "upload.npy"
        fields = save(scan, path, name, "2024-03-05")
        uploads.accept(context, caller, parse_fields(UploadFields, fields), path)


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
