"""Finding the chart of thresholds on a Humphrey report, by the shape of its grid."""

import re
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from app.domain.visual_field import BLIND_SPOT, GRIDS, NOT_SEEN_DB, Place, in_reading_order
from app.formats.printouts import unknown_layout
from app.formats.printouts.pages import Page, Word

_THRESHOLD = r"<0|[0-4]?\d|50"
_MOST_NUMBERS, _MOST_DEVIATION_DB = 600, 12
_NORMAL_DB = {"24-2": 30.0, "24-2C": 30.4, "30-2": 28.9, "10-2": 32.4}
"""The mean threshold of a healthy eye at age 60 for each grid, by Papilla's built-in norms."""
_AGEING_DB_PER_YEAR = 0.06
# MD weighs the centre more. In real fields it is within 3.9 dB of the plain mean's deviation.
_MD_TOLERANCE_DB = 5.0


def thresholds(page: Page, grid: str, is_left: bool) -> dict[Place, list[float]]:
    """Maps each test location on a report to its threshold, and to a second one if retested.

    Thresholds come from the page's topmost chart. A report with two threshold charts is refused.
    """
    places = in_reading_order((-x if is_left else x, y) for x, y in GRIDS[grid])
    numbers = [word for word in page.words if re.fullmatch(_THRESHOLD, word.text)]
    numbers = sorted(numbers, key=lambda word: -word.bottom)[:_MOST_NUMBERS]
    centres = np.array([_centre(word) for word in numbers])
    matches = (_match_grid(centres, first, places) for first in range(len(numbers)))
    charts = [[numbers[index] for index in found] for found in matches if found]
    if not charts:
        side = "left" if is_left else "right"
        raise unknown_layout(f"The report has no chart of a {side} eye's {grid} thresholds.")
    if any(max(map(_db, other)) > _MOST_DEVIATION_DB for other in charts[1:]):
        raise unknown_layout("The report shows several tests. Papilla reads only one per report.")
    tested = {word: [_db(word)] for word in charts[0]}
    pitch = abs(_centre(charts[0][1]) - _centre(charts[0][0]))
    # Older strategies print a second threshold in brackets, under the first.
    for again in (word for word in page.words if re.fullmatch(rf"\(({_THRESHOLD})\)", word.text)):
        apart = {word: abs(_centre(word) - _centre(again) - 0.3j * pitch) for word in tested}
        if apart[nearest := min(apart, key=apart.__getitem__)] < 0.4 * pitch:
            tested[nearest].append(_db(again))
    return dict(zip(places, tested.values(), strict=True))


def require_matching_md(
    db: dict[Place, float], grid: str, md_db: float, age_years: float | None
) -> None:
    """Refuses thresholds whose mean is far from what the report's printed MD implies."""
    mean_db = fmean(each for (x, y), each in db.items() if (abs(x), y) not in BLIND_SPOT)
    normal_db = _NORMAL_DB[grid] - _AGEING_DB_PER_YEAR * ((age_years or 60) - 60)
    if abs(mean_db - normal_db - md_db) > _MD_TOLERANCE_DB:
        raise unknown_layout(
            "The thresholds do not agree with the report's MD, so they may have been misread."
        )


def _centre(word: Word) -> complex:
    return complex(word.x, word.bottom)


def _db(word: Word) -> float:
    return NOT_SEEN_DB if "<" in word.text else float(word.text.strip("()"))


def _match_grid(centres: np.ndarray, first: int, places: Sequence[Place]) -> list[int] | None:
    """Matches the numbers printed on a Humphrey report to the points of a test grid.

    `centres` holds the numbers' positions, and `centres[first]` is at the top left. Returns an
    index into `centres` for each point, or None if there are missing or extra numbers.
    """
    offsets = centres - centres[first]
    below = -offsets.imag[(offsets.imag < -2) & (np.abs(offsets.real) < -0.4 * offsets.imag)]
    if not below.size or ((np.abs(offsets) < 1.3 * below.min()) & (offsets.imag > 5)).any():
        return None
    # Places are in steps of the grid, from fixation. The first column's length gives the step.
    steps = np.array([complex(*place) for place in places]) / (places[1][0] - places[0][0])
    rows = (np.abs(steps.real - steps[0].real) < 0.45).sum() - 1
    column = -offsets.imag[(offsets.imag < -2) & (np.abs(offsets.real) < 0.45 * below.min())]
    if len(column) < rows:
        return None
    seen = offsets * 2 * steps[0].imag / np.sort(column)[rows - 1] + steps[0]
    astray = seen[np.abs(seen[:, None] - steps).argmin(axis=0)] - steps
    seen -= complex(np.median(astray.real), np.median(astray.imag))
    apart = np.abs(seen[:, None] - steps)
    found = apart.argmin(axis=0)
    is_whole = apart.min(axis=0).max() < 0.4 and len(set(found)) == len(places)
    # A wider grid holds a narrower one, and a 24-2 of the other eye nearly does.
    is_beside = apart.min(axis=1) < 1.2
    is_beside[found] = False
    labels_an_axis = np.minimum(np.abs(seen.real), np.abs(seen.imag)) < 0.25
    is_alone = not (is_beside & ~labels_an_axis).any()
    return [int(each) for each in found] if is_whole and is_alone else None
