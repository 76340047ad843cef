"""How healthy eyes' measurements change with age, so that an old eye is judged as an old one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from app.analysis.topography.rim import AGE, with_age
from app.domain.arrays import Floats
from app.domain.models.table import Table
from app.domain.results import Assessment, Category

AGES = 18, 90
"""The youngest and oldest ages that have norms. Other patients are judged at the nearer of them."""

_LAYERS = "rnfl", "mrw"
_THIN_Z = {Category.OUTSIDE_NORMAL_LIMITS: -3.09, Category.BORDERLINE: -2.326}
"""The z-scores under which a single thin sector makes a whole OCT abnormal or borderline."""


@dataclass(frozen=True, eq=False)
class Ageing:
    """Age norms for OCT values: the healthy mean at `usual_age`, the yearly change, and the SD.

    An exam with no age is taken to be of the usual age, which is the healthy training eyes' mean.
    """

    names: tuple[str, ...]
    usual_age: float
    mean: Floats
    per_year: Floats
    sd: Floats

    def change_by(self, age_years: Floats | float) -> Floats:
        years = np.nan_to_num(np.clip(age_years, *AGES) - self.usual_age)
        return np.asarray(np.multiply.outer(years, self.per_year))

    def taken_out(self, table: Table) -> Table:
        """Corrects measurements for age, to what they would be at the training eyes' mean age."""
        ages = table.columns([AGE])[:, 0] if AGE in table.names else np.nan
        return Table(self.names, table.columns(self.names) - self.change_by(ages))

    def z_scores(self, table: Table) -> list[dict[str, float]]:
        """Each exam's layer thicknesses, as SDs above the mean of healthy eyes of the same age."""
        rows = ((self.taken_out(table).values - self.mean) / self.sd).tolist()
        pairs = (zip(self.names, row, strict=True) for row in rows)
        return [{name: z for name, z in each if name.startswith(_LAYERS)} for each in pairs]

    def applied(
        self, found: Assessment, values: Mapping[str, float], age_years: float | None
    ) -> Assessment:
        """Adds each thickness's percentile for age to an assessment, and flags thin sectors."""
        stated = {name: values.get(name, np.nan) for name in self.names}
        (every,) = self.z_scores(Table.of(with_age(stated, age_years)))
        known = found.percentiles or {}
        z = {name: z for name, z in every.items() if name in values and name not in known}
        return replace(
            found,
            category=with_thin_sectors(found.category, z),
            percentiles=known | percentiles(z),
            thin_sectors=(*found.thin_sectors, *thin(z)),
        )


def percentiles(z_scores: Mapping[str, float]) -> dict[str, float]:
    return {
        name: min(max(round(100 * float(ndtr(z)), 1), 0.1), 99.9) for name, z in z_scores.items()
    }


def with_thin_sectors(category: Category, z_scores: Mapping[str, float]) -> Category:
    """Rates an OCT as borderline or abnormal if one sector is thin, which an average can hide."""
    thinnest = min(z_scores.values(), default=0)
    graver = (each for each, z in _THIN_Z.items() if thinnest < z or each is category)
    return next(graver, category)


def thin(z_scores: Mapping[str, float]) -> list[str]:
    return [name for name, z in z_scores.items() if z < _THIN_Z[Category.BORDERLINE]]
