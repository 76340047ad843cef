import numpy as np
import pytest
from scipy import ndimage, stats

from app.analysis.progression.discs.map_path import pattern_of, strays
from app.analysis.progression.discs.registration import register
from app.analysis.progression.discs.series import feature_rates
from app.analysis.simulation.discs import SimulatedDisc
from app.analysis.topography.subtypes import Placement
from app.analysis.topography.wide_field import R_MM, X_MM, Y_MM, WideField

YEARS = np.array([0, 0.4, 1.1, 1.5, 2.6, 3.0])


def test_a_rate_and_its_interval_are_scipys_on_each_visits_mean():
    values = np.array([500, 512, 509, 530, 541, 538.0])
    visits = [[{"a": v - 3, "b": None}, {"a": v + 3, "b": None}] for v in values]
    fit, found = stats.linregress(YEARS, values), feature_rates(YEARS, visits)
    low, high = stats.t.interval(0.95, 4, fit.slope, fit.stderr)
    assert list(found) == ["a"]
    assert list(vars(found["a"]).values())[:3] == pytest.approx([fit.slope, low, high], rel=1e-3)


@pytest.mark.parametrize(
    ("path", "pattern"),
    [("222", "stable"), ("11245", "advancing"), ("13233", "advancing"), ("332", "receding"),
     ("1212", "fluctuating")],
)  # fmt: skip
def test_patterns(path, pattern):
    assert pattern_of(list(map(int, path))) == pattern


def on_map(*positions):
    """A map of one dimension, with a border between subtypes at each whole number."""
    places = [Placement((0, 0), int(x), np.array([x]), np.array([x])) for x in positions]
    return strays(places, np.arange(len(places)), np.ones(len(places), bool))


def test_a_jump_to_another_subtype_and_back_is_noise_on_both_of_the_papers_grounds():
    found = on_map(1.5, 1.52, 1.48, 3.1, 1.51, 1.5)
    assert found == [[], [], [], ["far_from_centroid", "subtype_reverts"], [], []]


@pytest.mark.parametrize(
    "positions",
    [(1.98, 1.97, 2.03, 1.99, 2.01, 1.96), (1.1, 1.6, 2.1, 2.6, 3.1), (1.5, 1.51, 1.5, 3.5, 3.52)],
    ids=["wobble", "steady progression", "a step that lasts"],
)
def test_wobble_and_progression_are_not_noise(positions):
    assert not any(on_map(*positions))


def field(dx=0.0, dy=0.0, degrees=0.0, scale=1.0, tilt=0.0, damage=0.4):
    moved = (X_MM + 1j * Y_MM) * scale * np.exp(1j * np.radians(degrees)) + dx + 1j * dy
    heights = SimulatedDisc(damage).heights_um(moved.real, moved.imag) + tilt * X_MM
    return WideField(ndimage.gaussian_filter(heights, 0.75, mode="nearest"), R_MM < 2)


MOVED = [
    field(),
    field(0.08, -0.05, 2, 1.015, 30),
    field(-0.06, 0.03, -1.5, 0.99, -20),
    field(0, 0.1),
]


def test_registration_undoes_shift_rotation_magnification_and_tilt():
    before, after = np.array([f.heights_um for f in MOVED]), register(MOVED).heights_um
    assert after.std(axis=0)[R_MM < 1.7].mean() < 1.5 < 15 < before.std(axis=0)[R_MM < 1.7].mean()


def test_registration_does_not_depend_on_the_order():
    order = [2, 0, 3, 1]
    shuffled = register([MOVED[i] for i in order]).heights_um
    np.testing.assert_allclose(shuffled, register(MOVED).heights_um[order], atol=1e-6)


def test_a_widening_cup_is_not_registered_away_as_magnification():
    # The cup's radius grows by a tenth.
    movements = register([field(damage=d) for d in (0.3, 0.4, 0.5)]).movements
    assert np.ptp(movements[:, 3]) < 0.02


def test_registration_finds_a_scan_whose_centre_is_half_a_millimetre_off():
    movements = register([field(), field(), field(0.5, -0.3)]).movements
    assert movements[2, :2] == pytest.approx([-0.5, 0.3], abs=0.02)
