"""How far the probability moves when the same real disc is scanned or described another way.

python -m benchmarks.stability MANIFEST
"""

import io
import sys
from pathlib import Path

import numpy as np

from app.domain.inputs.scans import ScanInputs
from app.formats.grids.height_maps import read_height_map
from app.reports.model_cards.evaluation import markdown_table
from benchmarks.folds import out_of_fold
from benchmarks.rescans import any_direction, as_cslo, as_fellow_eye, noisy, rescan, tilted

HRT_PIXEL_UM = 11.3


def through_a_file(scan, factor, unit, positive):
    file = io.BytesIO()
    np.save(file, (scan.heights_um * factor).astype(np.float32))
    fields = ScanInputs(eye=scan.eye, pixel_um=scan.pixel_x_um, unit=unit, positive=positive)
    return read_height_map(file.getvalue(), fields)


def all_at_once(scan, rng):
    scan = rescan(scan, 256, HRT_PIXEL_UM, any_direction(150, rng))
    return through_a_file(
        as_fellow_eye(noisy(tilted(scan, rng), rng, 20)), -1e-3, "mm", "posterior"
    )


CHANGES = {
    "256 x 256, 10 degrees": lambda scan, rng: rescan(scan, 256, HRT_PIXEL_UM),
    "384 x 384, 15 degrees": lambda scan, rng: rescan(scan, 384, HRT_PIXEL_UM),
    "In mm": lambda scan, rng: through_a_file(scan, 1e-3, "mm", "anterior"),
    "As depths": lambda scan, rng: through_a_file(scan, -1, "um", "posterior"),
    "Tilted by 10%": tilted,
    "Shifted by 0.15 mm": lambda scan, rng: rescan(scan, shift_um=any_direction(150, rng)),
    "20 um of noise on its own pixels": lambda scan, rng: noisy(scan, rng, 20),
    "Mirrored as the other eye": lambda scan, rng: as_fellow_eye(scan),
    "All of these, at 10 degrees": all_at_once,
}
GRIDS = {
    "An HRT's 256 x 256 pixels of 11 um": lambda scan: rescan(scan, 256, HRT_PIXEL_UM),
    "The discs' own pixels of 94 um": lambda scan: scan,
}


def like_a_cslo(scan, analyse, rng):
    """For a good scan: whether it stays good, and how far its probability moves."""
    before = analyse(scan)
    if before.quality.verdict != "good":
        return np.nan, np.nan
    after = analyse(as_cslo(scan, before.inspection.disc.centre_mm, rng))
    now = after.assessment.probability
    moved = 1 if now is None else now - before.assessment.probability
    return after.quality.verdict == "good", moved


def trial(scan, analyse, rng):
    scans = [scan, *(change(scan, rng) for change in CHANGES.values())]
    probabilities = [analyse(each).assessment.probability for each in scans]
    return probabilities, [like_a_cslo(grid(scan), analyse, rng) for grid in GRIDS.values()]


def main(manifest):
    probabilities, cslo = (
        np.array(part, dtype=float) for part in zip(*out_of_fold(manifest, trial)[1], strict=True)
    )
    scored = probabilities[np.isfinite(probabilities[:, 0])]
    rows = []
    for name, moved in zip(CHANGES, np.abs(scored[:, 1:] - scored[:, :1]).T, strict=True):
        median, worst = np.nanpercentile(moved, [50, 95])
        rows.append((name, f"{median:.4f}", f"{worst:.4f}", f"{np.isnan(moved).mean():.1%}"))
    print(f"{len(scored)} real discs that are scored as they are, with simulated changes.\n")
    print(markdown_table(("Change", "Median", "95th percentile", "Now refused"), rows), end="\n\n")
    rows = []
    for name, (good, moved) in zip(GRIDS, cslo.transpose(1, 2, 0), strict=True):
        most = np.nanpercentile(np.abs(moved), 90)
        rows.append((name, np.isfinite(good).sum(), f"{np.nanmean(good):.1%}", f"{most:.3f}"))
    print(markdown_table(("Added on", "Good discs", "Stay good", "Nine in ten move under"), rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
