"""Simulated series, through the whole analysis of an eye."""

from dataclasses import replace

import numpy as np
import pytest

from app.domain.eye import Eye
from app.services.models import bundles
from benchmarks.rescans import as_fellow_eye, rescan
from benchmarks.series import history, scan_at
from tests.samples import visit_maps

STEADY_LOSS = np.linspace(0, 280, 8)


def scans_of(maps, **stated):
    return [scan_at(scan, visit / 2, **stated) for visit, scan in enumerate(maps)]


def only_series(scans):
    (found,) = history(scans).series
    return found.series


def flags(scans):
    noise_flags = history(scans).noise_flags
    marks = {(False, False): ".", (True, False): "N", (False, True): "?"}
    return "".join(
        marks[noise_flags[s.exam_id].noisy, noise_flags[s.exam_id].unconfirmed] for s in scans
    )


def with_stranger(at, count=6):
    maps = visit_maps([0] * count)
    for place, stranger in zip(at, visit_maps([0, 0], seed=5, damage=0.8), strict=False):
        maps[place] = stranger
    return scans_of(maps)


def test_a_stable_eye_shows_no_change_and_says_what_it_could_have_shown():
    scans = scans_of(visit_maps([0] * 8))
    series = only_series(scans)
    assert (series.status, series.loss, flags(scans)) == ("no_change_detected", None, "." * 8)
    assert series.as_of == scans[-1].acquired_at
    assert (
        series.smallest_detectable_um_per_year
        < only_series(scans[:5]).smallest_detectable_um_per_year
    )
    assert only_series(scans) == series


def test_a_notch_at_the_smallest_detectable_rate_is_usually_found_and_at_a_quarter_of_it_seldom():
    stable = [only_series(scans_of(visit_maps([0] * 8, seed))) for seed in range(8)]

    def found(share):
        depths = (share * s.smallest_detectable_um_per_year * np.arange(8) / 2 for s in stable)
        series = (only_series(scans_of(visit_maps(d, seed))) for seed, d in enumerate(depths))
        return sum(each.p_value <= 0.05 for each in series)

    assert found(1 / 4) <= 3 < 5 <= found(1)


@pytest.mark.parametrize("eye", Eye)
@pytest.mark.parametrize(("degrees", "sector"), [(292, "ti"), (112, "ns"), (0, "t")])
def test_a_deepening_notch_is_found_in_its_sector_with_its_size(eye, degrees, sector):
    # A deep temporal notch can look like the other eye's nasal side.
    maps = visit_maps(STEADY_LOSS, eye=eye, degrees=degrees)
    scans = scans_of([replace(each, eye_confirmed=True) for each in maps])
    (found,) = history(scans).series
    loss = found.series.loss
    assert (found.series.status, loss.sector, flags(scans)) == ("likely", sector, "." * 8)
    assert found.findings[0].where == sector
    # At half depth the notch is an ellipse of 0.25 by 0.42 mm, which holds half of its volume.
    area_mm2 = np.pi * 0.25 * 0.42
    assert loss.area_mm2 == pytest.approx(area_mm2, rel=0.35)
    assert loss.volume_mm3 == pytest.approx(0.28 * area_mm2 / np.log(2) / 2, rel=0.35)
    assert loss.fastest_um_per_year == pytest.approx(80, rel=0.3)
    assert np.sum(found.change_map.significant) * 0.08**2 == pytest.approx(loss.area_mm2, abs=1e-3)


def test_years_of_stability_do_not_mask_new_loss():
    maps = visit_maps([0] * 16 + [25, 50, 75, 100, 125])
    series = only_series([scan_at(scan, year) for year, scan in enumerate(maps)])
    assert series.recent_p_value < 0.02
    assert series.p_value <= 0.05
    assert series.loss.since.year >= 2019


def test_three_scans_of_one_day_are_one_visit():
    scans = [scan_at(scan, n // 3) for n, scan in enumerate(visit_maps(np.linspace(0, 400, 9)))]
    series = only_series(scans)
    assert (series.visits, len(series.exam_ids)) == (3, 9)


def test_copies_of_one_scan_show_no_change():
    assert only_series(scans_of(visit_maps([0]) * 6)).status == "no_change_detected"


@pytest.mark.parametrize(
    ("at", "count", "expected"),
    [
        ([2], 6, "..N..."),
        ([0], 6, "N....."),
        ([5], 6, ".....N"),
        ([2, 3], 6, "..NN.."),
        ([1], 2, ".N"),
    ],
)
def test_a_strangers_scan_is_flagged_at_once_wherever_it_is(at, count, expected):
    scans = with_stranger(at, count)
    assert flags(scans) == expected
    assert history(scans).noise_flags[scans[at[0]].exam_id].noisy_reasons[0] == "another_eye"


def test_a_left_eye_filed_as_the_right_is_flagged():
    maps = visit_maps([0] * 6)
    maps[3] = replace(as_fellow_eye(maps[3]), eye=Eye.OD)
    assert flags(scans_of(maps)) == "...N.."


def test_a_flagged_visit_has_no_say_in_the_trend():
    scans = with_stranger([3], 7)
    found = only_series(scans)
    assert replace(found, left_out={}) == only_series(scans[:3] + scans[4:])
    assert found.left_out == {scans[3].exam_id: round(scans[3].morphology["cup_radius_um"], 1)}


@pytest.mark.parametrize(("next_um", "expected"), [(0, ".....N."), (300, ".......")])
def test_an_odd_latest_visit_is_unconfirmed_until_the_next_settles_it(next_um, expected):
    scans = scans_of(visit_maps([0] * 5 + [300, next_um]))
    assert (flags(scans[:6]), only_series(scans[:6]).visits) == (".....?", 6)
    assert flags(scans) == expected


@pytest.mark.parametrize("good", [2, 3, 4])
@pytest.mark.parametrize("seed", range(3))
def test_a_sudden_notch_is_possible_at_once_and_likely_when_it_is_seen_again(good, seed):
    scans = scans_of(visit_maps([0] * good + [300] * 3, seed))
    once, twice, thrice = (history(scans[: good + n]).progression for n in (1, 2, 3))
    assert (once.status, twice.status, thrice.status) == ("possible", "likely", "likely")
    drop = once.findings[0]
    assert (drop.large_drop, drop.course, drop.where) == (True, "step", "ti")
    assert (drop.since, drop.change) == (scans[good].day, pytest.approx(-300, rel=0.25))


def test_the_one_good_scan_before_a_notch_is_not_the_odd_one_out():
    scans = scans_of(visit_maps([0, 300, 300, 300]))
    assert (flags(scans), history(scans).progression.status) == ("....", "likely")


def test_a_later_scan_that_was_refused_for_its_shape_ends_the_reassurance():
    *scans, last = scans_of(visit_maps([0] * 7))
    blinked = replace(last, field=None, morphology=None)
    assert history([*scans, blinked]).progression.status == "no_change_detected"
    odd = replace(blinked, looks_abnormal=True)
    assert history([*scans, odd]).progression.status == "too_few_exams"


def test_a_clinician_overrules_either_way():
    scans = with_stranger([2])
    scans[2], scans[4] = replace(scans[2], overruled=False), replace(scans[4], overruled=True)
    assert flags(scans) == "....N."
    assert only_series(scans).exam_ids == tuple(s.exam_id for s in scans[:4] + scans[5:])


def test_an_unusable_scan_is_noisy_and_has_no_place_on_the_map():
    maps = visit_maps([0] * 3)
    maps[1].heights_um[25:45] = np.nan
    scans = scans_of(maps)
    flags = history(scans).noise_flags[scans[1].exam_id]
    assert (flags.noisy_reasons, flags.subtype) == (("unusable",), None)


@pytest.mark.parametrize("what", ["device", "geometry", "baseline"])
def test_a_new_series_starts_and_the_earlier_finding_stays(what):
    maps = visit_maps([*STEADY_LOSS, 280, 280])
    later = [rescan(scan, 90, 33) for scan in maps[8:]] if what == "geometry" else maps[8:]
    scans = scans_of(maps[:8] + later)
    if what == "device":
        scans[8:] = [replace(scan, device="new") for scan in scans[8:]]
    found = history(scans, [(scans[7].day, "topography")] * (what == "baseline"))
    first, second = (each.series for each in found.series)
    assert (first.status, first.visits, second.visits > 1) == ("likely", 8, True)
    assert not second.status.shows_loss
    assert found.progression.status.shows_loss == (what != "baseline")


def test_compactness_is_the_mean_distance_of_the_units_from_their_centroid():
    found, codebook = history(with_stranger([2])), bundles.subtypes().model.codebook
    units = np.array([codebook[flags.map_unit] for flags in found.noise_flags.values()])
    distances = np.linalg.norm(units - units.mean(axis=0), axis=1)
    stated = [flags.distance_to_centroid for flags in found.noise_flags.values()]
    assert stated == pytest.approx(distances, abs=1e-4)
    assert (found.compactness, distances.argmax()) == (pytest.approx(distances.mean(), abs=1e-4), 2)
