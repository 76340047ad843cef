"""A visual field's points, and what Papilla says of them. +x is temporal and +y superior."""

from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, Field

from app.domain.results import ModelInfo

Place = tuple[float, float]

_ROWS = {21: (-9, 9), 15: (-15, 15), 9: (-21, 21), 3: (-27, 21)}
GRID_24_2: tuple[Place, ...] = tuple(
    (x, y) for y in range(21, -22, -6) for x in range(_ROWS[abs(y)][0], _ROWS[abs(y)][1] + 1, 6)
)
"""The 24-2 grid's 54 points in a right eye, from left to right and from the top down."""

NOT_SEEN_DB = -2.0


class Point(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    x_deg: float = Field(ge=-90, le=90)
    y_deg: float = Field(ge=-90, le=90)
    db: float = Field(ge=-1e6, le=1e6, description="Negative if the stimulus was not seen.")


@dataclass(frozen=True)
class Deviation:
    """A visual field point's deviations from normal, in right-eye layout.

    Each `p` is the smallest of the levels 0.05, 0.02, 0.01 and 0.005 that the deviation is under.
    """

    x_deg: float
    y_deg: float
    db: float
    total_db: float | None = None
    total_p: float | None = None
    pattern_db: float | None = None
    pattern_p: float | None = None


@dataclass(frozen=True)
class FieldAnalysis:
    """A visual field's deviations and Papilla's indices. The device's are in the exam's `values`.

    `sectors_db` is the mean total deviation, named by the sector of the disc that serves it.
    """

    grid: str
    points: list[Deviation]
    md_db: float | None = None
    md_p: float | None = None
    psd_db: float | None = None
    psd_p: float | None = None
    sectors_db: dict[str, float] | None = None
    stage: str | None = None
    model: ModelInfo | None = None
