"""The quantities that are followed over time, such as MD and RNFL, with their noise and limits."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, eq=False)
class Measure:
    """A quantity that is followed over time, such as RNFL thickness, with its rates and limits.

    Rates are in the quantity's unit per year.
    """

    name: str
    followed: str  # The name of the overall value.
    unit: str
    fast: float  # The rate that takes a healthy eye to end-stage in about fifteen years.
    large_drop: float  # The smallest drop that is large.
    whole_sd: float  # The default test-retest SD of the overall value.
    sd_by_level: Mapping[float, float]  # The same for a sector or point, by its value.
    large_share: float = 0.0  # A large drop must also be this fraction of the value.
    ageing: float = 0.0  # Healthy eyes' mean rate of loss.
    allowed_ageing: float = 0.0  # The fastest loss that counts as normal ageing.
    floor: float | None = None
    floor_by_maker: Mapping[str, float] = field(default_factory=dict)
    needed: float = 6.0  # The Bayes factor for possible progression.
    sign: int = 1  # -1 if higher values are worse.

    @property
    def adds_up(self) -> bool:
        """True if the overall value is the sum of its sectors, as for an area, not their mean."""
        return self.unit in ("mm2", "mm3")


# The field's noise is that of weekly retests. The RNFL's whole is from Urata et al. (2020),
# and its floors are from Mwanza et al. (IOVS 2015;56:6344).
FIELD = Measure(
    "sensitivity", "sensitivity_db", "dB", fast=2, large_drop=4.9,
    ageing=0.065, allowed_ageing=0.065, floor=5, whole_sd=0.7,
    sd_by_level={0: 1.5, 2.5: 3.4, 7.5: 6, 12.5: 5.5, 17.5: 4.2, 22.5: 2.7, 27.5: 1.7, 32: 1.4},
)  # fmt: skip
MEAN_DEVIATION = Measure(
    "mean_deviation", "md_db", "dB", fast=2, large_drop=4.9, floor=-27, whole_sd=1,
    sd_by_level={-30: 1.2, -20: 2, -10: 1.7, -4: 1.2, 0: 0.8},
)  # fmt: skip
RNFL = Measure(
    "rnfl", "rnfl_g_um", "um", fast=4, large_drop=10, large_share=0.12, ageing=0.54,
    allowed_ageing=0.8, floor=50, needed=5, whole_sd=1.95, sd_by_level={50: 3.6, 150: 4.4},
    floor_by_maker={"zeiss": 57, "optovue": 65},
)  # fmt: skip
