"""The indices and progression of a real series of fields, against PyVisualFields.

python -m benchmarks.field_speed

The series is that package's own example. Its side is the deviations, the indices and PoPLR.
"""

import contextlib
import io
from functools import partial
from uuid import UUID

import pandas as pd

from app.analysis import kinds
from app.analysis.assessing import Models
from app.domain.visual_field import GRIDS
from app.services.models import bundles
from benchmarks.field_norms import py_visual_fields
from benchmarks.series import history
from benchmarks.yardstick import median_seconds

MODELS = Models([], bundles.shipped_of_kind)


def as_sent(table):
    """The table's rows as Papilla's JSON. Like making the table, this is not timed."""
    for row in table.to_dict("records"):
        places = enumerate(GRIDS["24-2"], 1)
        points = [{"x_deg": x, "y_deg": y, "db": max(row[f"l{k}"], -1)} for k, (x, y) in places]
        filing = {"patient_id": "A", "eye": "OD", "acquired_at": str(row["date"])[:10]}
        yield filing | {"kind": "visual_field", "points": points, "age_years": row["age"]}


def ours(sent):
    readings = []
    for n, field in enumerate(map(kinds.measurement, sent)):
        field.assess(MODELS)
        readings.append(field.reading(UUID(int=n), field.acquired_at.date()))
    return history([], readings=readings).progression


def theirs(table):
    from PyVisualFields import visualFields

    with contextlib.redirect_stdout(io.StringIO()):
        return py_visual_fields(table), visualFields.poplr(table)


def measure():
    """By the number of visits, our seconds and theirs."""
    from PyVisualFields import visualFields

    table = visualFields.data_vfpwgSunyiu24d2().query("eye == 'OD'")
    table["date"], found = pd.to_datetime(table["date"]), {}
    for visits in (8, len(table)):
        own = table.head(visits)
        tasks = partial(ours, list(as_sent(own))), partial(theirs, own)
        found[visits] = [median_seconds(task, 11) for task in tasks]
    return found


if __name__ == "__main__":
    for visits, (own, other) in measure().items():
        print(f"{visits} fields: {1000 * own:.0f} ms, against {1000 * other:.0f} ms")
