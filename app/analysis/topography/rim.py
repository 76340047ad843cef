"""Rim area compared with that of healthy discs of the same size.

The method follows the Moorfields Regression Analysis, but the coefficients are fitted here.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from app.analysis.predictors.scorer import HEADLINE, Judged
from app.analysis.topography.morphology import SECTORS
from app.domain.arrays import Floats
from app.domain.models.table import Table
from app.domain.results import Category, ModelInfo, RimComparison, RimRegion

DISC_AREA, AGE = "disc_area_mm2", "age_years"
REGIONS = {"g": "rim_area_mm2"} | {sector: f"rim_area_{sector}_mm2" for sector in SECTORS}
LEAST_AREA_MM2 = 0.005

_BORDERLINE, _OUTSIDE = 0.05, 0.001


def with_age(values: Mapping[str, float], age_years: float | None) -> dict[str, float]:
    return dict(values) if age_years is None else {**values, AGE: age_years}


@dataclass(frozen=True, eq=False)
class Regression:
    """A regression that predicts log rim area in healthy eyes, with the terms for its error.

    `spread` is inv(X'X), where X is the design matrix.
    """

    weights: Floats
    spread: Floats
    residual_sd: float
    freedom: int

    def predict(self, design: Floats) -> tuple[Floats, Floats]:
        """The expected log rim area, and the standard error of prediction for a new eye."""
        leverage = (design @ self.spread * design).sum(axis=1)
        return design @ self.weights, self.residual_sd * np.sqrt(1 + leverage)

    def lower_tail(self, design: Floats, area_mm2: Floats) -> Floats:
        expected, error = self.predict(design)
        t = (np.log(np.maximum(area_mm2, LEAST_AREA_MM2)) - expected) / error
        return np.asarray(stdtr(self.freedom, t))


@dataclass(frozen=True, eq=False)
class RimModel:
    """The normal limits of rim area, for the whole disc and each sector.

    `calibration` turns the worst z-score into log odds. It is used only to evaluate the model.
    """

    terms: tuple[str, ...]
    regions: dict[str, Regression]
    disc_area_mm2: tuple[float, float]
    calibration: tuple[float, float] = (1.0, 0.0)
    kind: Literal["rim"] = "rim"

    @property
    def inputs(self) -> tuple[str, ...]:
        return *self.terms, *(REGIONS[region] for region in self.regions)

    def lacks(self, values: Mapping[str, float]) -> list[str]:
        return [name for name in self.inputs if name not in values]

    def judge(self, table: Table) -> Judged:
        worst = np.min(list(self._tails(table).values()), axis=0)
        slope, intercept = self.calibration
        score = intercept - slope * ndtri(worst.clip(1e-12, 1 - 1e-12))
        return {HEADLINE: score}, [_category(tail) for tail in worst]

    def compare(self, values: Mapping[str, float], info: ModelInfo) -> RimComparison:
        """Compares each sector's rim area with normal limits. The worst one sets the category."""
        (low, high), area = self.disc_area_mm2, values[DISC_AREA]
        if not low <= area <= high:
            reason = (
                f"Rim area cannot be judged: this disc is {area:.2f} mm2, and the normal limits "
                f"cover discs of {low:g} to {high:g} mm2."
            )
            return RimComparison(Category.CANNOT_ASSESS, {}, (reason,), info)
        row = Table.of(values)
        tails, regions = self._tails(row), {}
        for region, line in self.regions.items():
            expected, error = line.predict(design_of(row, self.terms))
            limits = np.exp(expected + error * stdtrit(line.freedom, [0.5, _BORDERLINE, _OUTSIDE]))
            areas = np.round([values[REGIONS[region]], *limits], 3).tolist()
            regions[region] = RimRegion(_category(tails[region][0]), *areas)
        return RimComparison(_category(min(t[0] for t in tails.values())), regions, (), info)

    def _tails(self, table: Table) -> dict[str, Floats]:
        design = design_of(table, self.terms)
        return {
            region: line.lower_tail(design, table.columns([REGIONS[region]])[:, 0])
            for region, line in self.regions.items()
        }


def design_of(table: Table, terms: tuple[str, ...]) -> Floats:
    return np.column_stack([np.ones(len(table)), table.columns(terms)])


def _category(tail: float) -> Category:
    if tail < _OUTSIDE:
        return Category.OUTSIDE_NORMAL_LIMITS
    return Category.BORDERLINE if tail < _BORDERLINE else Category.WITHIN_NORMAL_LIMITS
