"""The whole analysis of a 384 x 384 map, against mahotas's order-30 moments of it.

python -m benchmarks.speed
"""

import numpy as np

from app.analysis.topography.scoring import analyse
from app.domain.fields import ScanFields
from app.formats.height_maps import read_height_map
from app.services import bundles
from benchmarks.yardstick import SCAN, mahotas_seconds, median_seconds
from tests.samples import npy

FIELDS = ScanFields(eye="OD", pixel_um=11.3, unit="um", positive="anterior")


def whole_analysis(data):
    """Reading, the gate, every feature and every classifier."""
    bundle = bundles.shipped(bundles.TOPOGRAPHY)
    return analyse(read_height_map(data, FIELDS), bundle.model, bundle.info).features.report()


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


if __name__ == "__main__":
    main()
