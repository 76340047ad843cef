"""Progression in visual fields and RNFL: detection beside PoPLR, false alarms, and noisy tests.

python -m benchmarks.fields DATA

DATA holds series/*.csv, which are synthetic, and fields/retest.csv, which is real.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from app.analysis.fields import grids
from app.analysis.progression.pointwise import poplr
from app.analysis.progression.readings import NORMAL_AGEING
from app.reports.evaluation import markdown_table
from app.services.local_files import read_table
from benchmarks.series import history, reading_at


def eyes_of(path):
    """Each eye's visits in order, and each visit's measurements as plain fields."""
    eyes = defaultdict(lambda: defaultdict(list))
    for row, m in read_table(path, None, dated=False):
        eyes[m.patient_id, m.eye][row].append(m.model_dump(exclude={"acquired_at"}))
    return [list(visits.values()) for visits in eyes.values()]


def analysed(visits):
    """Six months apart."""
    readings = [reading_at(n / 2, **m) for n, visit in enumerate(visits) for m in visit]
    return readings, history([], readings=readings)


def p_values(visits):
    readings, found = analysed(visits)
    fields = [
        list(grids.sensitivities(r.measurement).values()) for r in readings if r.measurement.points
    ]
    flags = [s.noisy or s.unconfirmed for s in found.standings.values()]
    return (
        found.progression.p_value or 1,
        poplr(np.arange(len(fields)) / 2, np.array(fields))[1],
        np.mean(flags),
    )


def each(work, series):
    return np.array(Parallel(n_jobs=-1, batch_size=16)(map(delayed(work), series))).T


def found_at_95(progressing, stable):
    """At the largest p-value that flags at most 5% of the stable series."""
    return np.mean(progressing < np.sort(stable)[int(0.05 * len(stable))])


def aged(visits, rng):
    """In a random order, with this eye's own rates of normal ageing."""
    um, db = rng.normal(NORMAL_AGEING["oct"], 0.23), rng.normal(-0.08, 0.03)

    def older(m, years):
        points = [p | {"db": p["db"] + db * years * (p["db"] > 1)} for p in m["points"]]
        return m | {"points": points, "values": {k: v + um * years for k, v in m["values"].items()}}

    return [
        [older(m, n / 2) for m in visits[k]] for n, k in enumerate(rng.permutation(len(visits)))
    ]


def stranger_is_flagged(job):
    visits, stranger, place = job
    readings, found = analysed([*visits[:place], stranger, *visits[place + 1 :]])
    own = readings[len(stranger) * place :][: len(stranger)]
    return [(s := found.standings[r.exam_id]).noisy or s.unconfirmed for r in own]


def main(data):
    rng, rows, stable_eyes, clean = np.random.default_rng(0), [], [], []
    for tests in ("reliable", "unreliable"):
        both = [
            eyes_of(data / f"series/{label}_{tests}.csv") for label in ("progressing", "stable")
        ]
        stable_eyes += both[1]
        for count in (5, 7, 10):
            ill, well = (each(p_values, [visits[:count] for visits in eyes]) for eyes in both)
            ours, theirs = (found_at_95(ill[k], well[k]) for k in (0, 1))
            nominal = (f"{np.mean(p[0] <= 0.05):.1%}" for p in (ill, well))
            rows.append(
                (tests, count, f"{ours:.1%}", f"{theirs:.1%}", f"{ours / theirs:.2f}", *nominal)
            )
            clean += [ill[2].mean(), well[2].mean()]
    header = (
        "Tests",
        "Visits",
        "Joint",
        "PoPLR",
        "Ratio",
        "Progressing at p <= 0.05",
        "Stable at p <= 0.05",
    )
    print(markdown_table(header, rows), end="\n\n")

    retests = eyes_of(data / "fields/retest.csv")
    in_order = each(p_values, retests)
    reordered = each(p_values, [[v[k] for k in rng.permutation(12)] for v in retests * 30])
    ageing = each(p_values, [aged(stable_eyes[n % len(stable_eyes)], rng) for n in range(1000)])

    def strangers(eyes):
        jobs = [(v, eyes[n - 7][0], rng.integers(len(v))) for n, v in enumerate(eyes)]
        return each(stranger_is_flagged, jobs).mean(axis=1)

    rnfl, _ = strangers(stable_eyes[:128])
    figures = {
        "Real retest eyes flagged in their true order, of 30": f"{(in_order[0] <= 0.05).sum()}",
        "The same, by PoPLR": f"{(in_order[1] <= 0.05).sum()}",
        "Real retest eyes flagged, over 900 random orders": f"{np.mean(reordered[0] <= 0.05):.1%}",
        "Flagged of 1,000 stable series that age": f"{np.mean(ageing[0] <= 0.05):.1%}",
        "Real retest fields called noisy or unreliable": f"{in_order[2].mean():.1%}",
        "Synthetic tests called noisy, in the worst row above": f"{max(clean):.1%}",
        "A stranger's real field called noisy": f"{strangers(retests * 4)[0]:.1%}",
        "A stranger's synthetic RNFL called noisy": f"{rnfl:.1%}",
    }
    print(markdown_table(("Measure", "Result"), figures.items()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
