"""Any input gives a finite result or a named refusal."""

import contextlib
import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pydantic_core import to_jsonable_python

from app.analysis import kinds
from app.analysis.assessing import Models
from app.analysis.fields import grids
from app.domain.errors import InvalidInput
from app.domain.inputs.scans import ScanInputs
from app.formats.grids.height_maps import read_height_map
from app.formats.tables.dates import read_dates
from app.services.models import bundles
from benchmarks.series import history, reading_at, scan_at
from tests.samples import SCAN_FIELDS, small_scan
from tests.simulated_tables import rnfl

SHIPPED = Models([], bundles.shipped_of_kind)
FILING = {"patient_id": "A", "eye": "OD", "acquired_at": "2024-03-05", "manufacturer": "Heidelberg"}
NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.floats(-5, 200)
SEEDS = st.integers(0, 10**6)


def assert_finite(value):
    assert json.dumps(to_jsonable_python(value, inf_nan_mode="constants"), allow_nan=False)


def points(places, db):
    return [{"x_deg": x, "y_deg": y, "db": v} for (x, y), v in zip(places, db, strict=False)]


@given(
    st.text('0123456789 ,;.\t\n-eN"', max_size=40), st.sampled_from(",; \t"), st.integers(0, 1300)
)
def test_a_text_grid_with_anything_typed_into_it(junk, separator, place):
    text = "\n".join(separator.join(str(r * c) for c in range(300, 332)) for r in range(32))
    with contextlib.suppress(InvalidInput):
        scan = read_height_map(
            (text[:place] + junk + text[place:]).encode(), ScanInputs(**SCAN_FIELDS)
        )
        assert not np.isinf(scan.heights_um).any()


@given(st.lists(st.text("0123456789./-: TZ+MarAP", max_size=25) | st.text(max_size=9), max_size=4))
def test_any_column_of_dates(cells):
    assert read_dates({"acquired_at": cells}, None)["acquired_at"].keys() <= set(cells)


@given(
    st.dictionaries(st.sampled_from(sorted(kinds.measured("oct").ranges())), NUMBERS, max_size=4)
)
def test_any_oct_values(values):
    found = kinds.measurement(FILING | {"kind": "oct", "values": rnfl() | values}).assess(SHIPPED)
    assert_finite(found)
    assert found.assessment.probability is not None or found.assessment.reasons


@given(
    st.lists(st.floats(-1e6, 1e6) | st.floats(-5, 40), min_size=52, max_size=52), st.floats(0, 120)
)
def test_any_field(db, age):
    stated = FILING | {"kind": "visual_field", "points": points(grids.PLACES, db), "age_years": age}
    assert_finite(kinds.measurement(stated).assess(SHIPPED))


@given(
    st.lists(
        st.tuples(st.integers(0, 40), st.sampled_from([0, 1, 12]), st.floats(-2, 36)),
        min_size=1,
        max_size=9,
    ),
    st.sampled_from([grids.PLACES, [(x, 0) for x in range(10)]]),
    st.sampled_from([None, 60]),
    SEEDS,
)
def test_any_series_of_fields_and_scans(visits, places, age, seed):
    """Blind, constant and erratic ones, some of them on one day."""
    rng, readings = np.random.default_rng(seed), []
    for quarter, noise, level in visits:
        db = rng.normal(level, noise, 52).clip(-1, 39)
        readings += [
            reading_at(quarter / 4, kind="visual_field", points=points(places, db), age_years=age),
            reading_at(quarter / 4, kind="oct", values=rnfl(0.3 + db[0] / 50)),
        ]
    found = history([], readings=readings)
    assert_finite([found.progression, found.noise_flags, [each.series for each in found.series]])


DISCS = [small_scan(damage, seed) for damage, seed in [(0, 0), (0.5, 0), (1, 0), (0.5, 3)]]


@given(st.lists(st.tuples(st.integers(0, 8), st.sampled_from(DISCS)), min_size=1, max_size=7))
def test_any_series_of_copies_and_strangers(visits):
    found = history([scan_at(disc, year) for year, disc in sorted(visits, key=lambda v: v[0])])
    assert_finite(
        [found.progression, found.noise_flags, [(s.series, s.change_map) for s in found.series]]
    )
