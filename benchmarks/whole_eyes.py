"""Gross steps in every measure, and false alarms in eyes that are tested again and again.

python -m benchmarks.whole_eyes DATA [PART...]

Fields are real retests, and discs are real with simulated rescans. The RNFL is synthetic. Rim
width and HRT parameters are real eyes' with simulated noise, as no series of them is public.
"""

import csv
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from app.analysis.fields import grids
from app.reports.model_cards.evaluation import markdown_table
from benchmarks import public_series
from benchmarks.fields import drawn, each, share, stable_eyes
from benchmarks.folds import labelled_scans
from benchmarks.held_out import new_to, prepare, readings_of
from benchmarks.progression import visits
from benchmarks.rescans import rescan
from benchmarks.series import history, reading_at, scan_at


def seen_three_times(job):
    eye, exams = job
    readings = [reading_at(years, **fields) for years, fields in exams]
    found = [history([], readings=readings[:n], **new_to(eye)).progression for n in (-2, -1, None)]
    return {
        "once": found[0].status == "possible",
        "twice": found[1].status.shows_loss,
        "thrice": found[2].status == "likely",
        "drop": any(finding.large_drop for finding in found[0].findings),
    }


def are_usable(exams):
    return all(reading_at(years, **fields).is_usable for years, fields in exams)


def steps(data, rng):
    retests = public_series.eyes_of(data / "fields/retest.csv")
    fields, scans = [], []
    for good in (2, 3, 4):
        after = np.arange(good + 3)[:, None] >= good
        for eye in drawn(retests, good + 3, 6, rng):
            eye = eye.losing(20 * after * (grids.XY[:, 1] * rng.choice([-1, 1]) > 0))
            fields.append((eye, list(eye.measurements())))
        for eye in drawn(
            public_series.eyes_of(data / "series/stable_reliable.csv"), good + 3, 1, rng
        ):
            exams = list(replace(eye, rnfl_um=eye.rnfl_um * (1 - 0.3 * after)).measurements())[1::2]
            scans += [(None, exams)] * are_usable(exams)
    trials = {
        "Field: 20 dB over a hemifield": fields,
        "RNFL: 30%": scans,
        "Rim width: 30%": simulated_steps(data / "oct/eyes.csv", rim_width, rng),
        "HRT: 30% of the rim": simulated_steps(data / "hrt/eyes.csv", hrt_rim, rng),
    }
    yield "Step", "Series", "Once: possible", "Twice: flagged", "Thrice: likely", "`large_drop`"
    for title, jobs in trials.items():
        yield title, len(jobs), *map(share, each(seen_three_times, jobs).values())
    for title, table, exam_of in (("Rim width", "oct", rim_width), ("HRT", "hrt", hrt_rim)):
        jobs = simulated_steps(data / table / "eyes.csv", exam_of, rng, kept=1)
        yield f"{title}: none", len(jobs), *map(share, each(seen_three_times, jobs).values())


def rim_width(row, left):
    names = [f"mrw_{sector}_um" for sector in ("t", "ts", "ns", "n", "ni", "ti")]
    values = {name: float(row[name] or "nan") * k for name, k in zip(names, left, strict=False)}
    return {"kind": "oct", "values": values}


def hrt_rim(row, left):
    """The rim's area and volume, in each quadrant."""
    values = {f"a{region}": float(row[f"a{region}"]) for region in "gtsni"}
    for region, area, volume in zip("tsni", left[:4], left[4:], strict=True):
        rim = values[f"a{region}"] - float(row[f"abr{region}"])
        values[f"abr{region}"] = max(values[f"a{region}"] - area * rim, 0)
        values[f"var{region}"] = volume * float(row[f"var{region}"])
    values |= {f"{stem}g": sum(values[stem + r] for r in "tsni") for stem in ("abr", "var")}
    return {"kind": "hrt_parameters", "values": values}


def simulated_steps(table, exam_of, rng, kept=0.7):
    """Each value has 3% of noise of its own, and 2% that it shares with its visit."""
    with table.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["label"] == "glaucoma"]
    rows = [row for row in rows if np.isfinite([*exam_of(row, [1] * 8)["values"].values()]).all()]
    jobs = []
    for n, row in enumerate(np.resize(rows, 300)):
        left = np.r_[np.ones(2 + n % 3), [kept] * 3][:, None]
        left = left * rng.normal(1, 0.02, left.shape) * rng.normal(1, 0.03, (len(left), 8))
        exams = [(k / 2, exam_of(row, shares)) for k, shares in enumerate(left)]
        jobs += [(None, exams)] * are_usable(exams)
    return jobs


def looked_at(job):
    """Whether each kind alone, and all three, are flagged or likely at any of the looks."""
    eye, disc, seed, looks = job
    maps = visits(disc, np.random.default_rng(seed), count=len(eye.years))
    scans, readings = [scan_at(scan, years) for years, scan in maps], readings_of(eye)
    found = [
        history(scans[:n], readings=readings[: 2 * n], **new_to(eye)).progression for n in looks
    ]
    statuses = {
        kind: [each.by_kind[kind].status for each in found if kind in each.by_kind]
        for kind in ("visual_field", "oct", "topography")
    } | {"all": [each.status for each in found]}
    last = {(kind, "last"): bool(own) and own[-1].shows_loss for kind, own in statuses.items()}
    return last | {(kind, "ever"): "likely" in own for kind, own in statuses.items()}


def stable(data, rng):
    cases = [c for c in labelled_scans(data / "discs/manifest.csv") if scan_at(c.scan, 0).field]
    yield "Stable eyes", "Series", "Field", "RNFL", "Disc", "All three"
    for length, count in ((4, 500), (8, 500), (20, 100)):
        discs = (case.scan for case in np.resize(rng.permutation(cases), count))
        looks = range(3, 21) if length == 20 else [length]
        jobs = [
            (eye, rescan(disc, 72, 40.2) if n % 2 else disc, [length, n], looks)
            for n, (eye, disc) in enumerate(
                zip(stable_eyes(data, length, count, rng), discs, strict=True)
            )
        ]
        found = each(looked_at, jobs)
        titles = {"last": f"Flagged at visit {length}"}
        titles |= {"ever": "Ever `likely` in 20 visits"} if length == 20 else {}
        for when, title in titles.items():
            yield title, count, *(share(v) for (_, key), v in found.items() if key == when)


PARTS = {part.__name__: part for part in (steps, stable)}

if __name__ == "__main__":
    from benchmarks.whole_eyes import PARTS

    prepare(Path(sys.argv[1]))
    for name in sys.argv[2:] or PARTS:
        header, *rows = PARTS[name](Path(sys.argv[1]), np.random.default_rng(0))
        print(markdown_table(header, rows), end="\n\n", flush=True)
