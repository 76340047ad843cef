from app.analysis.kinds.oct import mirrored
from app.analysis.measurements import ganglion_cells
from app.domain.eye import SECTOR_SPANS, Eye
from app.reports.presenters import Presenter

RNFL_RINGS = (
    {f"rnfl_{sector}_um": span for sector, span in SECTOR_SPANS.items()},
    {f"rnfl_clock_{h}_um": (30 * h + 75, 30 * h + 105) for h in range(1, 13)},
    {f"rnfl_quadrant_{q}_um": (90 * k - 45, 90 * k + 45) for k, q in enumerate("tsni")},
)
"""The start and end angle of each RNFL sector, clock hour and quadrant (0 temporal, 90 superior).
"""

GCIPL_RING = {f"gcipl_{sector}_um": span for sector, span in ganglion_cells.SPANS.items()}
_FIGURES = {"rnfl": RNFL_RINGS, "gcipl": (GCIPL_RING,)}

PRESENTER = Presenter(
    title="OCT",
    in_a_sentence="OCT",
    followed={"rnfl_g_um": 20, "mrw_g_um": 60, "gcipl_g_um": 12},
    position=2,
    figures=lambda _, values: [
        name for name, rings in _FIGURES.items() if any(r.keys() <= values.keys() for r in rings)
    ],
    # LOINC's clock hours are as the eye is seen, but Papilla keeps a left eye's mirrored.
    reported=lambda exam, values: mirrored(dict(values)) if exam.eye is Eye.OS else values,
    usually_typed=("rnfl_g_um", *RNFL_RINGS[0], *RNFL_RINGS[2]),
    loinc_report="86291-2",
)
