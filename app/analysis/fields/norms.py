"""A 24-2 field against healthy eyes of the same age."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from app.domain.arrays import Floats

LEVELS = (0.05, 0.02, 0.01, 0.005)


@dataclass(frozen=True, eq=False)
class Deviations:
    """Deviations of one field, or of one in each row. Points are in the order of `grids.PLACES`."""

    total_db: Floats
    pattern_db: Floats
    md_db: Floats
    psd_db: Floats


@dataclass(frozen=True, eq=False)
class FieldNorms:
    """Age norms. `limits` has a row for each of `LEVELS`: upper limits for PSD, otherwise lower."""

    at_60_db: Floats
    db_per_year: Floats
    sd_db: Floats
    limits: dict[str, Floats]
    kind: Literal["field_norms"] = "field_norms"

    def deviations(self, db: Floats, age_years: Floats | float) -> Deviations:
        """MD and PSD weigh points by 1 / variance. Pattern deviation is from the seventh best."""
        total = db - self.at_60_db - np.multiply.outer(np.subtract(age_years, 60), self.db_per_year)
        weights = self.sd_db**-2 / np.sum(self.sd_db**-2)
        md = total @ weights
        psd = np.sqrt((total - md[..., None]) ** 2 @ weights * 52 / 51)
        return Deviations(total, total - np.sort(total)[..., -7, None], md, psd)

    def levels(self, name: str, values: Floats) -> Floats:
        """The smallest probability level whose limit each value is beyond, or 1."""
        limits = self.limits[name]
        beyond = values > limits if name == "psd_db" else values < limits
        return np.asarray(np.array([1, *LEVELS])[beyond.sum(axis=0)])
