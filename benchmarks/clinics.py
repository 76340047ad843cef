"""Two real clinics' series as tables to import, dated so that each patient was seen lately."""

import csv
import io
from collections import defaultdict
from datetime import date, timedelta

from app.analysis.fields import grids

DAYS_SINCE_LAST_VISIT = 20


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def washington(data):
    """Humphrey 24-2 fields, a row each."""
    rows = _dated(rows_of(data / "washington/fields.csv"), "age_years")
    return _table({**filing, **{name: row[name] for name in grids.NAMES}} for filing, row in rows)


def grape(data):
    """Octopus fields, a point a row, with the pressure of each visit."""
    points = [row for row in rows_of(data / "fields/grids.csv") if row["grid"] == "GRAPE"]
    return _table(
        filing
        | {"max_luminance_asb": 4000, "iop_mmhg": row["iop_mmhg"]}
        | {"x_deg": point["x_deg"], "y_deg": point["y_deg"], "db": row[f"s{point['point']}"]}
        for filing, row in _dated(rows_of(data / "fields/grape.csv"), "years")
        for point in points
    )


def _dated(rows, years):
    last = defaultdict(float)
    for row in rows:
        last[row["patient_id"]] = max(last[row["patient_id"]], float(row[years]))
    for row in rows:
        days = round(365.25 * (last[row["patient_id"]] - float(row[years])))
        day = date.today() - timedelta(DAYS_SINCE_LAST_VISIT + days)  # noqa: DTZ011
        filing = {name: row[name] for name in ("patient_id", "eye", "age_years")}
        yield filing | {"acquired_at": day, "orientation": "right_eye"}, row


def _table(rows):
    rows = list(rows)
    writer = csv.DictWriter(file := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return file.getvalue().encode()
