"""How far the probability moves when a real disc arrives as an OCT's file, and which are refused.

python -m benchmarks.oct_surfaces MANIFEST
"""

import sys
import tempfile
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path

import numpy as np

from app.analysis.topography.inspection import inspect
from app.domain.errors import InvalidInput
from app.domain.eye import Eye
from app.reports.model_cards.evaluation import markdown_table
from app.services.intake import reading
from app.services.intake.reading import read_local
from app.services.offline.samples import dicom_files, vol_files
from benchmarks.folds import out_of_fold
from benchmarks.rescans import axes_um, rescan

FILING = "A", date(1960, 1, 1), datetime.fromisoformat("2024-03-05")


def spectralis_raster(scan):
    """73 B-scans of 384 A-scans over 15 degrees, the usual disc raster."""
    fine = rescan(scan, 384, 11.5)
    return vol_files.raster(
        replace(fine, heights_um=fine.heights_um[11::5][:73], pixel_y_um=57.5), FILING
    )


def radial(count):
    def write(scan):
        disc = inspect(scan).disc
        x_mm, y_mm = disc.centre_mm if disc else (0, 0)
        centre = complex(x_mm if scan.eye is Eye.OD else -x_mm, -y_mm)
        return vol_files.radial(rescan(scan, 256, scan.pixel_x_um / 4), FILING, count, centre)

    return write


def macula(scan, rng):
    """A simulated fovea on a curved, tilted retina, as rough as the scan's own margin."""
    down, across = axes_um(scan)
    r = np.hypot(down[:, None], across) / 1000
    pit = rng.uniform(80, 190) * np.exp(-0.5 * (r / rng.uniform(0.28, 0.45)) ** 2)
    heights = 40 * np.exp(-((r - 1.2) ** 2)) - pit + rng.uniform(0, 30) * r**2
    heights += rng.normal(0, 0.03) * across + rng.normal(0, 5, r.shape)
    return vol_files.raster(replace(scan, heights_um=heights), FILING)


FORMS = {
    ".vol raster, on its own grid": lambda scan: vol_files.raster(scan, FILING),
    ".vol raster, 73 x 384": spectralis_raster,
    "DICOM Height Map Segmentation": lambda scan: dicom_files.height_map_segmentation(scan, FILING),
    ".vol radial, 48 B-scans": radial(48),
    ".vol radial, 24 B-scans": radial(24),
    ".vol radial, 12 B-scans": radial(12),
}


def imported(data, analyse):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "scan")).write_bytes(data)
        scan, inputs, _ = read_local(path, {})
        try:
            reading.checked_map(path, inputs, needs_a_disc=True)
        except InvalidInput:
            return -1
    return analyse(scan).assessment.probability


def trial(scan, analyse, rng):
    files = [*(write(scan) for write in FORMS.values()), macula(scan, rng)]
    return [analyse(scan).assessment.probability, *(imported(each, analyse) for each in files)]


def main(manifest):
    every = np.array(out_of_fold(manifest, trial)[1], dtype=float)
    own, *written, _ = every[np.isfinite(every[:, 0])].T
    rows = []
    for name, found in zip(FORMS, written, strict=True):
        moved = np.percentile(np.abs(found - own)[found >= 0], [50, 95])
        rows.append((name, *(f"{each:.4f}" for each in moved), f"{1 - (found >= 0).mean():.1%}"))
    print(f"{len(own)} real discs that are scored as they are.\n")
    print(markdown_table(("Written as", "Median", "95th percentile", "Now not scored"), rows))
    refused, scored = (every[:, -1] == -1).mean(), (every[:, -1] >= 0).mean()
    print(f"\nSimulated maculas: {refused:.1%} refused, {scored:.1%} scored.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
