import numpy as np
import pytest

from app.analysis.progression.learned import eye_progressed
from app.analysis.simulation.measurements import simulated_field, simulated_rnfl
from app.reports.losses import summary
from benchmarks.series import history, reading_at, scan_at
from tests.samples import visit_maps

FALLING, STEADY = np.linspace(0.1, 0.6, 8), np.full(8, 0.3)


def readings(make, losses, start=0.0, step=0.5, seed=0, sector="ti", **stated):
    rng, years = np.random.default_rng(seed), start + step * np.arange(len(losses))
    return [
        reading_at(year, age_years=60 + year, **make(loss, rng, sector) | stated)
        for year, loss in zip(years, losses, strict=True)
    ]


def test_three_kinds_on_different_dates_give_one_answer_and_their_shared_sector():
    scans = [scan_at(m, n * 0.7) for n, m in enumerate(visit_maps(np.linspace(0, 200, 6)))]
    others = readings(simulated_rnfl, FALLING, 0.1) + readings(simulated_field, FALLING, 0.4)
    found = history(scans, readings=others).progression
    assert (found.status, found.disagreeing) == ("likely", ())
    assert set(found.joined) == {"topography", "oct", "visual_field"}
    assert "ti" in found.agreeing_sectors


def test_the_summary_names_the_kind_that_disagrees():
    both = readings(simulated_rnfl, FALLING) + readings(simulated_field, STEADY)
    found = history([], readings=both).progression
    assert found.disagreeing == ("visual_field",)
    assert "Taken alone, the field would show no change." in summary(found)


def test_loss_in_matching_sectors_counts_for_more_than_in_different_ones():
    def log_p(sector, seed):
        slow = np.linspace(0.1, 0.15, 7)
        both = readings(simulated_rnfl, slow, seed=seed)
        both += readings(simulated_field, slow, seed=seed + 50, sector=sector)
        return np.log(history([], readings=both).progression.p_value)

    assert sum(log_p("ti", seed) - log_p("ts", seed) for seed in range(15)) < 0


def test_ageing_and_bad_days_that_both_tests_share_are_not_progression():
    def p_value(seed):
        rng, both = np.random.default_rng(seed), []
        for year, bad_day in enumerate(rng.normal(0, 0.03, 8)):
            scan = simulated_rnfl(0.2 + bad_day, rng)
            scan["values"] = {k: v - 0.54 * year for k, v in scan["values"].items()}
            both += [
                reading_at(year, **scan),
                reading_at(year, **simulated_field(0.2 + bad_day, rng)),
            ]
        return history([], readings=both).progression.p_value

    assert np.mean([p_value(seed) <= 0.05 for seed in range(80)]) <= 0.075


def test_unreliable_and_misfiled_fields_are_flagged_and_left_out():
    fields = readings(simulated_field, STEADY)
    (unreliable,) = readings(simulated_field, [0.3], 1.2, false_positive_rate=0.3)
    (stranger,) = readings(simulated_field, [0.9], 2.2, sector="ts")
    found = history([], readings=[*fields, unreliable, stranger])
    assert found.noise_flags[unreliable.exam_id].noisy_reasons == ("unreliable",)
    assert found.noise_flags[stranger.exam_id].noisy_reasons == ("unlike_neighbours",)
    assert found.series[0].series.exam_ids == tuple(each.exam_id for each in fields)


def test_a_band_and_a_projection_need_enough_visits_and_hold_the_true_line():
    """A quarter of the points lose 27 dB for each unit of loss, and the others 1 dB."""
    losses = 0.16 * np.arange(8) / 2
    short, long = (
        history([], readings=readings(simulated_field, losses[:n])).series[0].series for n in (2, 8)
    )
    assert (short.rate_band, short.projection) == (None, None)
    assert long.rates["md_db"].per_year == pytest.approx(-0.16 * 7.5, abs=0.3)
    assert long.rate_band == "moderate"
    assert long.projection.low < list(long.by_visit.values())[-1] - 5 * 1.2 < long.projection.high


def test_the_forest_speaks_only_of_tests_paired_within_three_months():
    def learned(gap):
        both = readings(simulated_rnfl, FALLING, step=1)
        both += readings(simulated_field, FALLING, gap, step=1)
        return history([], readings=both).progression.learned

    assert (learned(0.2).follow_ups, learned(0.5)) == (7, None)
    assert "SYNTHETIC" in learned(0).model.trained_on


@pytest.mark.parametrize(("calls", "progressed"), [("1010", 1), ("01100", 1), ("10010", 0)])
def test_the_eye_rule(calls, progressed):
    assert eye_progressed([each == "1" for each in calls]) == progressed


def test_years_of_stability_do_not_make_a_fast_loss_slow():
    losses = np.maximum(np.arange(-16, 11), 0) * 0.17 / 2
    (found,) = history([], readings=readings(simulated_field, 1.3 * losses)).series
    assert found.series.rates["md_db"].per_year > -1
    assert found.series.rate_band in ("moderate", "fast")
