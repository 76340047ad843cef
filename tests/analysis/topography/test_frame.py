from dataclasses import replace

import numpy as np
import pytest

from app.analysis.simulation.discs import SimulatedDisc
from app.analysis.topography.frame import INSIDE, R_MM, X_MM, Y_MM
from app.analysis.topography.inspection import inspect
from app.domain.eye import Eye
from app.domain.height_map import HeightMap
from benchmarks import rescans
from tests.samples import analysed

DISC = SimulatedDisc(0.55, seed=1)
REFERENCE = DISC.scan(Eye.OD, shape=(384, 384), noise_um=0)


def clean(eye=Eye.OD, **geometry):
    return DISC.scan(eye, noise_um=0, **geometry)


def with_gaps(scan, share):
    missing = np.random.default_rng(0).random(scan.heights_um.shape) < share
    return replace(scan, heights_um=np.where(missing, np.nan, scan.heights_um))


def padded(scan, value):
    return replace(
        scan, heights_um=np.pad(scan.heights_um, [(5, 40), (30, 9)], constant_values=value)
    )


SAME_DISC = {
    "10 degrees": lambda: clean(),
    "94 um pixels": lambda: clean(shape=(64, 64), pixel_um=(93.75, 93.75)),
    "the smallest map": lambda: clean(shape=(32, 32), pixel_um=(92, 92)),
    "oblong pixels and field": lambda: clean(shape=(90, 300), pixel_um=(12, 35)),
    "the left eye": lambda: clean(Eye.OS),
    "tilted": lambda: rescans.tilted(clean(), np.random.default_rng(0), slope=0.3),
    "another datum": lambda: rescans.added(clean(), -2500),
    "shifted": lambda: rescans.rescan(REFERENCE, 256, shift_um=(110, -110)),
    "noisy": lambda: DISC.scan(Eye.OD, noise_um=20),
    "missing pixels": lambda: with_gaps(clean(), 0.08),
    "padded with NaN": lambda: padded(clean(), np.nan),
    "padded with zeros": lambda: padded(rescans.added(clean(), 2000), 0),
}


@pytest.mark.parametrize("change", SAME_DISC)
def test_the_same_disc_gives_the_same_frame_and_score(change):
    scan = SAME_DISC[change]()
    difference = inspect(scan).disc.heights_um - inspect(REFERENCE).disc.heights_um
    assert np.sqrt(np.mean(difference[INSIDE] ** 2)) < 2
    found, expected = analysed(scan), analysed(REFERENCE)
    assert 0.1 < expected.assessment.probability < 0.9
    assert found.assessment.probability == pytest.approx(expected.assessment.probability, abs=0.015)
    assert found.quality.verdict == "good"


def pits(eye, *places):
    """Gaussian pits at (millimetres right, millimetres up, depth) of the picture's middle."""
    x, y = np.meshgrid((np.arange(200) - 99.5) * 0.02, (79.5 - np.arange(160)) * 0.025)
    heights = sum(-d * np.exp(-((x - a) ** 2 + (y - b) ** 2) / (2 * 0.2**2)) for a, b, d in places)
    return HeightMap(heights + 20 * x + 30 * y, 20, 25, eye)


def test_a_pit_is_centred_levelled_and_blurred_by_60_um():
    disc = inspect(pits(Eye.OD, (0.3, -0.2, 500))).disc
    assert disc.centre_mm == pytest.approx((0.3, -0.2), abs=0.002)
    variance = 0.2**2 + 0.06**2
    expected = -500 * 0.2**2 / variance * np.exp(-(R_MM**2) / (2 * variance))
    np.testing.assert_allclose(disc.heights_um[INSIDE], expected[INSIDE], atol=2)


@pytest.mark.parametrize(("eye", "nasal"), [(Eye.OD, False), (Eye.OS, True)])
def test_the_upper_left_of_the_picture_is_superior_and_temporal_only_in_a_right_eye(eye, nasal):
    heights = inspect(pits(eye, (0, 0, 700), (-0.6, 0.6, 150))).disc.heights_um
    place = np.where((R_MM > 0.7) & INSIDE, heights, np.inf).argmin()
    assert Y_MM.flat[place] > 0.3
    assert (X_MM.flat[place] > 0) == nasal


def test_the_extended_share_is_the_segment_of_the_circle_beyond_the_scan():
    # The scan ends 2 mm from its middle, so 0.9 mm from this disc.
    angle = np.arccos(0.9 / 1.2)
    segment = (angle - np.sin(angle) * np.cos(angle)) / np.pi
    disc = inspect(pits(Eye.OD, (1.1, 0, 500))).disc
    assert disc.extended_share == pytest.approx(segment, abs=0.01)
