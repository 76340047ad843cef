"""Placing the thresholds in a table's columns s1, s2 and so on onto a visual field's grid."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

from app.domain.eye import Eye
from app.domain.inputs.parsing import folded
from app.domain.visual_field import BLIND_SPOT, GRIDS, NOT_SEEN_DB, Place, in_reading_order
from app.formats.found import BadRow
from app.formats.tables import cells

COLUMNS = {f"s{number}": number for number in range(201)}

_BY_COUNT = {52: "24-2", 54: "24-2", 68: "10-2", 74: "30-2", 76: "30-2"}
"""The test pattern to assume for each number of threshold columns."""

_SAY_WHICH = (
    "Set the `grid` option to 24-2, 24-2C, 30-2, 10-2 or G, or give each point a row with x_deg, "
    "y_deg and db."
)


@lru_cache(maxsize=1024)
def threshold(cell: str) -> float | None:
    return NOT_SEEN_DB if cell.replace(" ", "") == "<0" else cells.number(cell)


def placed(
    db: Mapping[int, float], last_column: int, grid: str | None, fields: Mapping[str, Any]
) -> list[dict[str, float]]:
    """Turns a row's thresholds, keyed by column number, into a visual field's points."""
    count = _count(last_column, grid)
    if max(db) < count - 1:
        raise BadRow(
            f"The row's thresholds stop at column s{max(db)}, but {count} are expected. The row "
            "may use another test pattern, or skip the blind spot. Name the pattern in a column "
            "headed `grid`, and keep empty cells for the blind spot."
        )
    grid = grid or _BY_COUNT[count]
    places = _places(grid, count, _is_left_chart(fields))
    if 0 in db or max(db) > len(places):
        raise BadRow(
            f"A {grid} field fills the columns s1 to s{len(places)}, but this row has thresholds "
            "outside that range. Check the test pattern."
        )
    return [{"x_deg": places[n - 1][0], "y_deg": places[n - 1][1], "db": v} for n, v in db.items()]


def _count(last_column: int, grid: str | None) -> int:
    """How many points a row's visual field has, by its test pattern or its last threshold."""
    if grid is None:
        if last_column not in _BY_COUNT:
            raise BadRow(
                f"The threshold columns, s1 to s{last_column}, do not show the grid of the field. "
                f"{_SAY_WHICH}"
            )
        return last_column
    if grid not in GRIDS:
        raise BadRow(f"Papilla does not know this field's grid. {_SAY_WHICH}", "grid")
    whole, bare = len(GRIDS[grid]), len(set(GRIDS[grid]) - set(BLIND_SPOT))
    if last_column < whole and last_column != bare:
        raise BadRow(
            f"A {grid} field has {whole} points, but the table ends at s{last_column}. Add the "
            "missing columns, or correct the grid."
        )
    return min(last_column, whole)


def _is_left_chart(fields: Mapping[str, Any]) -> bool:
    is_left = cells.eye_or_none(fields.get("eye")) is Eye.OS
    return is_left and folded(fields.get("orientation")) == "as_tested"


@cache
def _places(grid: str, count: int, is_left_chart: bool) -> Sequence[Place]:
    """A grid's test locations in reading order, as on a right or a left eye's printed chart."""
    own = [place for place in GRIDS[grid] if count == len(GRIDS[grid]) or place not in BLIND_SPOT]
    return in_reading_order((-x if is_left_chart else x, y) for x, y in own)
