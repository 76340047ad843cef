from itertools import permutations

import numpy as np
import pytest
from scipy import stats

from app.analysis.fields import grids
from app.analysis.fields.assessment import assess_field
from app.analysis.fields.norms import FieldNorms
from app.analysis.kinds.visual_field import VisualField
from app.analysis.progression.readings.pointwise import pointwise, poplr
from app.services.models import bundles

NORMS = bundles.field_norms()
X, Y = grids.XY.T


def field(loss_db=0.0, mirror=1, **stated):
    """The norm for a person of 60, less `loss_db`."""
    db = np.maximum(NORMS.model.at_60_db - loss_db, -1)
    points = [{"x_deg": mirror * x, "y_deg": y, "db": v} for x, y, v in zip(X, Y, db, strict=True)]
    filing = {"patient_id": "A", "eye": "OD", "acquired_at": "2024-03-05", "age_years": 60}
    return VisualField(**filing | {"kind": "visual_field", "points": points} | stated)


def assessed(*arguments, **stated):
    return assess_field(field(*arguments, **stated), NORMS.model, NORMS.info)


def test_deviations_match_a_case_worked_by_hand():
    """At 70 the norm is 29 dB. Twelve points have 19, thirty-four 27, and six 31."""
    norms = FieldNorms(np.full(52, 30.0), np.full(52, -0.1), np.full(52, 2.0), {})
    found = norms.deviations(np.repeat([19.0, 27, 31], [12, 34, 6]), 70)
    assert found.total_db == pytest.approx(np.repeat([-10, -2, 2], [12, 34, 6]))
    assert found.pattern_db == pytest.approx(np.repeat([-8, 0, 4], [12, 34, 6]))
    assert found.md_db == pytest.approx(-176 / 52)
    assert found.psd_db == pytest.approx(((1360 - 176**2 / 52) / 51) ** 0.5)


def test_a_variable_point_counts_for_less_in_md():
    norms = FieldNorms(np.full(52, 30.0), np.zeros(52), np.repeat([1.0, 2], 26), {})
    assert norms.deviations(np.repeat([30.0, 20], 26), 60).md_db == pytest.approx(-2)


def test_poplr_is_scipys_regressions_joined_by_fisher_over_every_order():
    years = np.array([0, 0.6, 1.1, 2.0, 2.4])
    db = np.random.default_rng(1).normal(25, 2, (5, 4)) - np.outer(years, [0, 0, 1, 2])

    def fits(order):
        return [stats.linregress(years, each, alternative="less") for each in db[list(order)].T]

    sums = np.array([-np.log([f.pvalue for f in fits(o)]).sum() for o in permutations(range(5))])
    assert poplr(years, db) == pytest.approx((sums[0], np.mean(sums >= sums[0])))
    expected = [(fit.slope, fit.pvalue) for fit in fits(range(5))]
    assert np.transpose(pointwise(years, db)) == pytest.approx(np.array(expected))


def test_an_upper_arcuate_defect_points_to_the_inferior_disc_in_either_eye():
    loss = 15 * ((Y > 0) & (Y < 12) & (X < 0))
    right, assessment = assessed(loss)
    assert min(right.sectors_db, key=right.sectors_db.get) == "ti"
    assert assessment.category == "outside_normal_limits"
    assert assessed(loss, -1, eye="OS", orientation="as_tested")[0] == right
    assert assessed(loss, eye="OS", orientation="right_eye")[0] == right


def test_a_left_eye_with_the_wrong_orientation_is_refused():
    quality = field(0, -1, eye="OS", orientation="right_eye").quality()
    assert (quality.verdict, quality.findings[0].code) == ("unusable", "other_eye")


@pytest.mark.parametrize(
    ("loss_db", "stage"),
    [
        (0, "none"),
        (12 * ((X < -20) & (Y > 0)), "early"),
        (7, "moderate"),
        (13, "severe"),
        (40 * ((X == 3) & (Y == 3)) + 12 * ((X < -20) & (Y > 0)), "severe"),
    ],
    ids=["healthy", "nasal step", "MD of -7", "MD of -13", "a blind central point"],
)
def test_hodapp_stages(loss_db, stage):
    assert assessed(loss_db)[0].stage == stage


@pytest.mark.parametrize(
    "stated", [{"age_years": None}, {"stimulus_size": "V"}, {"strategy": "SWAP"}]
)
def test_a_field_that_the_norms_do_not_fit_is_not_assessed(stated):
    analysis, assessment = assessed(**stated)
    assert (assessment.category, analysis.md_db) == ("cannot_assess", None)


@pytest.mark.parametrize(("db", "category"), [(31, "within_normal_limits"), (-1, "borderline")])
def test_blind_points_beyond_the_grid_are_not_passed_over(db, category):
    extra = [{"x_deg": x, "y_deg": 5, "db": db} for x in (-7, -5, 1)]
    assert assessed(points=[*field().points, *extra])[1].category == category
