import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.analysis.simulation.discs import SimulatedDisc
from app.domain.eye import Eye
from app.domain.height_map import HeightMap
from benchmarks import rescans
from benchmarks.spoilers import CODES, SPOILERS
from tests.samples import analysed, small_scan

SOUND = SimulatedDisc(0.3, seed=1).scan(Eye.OD, shape=(384, 384))

ACTIONS = {
    "retake": {
        "missing_data",
        "motion",
        "noisy",
        "clipped",
        "flat",
        "off_centre",
        "field_too_small",
    },
    "fix_metadata": {"inverted", "implausible_unit", "implausible_field_size", "other_eye"},
    "clinician_review": {"swollen_disc", "outside_training"},
}


def codes(scan):
    return {finding.code: finding.severity for finding in analysed(scan).quality.findings}


def changed(where, value):
    heights = SOUND.heights_um + 1500
    heights[where] = value
    return replace(SOUND, heights_um=heights)


@pytest.mark.parametrize(
    ("damage", "category"), [(0, "within_normal_limits"), (1, "outside_normal_limits")]
)
@pytest.mark.parametrize("eye", Eye)
def test_a_sound_scan_is_good_and_scored(damage, category, eye):
    analysis = analysed(SimulatedDisc(damage, seed=1).scan(eye))
    assert analysis.quality.findings == ()
    assessment = analysis.assessment
    assert assessment.category == category
    assert set(assessment.scores) >= {"bayesian_network", "svm", "mlp"}
    odds = assessment.probability / (1 - assessment.probability)
    assert assessment.likelihood_ratio == pytest.approx(odds, rel=0.05)


@pytest.mark.parametrize("fault", SPOILERS)
def test_each_fault_is_named_with_its_action_value_and_limit(fault):
    code = CODES[fault]
    analysis = analysed(SPOILERS[fault](SOUND, np.random.default_rng(2)))
    finding = {finding.code: finding for finding in analysis.quality.findings}[code]
    assert code in ACTIONS[finding.action]
    stated = [float(n) for n in re.findall(r"-?\d+\.?\d*(?:e[-+]\d+)?", finding.detail)]
    for number in (finding.measured, finding.limit):
        assert pytest.approx(number, rel=0.06, abs=0.01) in stated


@pytest.mark.parametrize("fault", ["missing rows", "axial jump", "flat", "inverted", "small field"])
def test_an_unusable_map_gets_reasons_and_no_number(fault):
    analysis = analysed(SPOILERS[fault](SOUND, np.random.default_rng(2)))
    assessment = analysis.assessment
    assert analysis.quality.verdict == "unusable"
    assert assessment.category == "cannot_assess"
    assert assessment.reasons[0] == analysis.quality.findings[0].detail
    assert (assessment.probability, assessment.likelihood_ratio) == (None, None)
    assert (assessment.scores, analysis.features) == ({}, None)


def test_a_disc_that_looks_like_the_other_eyes_is_scored_only_once_confirmed():
    wrong = replace(SOUND, eye=Eye.OS)
    assert analysed(wrong).assessment.category == "cannot_assess"
    assert codes(replace(wrong, eye_confirmed=True)).get("other_eye") is None
    assert analysed(replace(wrong, eye_confirmed=True)).assessment.probability


@pytest.mark.parametrize(
    ("pixel_um", "speckle_um", "severity"),
    [
        (11.3, 45, None), (11.3, 65, None), (11.3, 90, "suspect"), (11.3, 130, "unusable"),
        (94, 25, None), (94, 55, "suspect"), (94, 90, "unusable"),
    ],
)  # fmt: skip
def test_fine_pixels_may_have_more_speckle_than_coarse_ones(pixel_um, speckle_um, severity):
    side = round(3400 / pixel_um)
    scan = SimulatedDisc(0.3, seed=1).scan(
        Eye.OD, shape=(side, side), pixel_um=(pixel_um, pixel_um), noise_um=speckle_um
    )
    assert codes(scan).get("noisy") == severity
    assert severity or codes(scan) == {}


def test_vessels_curvature_and_speckle_leave_discs_good_and_their_scores_steady():
    rng, moves, verdicts = np.random.default_rng(0), [], []
    for seed in range(30):
        scan = SimulatedDisc(seed / 40, seed).scan(Eye.OS, noise_um=0)
        before = analysed(scan)
        after = analysed(rescans.as_cslo(scan, before.inspection.disc.centre_mm, rng))
        verdicts.append(after.quality.verdict)
        moves.append(after.assessment.probability - before.assessment.probability)
    assert verdicts.count("good") >= 27
    assert np.quantile(np.abs(moves), 0.9) < 0.09
    assert abs(np.mean(moves)) < 0.02


@pytest.mark.parametrize("depth_um", [400, 600, 800])
@pytest.mark.parametrize("radius_mm", [0.4, 0.6])
def test_a_plain_cup_in_a_level_retina_is_not_called_swollen(depth_um, radius_mm):
    x, y = np.meshgrid(*[np.linspace(-1.45, 1.45, 256)] * 2)
    cup = -depth_um / (1 + np.exp((np.hypot(x, y) - radius_mm) / 0.08))
    scan = rescans.noisy(HeightMap(cup, 11.3, 11.3, Eye.OD), np.random.default_rng(0), 10)
    assert "swollen_disc" not in codes(scan)
    assert analysed(scan).assessment.probability


def test_a_healthy_disc_with_no_cup_is_scored_as_healthy():
    x, y = np.meshgrid(*[np.linspace(-1.45, 1.45, 256)] * 2)
    ridge = 170 * np.exp(-((x / 0.45) ** 2) - (y / 0.9) ** 2)
    scan = rescans.noisy(HeightMap(ridge, 11.3, 11.3, Eye.OD), np.random.default_rng(0), 10)
    analysis = analysed(scan)
    assert not analysis.features.cup.has_cup
    assert analysis.assessment.category == "within_normal_limits"


def test_a_missing_cup_floor_is_not_bridged_into_a_healthy_disc():
    assert codes(changed(np.s_[172:212, 172:212], np.nan)) == {"missing_data": "unusable"}


def test_a_blink_clear_of_the_disc_is_flagged_and_still_scored():
    assert codes(changed(np.s_[20:60], np.nan)) == {"missing_data": "suspect"}


@pytest.mark.parametrize(
    ("value", "code"),
    [(0, "unmarked_missing_data"), (65535, "implausible_unit"), (-9999, "implausible_unit")],
)
def test_an_undeclared_marker_is_not_read_as_a_height(value, code):
    assert codes(changed(np.s_[180:184, 100:110], value)) == {code: "unusable"}


@pytest.mark.parametrize(("sd_um", "verdict"), [(25, "good"), (45, "suspect"), (70, "unusable")])
def test_the_devices_own_quality_figure_counts(sd_um, verdict):
    assert analysed(replace(SOUND, topography_sd_um=sd_um)).quality.verdict == verdict


@pytest.mark.parametrize(("value", "code"), [(7.0, "flat"), (np.nan, "missing_data")])
def test_a_map_of_one_value(value, code):
    assert codes(changed(np.s_[:], value)) == {code: "unusable"}


@given(
    seed=st.integers(0, 10**6),
    pixel_um=st.tuples(*[st.sampled_from([1e-3, 20, 36, 45, 130, 1e6])] * 2),
    scale=st.sampled_from([-1, 1e-9, 0.3, 1, 3, 1e9]),
    missing=st.sampled_from([0, 0.05, 0.6, 0.89, 0.999]),
    hole=st.tuples(st.integers(0, 70), st.integers(0, 76)),
)
def test_any_map_gives_a_finite_score_or_a_named_refusal(seed, pixel_um, scale, missing, hole):
    rng = np.random.default_rng(seed)
    heights = small_scan(rng.random(), seed).heights_um * scale
    heights[rng.random(heights.shape) < missing] = np.nan
    heights[: hole[0], : hole[1]] = np.nan
    analysis = analysed(HeightMap(heights, *pixel_um, Eye.OS))
    assert analysis.assessment.reasons or 0 < analysis.assessment.probability < 1
    assert all(np.isfinite(finding.measured) for finding in analysis.quality.findings)
