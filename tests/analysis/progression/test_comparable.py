"""Series across devices, strategies and grids, on simulated eyes."""

import numpy as np
import pytest

from app.analysis.fields import grids
from tests.simulated_series import CLUSTER, UPPER, field, followed, rnfl

STANDARD, FASTER = {"strategy": "SITA Standard"}, {"strategy": "SITA Faster"}
OUTER = [(x, y) for x in range(-27, 28, 6) for y in range(-27, 28, 6) if np.hypot(x, y) < 29]
GRID_30_2 = [place for place in OUTER if place not in grids.BLIND_SPOT]


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.mark.parametrize("later", [1, 2, 5])
def test_a_new_strategy_that_reads_better_removes_no_alert(rng, later):
    exams = [field(rng, n * CLUSTER) | STANDARD for n in range(7)]
    found = followed(exams + [field(rng, 2 * CLUSTER - 1) | FASTER for _ in range(later)])
    assert (found.progression.status, len(found.series)) == ("likely", 1)


def test_a_new_strategy_that_reads_a_little_worse_is_seldom_a_loss(rng):
    def flagged():
        exams = [field(rng, n >= 4) | (FASTER if n >= 4 else STANDARD) for n in range(8)]
        return followed(exams).progression.status.shows_loss

    assert sum(flagged() for _ in range(30)) <= 5


@pytest.mark.parametrize(
    ("left", "expected"),
    [([1, 1, 1, 0.7], "possible"), ([1, 0.95, 0.9, 0.85, 0.8, 0.75], "likely")],
)
@pytest.mark.parametrize("new", [{"device": "new"}, {"manufacturer": "Zeiss"}, {"circle_mm": 4.1}])
@pytest.mark.parametrize("later", [1, 6])
def test_a_new_oct_device_clears_no_finding(rng, left, expected, new, later):
    old = [rnfl(rng, each) | {"manufacturer": "Heidelberg"} for each in left]
    found = followed(old + [old[0] | rnfl(rng, 0.95) | new for _ in range(later)]).progression
    assert (found.status, found.findings[0].status) == (expected, expected)


def test_a_new_oct_devices_offset_is_fitted_and_its_first_visit_is_no_comfort(rng):
    exams = [rnfl(rng, 1, -9 * (n >= 6)) | {"device": f"OCT {n >= 6}"} for n in range(12)]
    first, all_ = followed(exams[:7], step=1), followed(exams, step=1)
    assert (first.progression.status, all_.progression.status) == (
        "too_few_exams",
        "no_change_detected",
    )
    (series,) = (each.series for each in all_.series)
    assert series.rates["rnfl_g_um"].low < 0 < series.rates["rnfl_g_um"].high
    assert series.projection.present == pytest.approx(
        np.mean([*series.by_visit.values()][6:]), abs=2
    )


@pytest.mark.parametrize("layout", ["sectors", "global"])
def test_a_gross_drop_on_the_day_of_a_new_device_is_no_offset(rng, layout):
    new = rnfl(rng, 0.65) if layout == "sectors" else {"kind": "oct", "values": {"rnfl_g_um": 65}}
    found = followed([rnfl(rng), rnfl(rng), rnfl(rng), new | {"device": "new"}]).progression
    assert (found.status, found.findings[0].large_drop) == ("possible", True)


@pytest.mark.parametrize("make", [{"manufacturer": "Carl Zeiss Meditec"}, STANDARD])
def test_two_perimeters_of_one_make_are_one_series(rng, make):
    exams = [field(rng, n * CLUSTER) | make for n in range(6)]
    two = followed([each | {"device": f"Room {n // 3}"} for n, each in enumerate(exams)])
    assert len(two.series) == 1
    assert two.progression.p_value == followed(exams).progression.p_value < 0.01


def test_a_24_2_and_a_30_2_are_followed_on_the_points_they_share(rng):
    upper = np.array(GRID_30_2)[:, 1] > 0
    exams = [field(rng, n * upper, GRID_30_2) if n < 3 else field(rng, n * UPPER) for n in range(6)]
    found = followed(exams)
    assert [(s.series.layout, s.series.visits) for s in found.series] == [("30-2", 3), ("24-2", 6)]
    assert found.progression.status == "likely"


@pytest.mark.parametrize("other", [{"stimulus_size": "V"}, {"strategy": "SITA SWAP"}, "10-2"])
def test_another_stimulus_or_an_unrelated_grid_starts_its_own_series(rng, other):
    places = [(x, y) for x in range(-7, 8, 2) for y in range(-7, 8, 2)]
    later = [field(rng, 9, places) if other == "10-2" else field(rng, 9) | other for _ in range(4)]
    found = followed([field(rng) for _ in range(4)] + later, step=1)
    assert [each.series.visits for each in found.series] == [4, 4]
    assert not found.progression.status.shows_loss


def test_a_second_device_on_the_same_days_hides_nothing_of_the_first(rng):
    old = [rnfl(rng, 1 - 0.05 * n) | {"device": "A"} for n in range(7)]
    assert followed(old, [rnfl(rng) | {"device": "B"} for _ in old]).progression.status == "likely"


@pytest.mark.parametrize("later", [{"device": "B"}, {"device": None}])
def test_a_fifth_of_the_rnfl_is_no_offset_between_devices_of_one_make(rng, later):
    first = {"manufacturer": "Heidelberg", "device": "A"}
    exams = [rnfl(rng) | first for _ in range(8)] + [
        rnfl(rng, 0.8) | first | later for _ in range(2)
    ]
    assert followed(exams).progression.status.shows_loss


def test_a_fall_that_shows_only_across_devices_has_its_measured_size(rng):
    exams = [rnfl(rng, left) | {"device": str(left)} for left in (1, 0.85, 0.7)]
    (found,) = followed(exams).progression.findings
    assert (found.status, found.change) == ("possible", pytest.approx(-30, abs=6))


def test_a_return_to_the_old_device_clears_no_finding(rng):
    exams = [rnfl(rng, 1 - 0.04 * n) | {"device": "A"} for n in range(6)]
    exams += [rnfl(rng) | {"device": device} for device in "BBBBBBA"]
    assert followed(exams).progression.status.shows_loss
