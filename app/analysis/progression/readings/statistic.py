"""The trained test for progression in a series of visual fields, or of their MDs."""

from dataclasses import dataclass

import numpy as np

from app.analysis.predictors.trees import Trees
from app.analysis.progression.readings import features
from app.analysis.progression.readings.layouts import Layout
from app.analysis.progression.timeline import Timeline
from app.domain.arrays import Floats
from app.domain.models.table import Table

SHARES = np.array([0.999, 0.9, 0.7, 0.5, 0.3, 0.2, 0.1, 0.07, 0.05, 0.03, 0.02, 0.01, 0.005])
EVERY_SERIES = "all"
_LONG, _ORDER_FACTOR = 6, 3
_LENGTHS = {1: "2 visits", 2: "3 visits", 3: "4 or 5 visits", 4: "4 or 5 visits"}


@dataclass(frozen=True, eq=False)
class Statistic:
    """A trained test for progression in a series of visual fields.

    Decision trees score the series. The p-value is how often a series with shuffled visits scores
    as high. `limits` holds the quantiles of those shuffled scores. `sd` is a point's noise at each
    sensitivity in `levels`.
    """

    levels: Floats
    sd: Floats
    trees: Trees
    limits: dict[str, Floats]

    def test(self, layout: Layout, timeline: Timeline, db: Floats) -> float:
        """The p-value for loss in a series of fields. `db` has one age-corrected row per visit."""
        cells, sd = with_noise(layout, db, self.levels, self.sd)
        row = features.of_series(layout, timeline, cells, sd)
        score = self.trees.score(Table(features.names(layout), row[None]))[0]
        p_value = self.p_value(score, groups_of(layout, timeline))
        is_long = timeline.freedom + 1 >= _LONG and layout.columns[1:]
        if is_long and p_value > _ORDER_FACTOR / features.ORDERS_FOR_P:
            # The trees have seen few long series, whose order alone can prove a local loss.
            return min(p_value, _ORDER_FACTOR * features.p_by_order(layout, timeline, cells, sd))
        return p_value

    def p_value(self, score: float, groups: tuple[str, ...]) -> float:
        limits = next(self.limits[group] for group in groups if group in self.limits)
        return float(np.exp(np.interp(score, limits, np.log(SHARES)) - max(score - limits[-1], 0)))


def with_noise(layout: Layout, db: Floats, levels: Floats, sd: Floats) -> tuple[Floats, Floats]:
    """Returns each test point's dB at each visit, and its noise SD, which rises with damage."""
    level = (cells := db @ layout.cells.T).mean(axis=0)
    return cells, np.interp(0.75 * level + 0.25 * level.mean(), levels, sd)


def groups_of(layout: Layout, timeline: Timeline) -> tuple[str, ...]:
    """Names the null distributions that suit a series' length and grid, the best first."""
    length = _LENGTHS.get(timeline.freedom, "6 or more visits")
    if layout.is_uneven:
        return f"{length}, uneven grid", "uneven grid", length, EVERY_SERIES
    return length, EVERY_SERIES
