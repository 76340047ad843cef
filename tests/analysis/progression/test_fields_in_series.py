"""The learned test of fields, patterns of loss, indices alone and forecasts, on simulated eyes."""

import numpy as np
import pytest

from app.analysis.fields import grids
from app.analysis.forecasts.outlook import by_line
from app.analysis.progression.readings.layouts import of_sectors
from app.analysis.progression.readings.reading import sector_values
from app.domain.visual_field import GRIDS
from tests.simulated_series import CLUSTER, UPPER, field, followed, rnfl

ARCUATE = (grids.XY[:, 1] > 6) & (grids.XY[:, 1] < 18)


def eyes(losses, count=20, places=grids.PLACES, **stated):
    rngs = map(np.random.default_rng, range(count))
    return [followed([field(rng, db, places) | stated for db in losses]) for rng in rngs]


def patterns(found):
    return {each.pattern for each in found.progression.findings}


def indices(*mds, **stated):
    return [{"kind": "visual_field", "values": {"md_db": db}, **stated} for db in mds]


@pytest.mark.parametrize("visits", [2, 4, 9, 20])
@pytest.mark.parametrize("grid", ["24-2", "30-2", "10-2", "G"])
def test_stable_fields_are_seldom_flagged_on_any_grid_and_at_any_length(grid, visits):
    found = eyes([0] * visits, places=GRIDS[grid])
    assert sum(each.progression.status.shows_loss for each in found) <= 2


@pytest.mark.parametrize("total_db", [8, 12, 18, 25])
@pytest.mark.parametrize("place", [CLUSTER, UPPER, 1], ids=["cluster", "hemifield", "whole"])
def test_a_steady_loss_is_likely_however_large_it_is(place, total_db):
    found = eyes([total_db * n / 6 * place for n in range(7)], count=4)
    assert {each.progression.status for each in found} == {"likely"}


@pytest.mark.parametrize("place", [CLUSTER, UPPER, 1], ids=["cluster", "hemifield", "whole"])
def test_a_field_that_recovers_shows_no_loss(place):
    found = eyes([db * place for db in (12, 12, 9, 4, 0, 0)], count=10)
    assert not any(each.progression.status.shows_loss for each in found)


def test_a_sudden_thin_arcuate_is_never_called_stable_and_its_repeat_mostly_flags_it():
    lost = 20 * (grids.XY[:, 1] == 15)
    once, twice = (eyes([0] * 5 + [lost] * n, count=10) for n in (1, 2))
    assert "no_change_detected" not in {each.progression.status for each in once + twice}
    assert sum(each.progression.status.shows_loss for each in twice) >= 7


def test_a_gain_at_cataract_surgery_hides_no_arcuate():
    found = eyes([4 + n * ARCUATE - 3 * (n >= 4) for n in range(8)])
    firsts = [each.progression.findings[0] for each in found if each.progression.findings]
    assert len(firsts) >= 18
    for first in firsts:
        assert (first.pattern, first.where in ("ti", "ni", "superior_hemifield")) == ("local", True)
        assert first.change < -2


def test_a_cataract_alone_is_diffuse_and_is_not_called_stable():
    found = eyes([0.45 * n for n in range(9)])
    assert sum(patterns(each) == {"diffuse"} for each in found) >= 17
    assert "no_change_detected" not in {each.progression.status for each in found}


def test_a_cataract_hides_no_local_loss():
    found = eyes([0.7 * n + 0.7 * n * CLUSTER for n in range(9)], count=10)
    assert sum("local" in patterns(each) for each in found) >= 9


def test_a_loss_of_structure_has_no_pattern():
    rng = np.random.default_rng(0)
    assert patterns(followed([rnfl(rng, 1 - 0.05 * n) for n in range(6)])) == {None}


def test_no_series_whose_rate_is_beyond_ageing_is_called_stable():
    falling = 0
    for found in eyes([0.16 * n for n in range(7)], count=60, age_years=31):
        series = found.series[0].series
        if series.rates["md_db"].high < 0:
            falling += not series.status.shows_loss
            assert found.progression.status != "no_change_detected"
    assert falling


def test_a_series_names_its_grid_and_strategies():
    rng = np.random.default_rng(0)
    exams = [field(rng, 0, GRIDS["10-2"]) | {"strategy": s} for s in ("SITA Fast", "SITA Standard")]
    series = followed(exams).series[0].series
    assert (series.grid, series.strategies) == ("10-2", ("SITA Fast", "SITA Standard"))


def test_indices_alone_are_followed_and_forecast():
    falling = followed(indices(-2, -3.4, -4.1, -6.2, -7.5, -9.3, -10.4, -12), step=1)
    assert (falling.progression.status, falling.series[0].series.followed) == ("likely", "md_db")
    assert falling.prospects.md_db[0].value < -13
    stable = followed(indices(-2.2, -1.7, -2.4, -1.9, -2.1, -2.0, -1.8), step=1)
    assert stable.progression.status == "no_change_detected"
    assert stable.prospects.risk_of_5_db < 0.1 < falling.prospects.risk_of_5_db


def test_indices_continue_a_series_of_whole_fields():
    rng = np.random.default_rng(0)
    found = followed([*(field(rng) | {"age_years": 60} for _ in range(5)), *indices(-7, -10.5)])
    assert found.progression.status.shows_loss
    assert (found.series[-1].series.visits, found.progression.findings[0].unit) == (7, "dB")


def test_a_kinds_own_layout_needs_only_the_sectors_that_its_columns_serve():
    halves = of_sectors("macular halves", {"upper": "ts ns", "lower": "ti ni"})
    values = sector_values({"upper": 80, "lower": 60}, halves)
    assert (values.by_column["g"], [*halves.regions]) == (70, ["g", "upper", "lower"])
    assert halves.sectors.sum(axis=1).tolist() == [1, 1]


def test_a_layers_forecast_beats_the_last_value_and_a_straight_line_and_covers_what_comes():
    """Simulated eyes: four in five are slow, and the others lose about 3 um a year."""
    rng, years, errors = np.random.default_rng(0), np.r_[np.arange(6) / 2, 7.5], []
    for n in range(300):
        um = rng.normal(*((-0.7, 0.4) if n % 5 else (-3, 1))) * years + rng.normal(0, 2, 7)
        found = by_line(years[:6], um[:6], sd=2, fast=4)[1]
        straight = np.polyval(np.polyfit(years[:6], um[:6], 1), 7.5)
        misses = np.abs(np.array([found.value, um[5], straight]) - um[6])
        errors.append([*misses, found.low <= um[6] <= found.high])
    ours, last, straight, covered = np.mean(errors, axis=0)
    assert ours < min(last, straight)
    assert covered >= 0.93


@pytest.mark.parametrize("later", ["SITA Faster", "Full Threshold"])
def test_a_change_of_strategy_hides_no_lasting_loss_and_makes_none(later):
    def flagged(loss_db):
        found = []
        for rng in map(np.random.default_rng, range(12)):
            before = [field(rng) | {"strategy": "SITA Standard"} for _ in range(4)]
            after = [field(rng, loss_db) | {"strategy": later} for _ in range(4)]
            found.append(followed(before + after).progression.status.shows_loss)
        return sum(found)

    assert flagged(9 * ARCUATE) >= 11
    assert flagged(0) <= 1


@pytest.mark.parametrize("age", [{"age_years": 58}, {"age_years": 12}, {}], ids=str)
def test_a_loss_between_indices_and_whole_fields_is_seen_at_any_age_or_none(age):
    rng, level = np.random.default_rng(0), indices(-1.2, -0.7, -1.1, -0.9, **age)
    # The simulated field is that of a 58-year-old, and a child's is 3 dB more sensitive.
    youth_db = 3 * (age == {"age_years": 12})
    sound, lost = ([field(rng, db - youth_db) | age for _ in range(4)] for db in (1, 8))
    assert followed(level + lost).progression.status == "likely"
    assert followed(sound + indices(-8.4, -7.9, -8.6, -8.1, **age)).progression.status.shows_loss
    assert not followed(level + sound).progression.status.shows_loss


def test_a_field_that_lost_3_db_and_stayed_there_is_not_called_stable():
    found = eyes([0, 0, 0, 3.5, 3.5, 3.5, 3.5, 3.5, 3.5])
    assert "no_change_detected" not in {each.progression.status for each in found}


def test_a_gain_hides_no_steady_fall_of_md():
    found = followed(indices(-8, -9.1, -9.9, -11, -6.2, -7, -8.1, -8.9, -10), step=1)
    series = found.series[0].series
    assert (found.progression.status, series.shortfall) == ("too_few_exams", "steady_fall")
    assert series.falling_rate.per_year == pytest.approx(-0.95, abs=0.01)


def test_a_late_fast_loss_has_its_own_rate():
    found = followed(indices(*[-3.1, -2.9] * 4, -5.4, -7.6, -10.3, -12.5), step=1).series[0].series
    assert (found.rate_band, found.rates["md_db"].per_year > -1) == ("fast", True)
    assert found.recent_rate.per_year == pytest.approx(-2.41, abs=0.01)


def test_a_psd_that_rises_under_a_steady_md_is_a_local_loss():
    def status(*psds):
        exams = [{"kind": "visual_field", "values": {"md_db": -3, "psd_db": db}} for db in psds]
        found = followed(exams, step=1).progression
        return found.status, [(each.pattern, each.change) for each in found.findings]

    assert status(2.2, 2.4, 2.1, 2.6, 2.3) == ("no_change_detected", [])
    assert status(2.2, 2.4, 2.1, 2.6, 6.5) == ("too_few_exams", [])
    assert status(2.2, 2.4, 2.1, 2.6, 6.5, 8.1) == ("possible", [("local", 5.0)])


def test_two_deep_points_beside_fixation_are_not_put_down_to_the_lens():
    spot = (grids.XY[:, 1] == -3) & np.isin(grids.XY[:, 0], (-3, -9))
    found = eyes([0.8 * n + 3.5 * n * spot for n in range(7)], count=10)
    assert sum(each.progression.findings[0].pattern == "local" for each in found) >= 9


def test_an_old_md_neither_doubles_a_diffuse_loss_nor_its_forecast():
    rng = np.random.default_rng(0)
    whole = [field(rng, 0.9 * n) | {"age_years": 70 + n} for n in range(6)]
    found = followed([*indices(-1), *whole], step=1)
    assert [each.pattern for each in found.progression.findings] == ["diffuse"]
    assert [each.series.visits for each in found.series if each.series.projection] == [7]
    assert found.prospects.visits == 7


def test_a_falling_eye_is_not_forecast_to_end_better_than_it_began():
    found = followed(indices(-5.1, -7.2, -9, -11.1, -13, -15.2))
    assert max(each.high for each in found.prospects.md_db) < -5


def test_there_is_no_forecast_while_a_large_drop_awaits_its_repeat():
    found = followed(indices(-3, -3.3, -2.8, -3.1, -14), step=1)
    assert (found.prospects, found.series[0].series.projection) == (None, None)


def test_no_risk_is_stated_of_a_loss_that_cannot_happen_or_of_under_a_year():
    found = followed(indices(-22, -24, -25.5, -27, -29, age_years=89.5), step=1).prospects.until(90)
    assert (found.risk_of_5_db_in_5_years, found.risk_of_severe_loss) == (None, None)


def test_a_sudden_drop_leaves_out_what_was_lost_before_it():
    (found,) = followed(indices(-1, -7, -13), step=1).progression.findings
    assert (found.course, found.change) == ("step", -6)
