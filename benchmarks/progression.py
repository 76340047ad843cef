"""False alarms, detection and noisy-visit flags, on simulated change over real discs.

python -m benchmarks.progression MANIFEST [SHARE]

SHARE, such as 0.1, runs that share of the series. Visits are six months apart.
"""

import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from scipy import ndimage, stats

from app.analysis.progression.discs.map_path import pattern_of
from app.analysis.progression.discs.patches import REGION
from app.analysis.progression.discs.registration import register
from app.analysis.simulation.visits import Notch, rescanned
from app.analysis.topography import witnesses
from app.analysis.topography.frame import INSIDE, STEP_MM
from app.analysis.topography.inspection import inspect
from app.analysis.topography.scoring import analyse
from app.reports.model_cards.evaluation import markdown_table
from app.services.models import bundles
from benchmarks.folds import labelled_scans
from benchmarks.rescans import added, any_direction, as_fellow_eye, axes_um, rescan
from benchmarks.series import history, scan_at
from benchmarks.spoilers import SPOILERS

SPOILS = ("blinked rows", "sideways jump", "axial jump", "correlated noise", "inverted")


def visits(disc, rng, count=8, notch_um=0, scans_a_visit=1, on_wall=False):
    """(years, map) of each scan. Scans of one day share half of their noise's variance.

    A notch lies on the rim, 0.8 mm from the centre, or else just outside this disc's cup wall.
    """
    if notch_um:
        wall_mm = (scan_at(disc, 0).morphology["cup_radius_um"] or 300) / 1000
        radius_mm = np.clip(wall_mm + 0.15, 0.5, 0.9) if on_wall else 0.8
        notch = Notch(rng.uniform(0, 360), radius_mm, inspect(disc).disc.centre_mm)
    for visit in range(count):
        today = notch.cut(disc, notch_um * visit / (count - 1)) if notch_um else disc
        if scans_a_visit == 1:
            yield visit / 2, rescanned(today, rng)
        else:
            today = rescanned(today, rng, noise=0.5**0.5)
            yield from ((visit / 2, rescanned(today, rng, 0.5**0.5)) for _ in range(scans_a_visit))


def refusals(analysis):
    return {each.code for each in analysis.quality.findings if each.severity == "unusable"}


def as_witness(scan):
    found = inspect(scan)
    return witnesses.Witness(found.field, found.disc, scan.eye_confirmed)


def judged_together(maps, alone=None):
    """The scans of (years, map), each doubted one judged by its witnesses, as in the service.

    Also returns each one's refusals. `alone` holds the scans as `scan_at` gives them, if known.
    """
    bundle = bundles.topography()
    scans = list(alone or (scan_at(each, years) for years, each in maps))
    accepted = {scan.day: each for scan, (_, each) in zip(scans, maps, strict=True) if scan.field}
    refused = []
    for n, (_, each) in enumerate(maps):
        codes = set() if scans[n].field else refusals(analyse(each, bundle.model, bundle.info))
        if witnesses.could_clear(codes):
            chosen = [as_witness(other) for other in witnesses.chosen(accepted, scans[n].day)]
            found = analyse(each, bundle.model, bundle.info, chosen)
            morphology = found.features and found.features.morphology.reported()
            scans[n] = replace(scans[n], field=found.field, morphology=morphology)
            codes = refusals(found)
        refused.append(codes)
    return scans, refused


def status(scans):
    return history(scans).progression.status


def cup_volume_grows(maps):
    discs = [(years, disc) for years, scan in maps if (disc := inspect(scan).disc)]
    volumes = [-np.minimum(d.heights_um[INSIDE], 0).sum() * STEP_MM**2 for _, d in discs]
    years = [years for years, _ in discs]
    return len(discs) > 3 and stats.linregress(years, volumes, alternative="greater").pvalue <= 0.05


def largest_cluster_is_significant(scans):
    """The plain permutation test: the largest cluster of pixels that sink at p < 0.05 each."""
    fields = [scan.field for scan in scans if scan.field]
    if (n := len(fields)) < 4:
        return False
    heights = register(fields).heights_um
    heights = heights - heights.mean(axis=0)
    times = np.tile(np.arange(n) - (n - 1) / 2, (400, 1))
    times[1:] = np.random.default_rng(0).permuted(times[1:], axis=1)
    r = np.tensordot(times, heights / np.linalg.norm(heights, axis=0), 1) / np.linalg.norm(times[0])
    t = stats.t.ppf(0.95, n - 2)
    sinking = (r < -t / np.sqrt(n - 2 + t**2)) & REGION
    sizes = np.array(
        [np.bincount(ndimage.label(s)[0].ravel(), minlength=2)[1:].max() for s in sinking]
    )
    return (sizes >= sizes[0]).mean() <= 0.05


def eight_visits(disc, others, rng, **change):
    maps = list(visits(disc, rng, **change))
    found = history(scans := judged_together(maps)[0])
    series = found.series[-1].series if found.series else None
    noise_flags = [found.noise_flags[scan.exam_id] for scan in scans]
    path = [flags.subtype for flags in noise_flags if flags.subtype]
    return {
        "progression": [bool(series) and series.status in ("possible", "likely")],
        "plain permutation test": [largest_cluster_is_significant(scans)],
        "cup-volume trend": [cup_volume_grows(maps)],
        "subtype rule": [len(path) > 1 and pattern_of(path) == "advancing"],
        "clean visits flagged": [flags.noisy or flags.unconfirmed for flags in noise_flags],
    }


def notched(disc, others, rng):
    return eight_visits(disc, others, rng, notch_um=100)


def notched_on_wall(disc, others, rng):
    return eight_visits(disc, others, rng, notch_um=100, on_wall=True)


def three_scans(disc, others, rng):
    scans = judged_together(list(visits(disc, rng, scans_a_visit=3)))[0]
    return {"progression": [status(scans) in ("possible", "likely")]}


def bump(scan, rng):
    """An artefact that the quality gate has no check for: 200 um high, on the disc."""
    down, across = axes_um(scan)
    y, x = any_direction(rng.uniform(300, 800), rng)
    return added(scan, 200 * np.exp(-((down[:, None] - y) ** 2 + (across - x) ** 2) / (2 * 300**2)))


def one_bad_visit(disc, others, rng, notch_um=0):
    """Each kind of bad visit in turn takes a random place in the same series."""
    maps = list(visits(disc, rng, notch_um=notch_um))
    scans = [scan_at(scan, years) for years, scan in maps]
    stranger, fellow = (o and (o if o.eye is disc.eye else as_fellow_eye(o)) for o in others)
    bad = {
        "stranger": rescanned(stranger, rng),
        "fellow eye": fellow and replace(as_fellow_eye(rescanned(fellow, rng)), eye=disc.eye),
        "fellow eye, mirrored": fellow and rescanned(fellow, rng),
        "gross fault": SPOILERS[rng.choice(SPOILS)](rescanned(disc, rng), rng),
        "noise x 2.5": rescanned(disc, rng, noise=2.5),
        "bump": bump(rescanned(disc, rng), rng),
    }
    results = {"clean visits flagged": []}
    for kind, scan in bad.items():
        if scan:
            place = rng.integers(8)
            mixed, _ = judged_together(
                [*maps[:place], (place / 2, scan), *maps[place + 1 :]],
                [*scans[:place], scan_at(scan, place / 2), *scans[place + 1 :]],
            )
            flags = [s.noisy or s.unconfirmed for s in history(mixed).noise_flags.values()]
            results[kind] = [flags.pop(place)]
            results["clean visits flagged"] += flags
    return results


def one_bad_visit_notched(disc, others, rng):
    return one_bad_visit(disc, others, rng, notch_um=100)


def gross_notch(disc, others, rng):
    """300 um at once, after two to four good visits. Every scan must pass the quality gate."""
    good, centre_mm = rng.integers(2, 5), inspect(disc).disc.centre_mm
    notch = Notch(rng.uniform(0, 360), rng.uniform(0.55, 0.8), centre_mm)
    maps = [(n / 2, rescanned(notch.cut(disc, 300 * (n >= good)), rng)) for n in range(good + 3)]
    alone = [scan_at(scan, years) for years, scan in maps]
    scans, refused = judged_together(maps, alone)
    gate = {
        "has a scan that the gate refuses": [any(refused)],
        "the same, with each scan judged alone": [not all(scan.field for scan in alone)],
    }
    if any(refused):
        return gate
    once, twice, thrice = (status(scans[: good + n]) for n in (1, 2, 3))
    return gate | {
        "possible when seen once": [once == "possible"],
        "flagged when seen twice": [twice in ("possible", "likely")],
        "likely when seen three times": [thrice == "likely"],
    }


def wrong_side(disc, others, rng):
    """Every visit is filed under the other eye, so any that passes the gate is a false witness."""
    maps = [(years, replace(scan, eye=disc.eye.fellow)) for years, scan in visits(disc, rng, 4)]
    alone = [scan_at(scan, years) for years, scan in maps]
    return {
        "has a scan that the gate refuses": [any(judged_together(maps, alone)[1])],
        "the same, with each scan judged alone": [not all(scan.field for scan in alone)],
    }


TRIALS = {
    "Stable, 8 visits": (eight_visits, 1000),
    "Stable, 8 visits of 3 scans": (three_scans, 300),
    "Rim notch, 8 visits": (notched, 500),
    "Notch at the cup wall, 8 visits": (notched_on_wall, 300),
    "Stable, one bad visit": (one_bad_visit, 200),
    "Rim notch, one bad visit": (one_bad_visit_notched, 200),
    "Sudden notch of 300 um": (gross_notch, 400),
    "4 visits, all under the wrong eye": (wrong_side, 400),
}


def run(cases, trial, count, seed):
    """Half of the series are of the whole 6 mm field, and half are cut to 10 degrees."""
    rng = np.random.default_rng(seed)
    by_eye = {(case.patient_id, case.scan.eye): case.scan for case in cases}

    def task(n, case):
        stranger = next(c for c in rng.permutation(cases) if c.patient_id != case.patient_id)
        scans = case.scan, stranger.scan, by_eye.get((case.patient_id, case.scan.eye.fellow))
        return delayed(in_field)(trial, scans, n % 2 == 1, [seed, n])

    chosen = np.resize(rng.permutation(cases), count)
    pooled = defaultdict(lambda: ([], []))
    for n, result in enumerate(Parallel(n_jobs=-1)(task(*each) for each in enumerate(chosen))):
        for name, values in result.items():
            pooled[name][n % 2].extend(values)
    return pooled


def in_field(trial, scans, narrow, seed):
    disc, *others = (scan and (rescan(scan, 72, 40.2) if narrow else scan) for scan in scans)
    return trial(disc, others, np.random.default_rng(seed)) if scan_at(disc, 0).field else {}


def main(manifest, share):
    cases = [case for case in labelled_scans(manifest) if scan_at(case.scan, 0).field]
    rows = []
    for seed, (title, (trial, count)) in enumerate(TRIALS.items()):
        for name, (wide, narrow) in run(cases, trial, round(count * share), seed).items():
            shares = (f"{np.mean(values):.1%}" for values in (wide + narrow, wide, narrow))
            rows.append((title, name, len(wide + narrow), *shares))
            print(*rows[-1], file=sys.stderr)
    print(markdown_table(("Series", "Measure", "Of", "Share", "At 6 mm", "At 10 degrees"), rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]) if len(sys.argv) > 2 else 1)
