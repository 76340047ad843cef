"""The measures that are followed over time, and what counts as loss in each."""

from dataclasses import dataclass

from app.domain.exam import Kind


@dataclass(frozen=True, eq=False)
class Measure:
    """Amounts are of the whole measure, in `unit`, and rates are by the year.

    `followed` names the whole in a series. `sign` is -1 where a rise is the worsening.
    `ageing` is healthy eyes' mean loss; the test allows `allowed_ageing`, as they differ.
    A `fast` loss would use up the measure's range in about fifteen years.
    A drop is large from `large_drop`, or from `large_share` of the value if that is more.
    `needed` is the Bayes factor at which a loss is possible.
    """

    name: str
    kind: Kind
    followed: str
    unit: str
    fast: float
    large_drop: float
    large_share: float = 0.0
    ageing: float = 0.0
    allowed_ageing: float = 0.0
    floor: float | None = None
    needed: float = 6.0
    sign: int = 1

    @property
    def adds_up(self) -> bool:
        """Whether the whole is the sum of its parts, as an area is, and not their mean."""
        return self.unit in ("mm2", "mm3")


FIELD = Measure(
    "sensitivity", Kind.VISUAL_FIELD, "sensitivity_db", "dB", fast=2, large_drop=4.5,
    ageing=0.1, allowed_ageing=0.1, floor=5, needed=2.5,
)  # fmt: skip
RNFL = Measure(
    "rnfl", Kind.OCT, "rnfl_g_um", "um", fast=4, large_drop=10, large_share=0.12,
    ageing=0.54, allowed_ageing=0.8, floor=50, needed=5,
)  # fmt: skip
RIM_WIDTH = Measure(
    "mrw", Kind.OCT, "mrw_g_um", "um", fast=15, large_drop=20, large_share=0.12,
    ageing=1.34, allowed_ageing=2, floor=100,
)  # fmt: skip
POLARIMETRY = Measure(
    "retardation", Kind.POLARIMETRY, "average_um", "um", fast=3, large_drop=8, large_share=0.15,
    ageing=0.1, allowed_ageing=0.3, floor=30,
)  # fmt: skip

# The HRT gives several views of one rim, so each needs more evidence than a measure alone would.
_HRT = Kind.HRT_PARAMETERS
RIM_AREA = Measure(
    "rim_area", _HRT, "rim_area_mm2", "mm2", fast=0.12, large_drop=0.08, large_share=0.18,
    allowed_ageing=0.005, floor=0.3,
)  # fmt: skip
CUP_AREA = Measure(
    "cup_area", _HRT, "cup_area_mm2", "mm2", fast=0.12, large_drop=0.3, allowed_ageing=0.005,
    sign=-1,
)  # fmt: skip
RIM_VOLUME = Measure(
    "rim_volume", _HRT, "rim_volume_mm3", "mm3", fast=0.04, large_drop=0.045, large_share=0.28,
    allowed_ageing=0.002, floor=0.05, needed=12,
)  # fmt: skip
CUP_VOLUME = Measure(
    "cup_volume", _HRT, "cup_volume_mm3", "mm3", fast=0.04, large_drop=0.12, large_share=0.3,
    allowed_ageing=0.002, needed=12, sign=-1,
)  # fmt: skip
CUP_SHAPE = Measure(
    "cup_shape", _HRT, "cup_shape", "", fast=0.03, large_drop=0.13, allowed_ageing=0.002,
    needed=12, sign=-1,
)  # fmt: skip
HRT_RNFL = Measure(
    "contour_rnfl", _HRT, "contour_rnfl_mm", "mm", fast=0.025, large_drop=0.12,
    allowed_ageing=0.001, floor=0.05, needed=12,
)  # fmt: skip

MEASURES = (
    FIELD, RNFL, RIM_WIDTH, POLARIMETRY, RIM_AREA, CUP_AREA, RIM_VOLUME, CUP_VOLUME, CUP_SHAPE,
    HRT_RNFL,
)  # fmt: skip
