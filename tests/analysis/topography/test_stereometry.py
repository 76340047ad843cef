import numpy as np
import pytest
import statsmodels.api as sm

from app.analysis.case import Case
from app.analysis.topography import stereometry
from app.analysis.topography.surface import measured_pixels, surface_of
from app.domain.errors import InvalidInput
from app.domain.eye import Eye
from app.domain.height_map import HeightMap
from app.domain.models.recipes import Options
from app.domain.results import ModelInfo
from app.training.recipes import rim_recipe

DISC, CUP, DEPTH = 0.9, 0.6, 0.5
ANGLES = np.linspace(0, 2 * np.pi, 12, endpoint=False)
CIRCLE = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]) * DISC


def measured(depth_mm, eye=Eye.OD, outline_mm=CIRCLE):
    """On a tilted, off-centre scan whose pixels are not square. +x is to the picture's right."""
    row, column = np.indices((300, 360))
    x, y = (column - 170) * 0.011, (155 - row) * 0.013
    scan = HeightMap(1000 * (0.05 * x - 0.03 * y + 2 - depth_mm(x, y)), 11, 13, eye)
    contour = stereometry.Contour.drawn(scan, outline_mm / [0.011, -0.013] + [170, 155])
    return stereometry.measure(surface_of(scan, measured_pixels(scan.heights_um)), contour)


@pytest.mark.parametrize("eye", Eye)
@pytest.mark.parametrize("power", [1, 2], ids=["cone", "paraboloid"])
def test_an_analytic_cup_matches_its_closed_forms(eye, power):
    found = measured(lambda x, y: DEPTH * np.maximum(1 - (np.hypot(x, y) / CUP) ** power, 0), eye)
    disc, cup = np.pi * DISC**2, np.pi * CUP**2 * (1 - 0.05 / DEPTH) ** (2 / power)
    fill = power / (power + 2)
    cup_volume = fill * cup * (DEPTH - 0.05)
    expected = {
        "disc_area_mm2": disc,
        "cup_area_mm2": cup,
        "rim_area_mm2": disc - cup,
        "cup_disc_area_ratio": cup / disc,
        "cup_volume_mm3": cup_volume,
        "rim_volume_mm3": 0.05 * disc - fill * np.pi * CUP**2 * DEPTH + cup_volume,
        "mean_rnfl_thickness_mm": 0.05,
        "rnfl_cross_section_mm2": 0.05 * 2 * np.pi * DISC,
        "reference_depth_mm": 0.05,
        "rim_area_t_mm2": (disc - cup) / 4,
        "cup_volume_ns_mm3": cup_volume / 8,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=0.02)


def test_the_depths_of_a_paraboloid_that_fills_the_disc_are_uniform():
    found = measured(lambda x, y: DEPTH * np.maximum(1 - (x**2 + y**2) / DISC**2, 0))
    depths = found["mean_cup_depth_mm"], found["maximum_cup_depth_mm"]
    assert depths == pytest.approx((DEPTH / 2, 0.975 * DEPTH), rel=0.02)
    cone = measured(lambda x, y: DEPTH * np.maximum(1 - np.hypot(x, y) / DISC, 0))
    assert cone["cup_shape"] == pytest.approx(
        -((1 / 135) ** (1 / 3)) / (1 - 0.05**0.5 / 1.5), rel=0.02
    )


@pytest.mark.parametrize(("eye", "temporal"), [(Eye.OD, -1), (Eye.OS, 1)])
def test_the_reference_plane_hangs_from_the_temporal_edge_just_below_the_horizontal(eye, temporal):
    def dip(x, y):
        return 0.1 * np.exp(-((x - temporal * 0.893) ** 2 + (y + 0.11) ** 2) / 0.04)

    found = measured(dip, eye)
    assert found["reference_depth_mm"] == pytest.approx(0.15, rel=0.02)
    assert found["height_variation_mm"] == pytest.approx(0.1, rel=0.02)
    notch = measured(lambda x, y: 0.3 * (np.hypot(x - temporal * 0.25, y + 0.6) < 0.15), eye)
    assert notch["cup_area_ti_mm2"] == notch["cup_area_mm2"] > 0.05


@pytest.mark.parametrize(
    ("outline", "cause"),
    [
        (CIRCLE / 10, "encloses 0.03 mm2"),
        (CIRCLE[[0, 5, 10, 3, 8, 1, 6, 11, 4, 9, 2, 7]], "once round"),
        (CIRCLE * [1, 0], "no area"),
        (CIRCLE + 1.3, "outside the scan"),
    ],
)
def test_a_contour_that_cannot_be_a_discs_is_refused(outline, cause):
    with pytest.raises(InvalidInput, match=cause):
        measured(lambda x, y: 0 * x, outline_mm=outline)


def test_rim_limits_are_statsmodels_prediction_limits_and_the_worst_sector_decides():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(120), rng.uniform(1.5, 3, 120), rng.uniform(30, 80, 120)])
    ill = np.arange(120) >= 90
    logs = x @ [-0.1, 0.3, -0.004] + rng.normal(0, 0.1, 120) - ill

    def values(disc, age, rim, ti):
        return {"disc_area_mm2": disc, "age_years": age, "rim_area_mm2": rim, "rim_area_ti_mm2": ti}

    cases = [
        Case("topography", str(i), ill[i], str(i), "", True, values(*x[i, 1:], rim, rim / 8))
        for i, rim in enumerate(np.exp(logs))
    ]
    model, info = rim_recipe.train(cases, Options(), lambda *_: None)[0], ModelInfo("", "", "")
    predicted = sm.OLS(logs[~ill], x[~ill]).fit().get_prediction([[1, 2.2, 60]])
    limits = [np.exp(predicted.conf_int(obs=True, alpha=a)[0, 0]) for a in (0.1, 0.002)]
    found = model.compare(values(2.2, 60, 1.4, np.mean(limits) / 8), info)
    whole = found.regions["g"]
    assert (whole.limit_95_mm2, whole.limit_99_9_mm2) == pytest.approx(limits, abs=1e-3)
    assert (whole.category, found.category) == ("within_normal_limits", "borderline")
    assert model.compare(values(5, 60, 1.4, 0.2), info).category == "cannot_assess"
