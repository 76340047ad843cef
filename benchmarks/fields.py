"""Progression in fields and RNFL: false alarms, detection beside PoPLR, forecasts, odd tests.

python -m benchmarks.fields DATA [PART...]

DATA holds fields/, which is real, and series/, which is synthetic. A PART is the name of one of
the functions in `PARTS`. Real eyes are judged with noise that was fitted on other patients.
"""

import sys
import tempfile
import zlib
from dataclasses import replace
from datetime import date
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from app.analysis.fields import grids
from app.analysis.progression.forecast import Filters
from app.analysis.progression.outlook import prospects
from app.analysis.progression.readings.measures import FIELD, RNFL
from app.analysis.progression.readings.pointwise import poplr
from app.domain.history import SEVERE_MD_DB
from app.domain.models.recipe_names import Recipe
from app.domain.models.recipes import Options
from app.reports.model_cards.evaluation import markdown_table
from app.services.models import training
from app.services.offline import series
from benchmarks import public_series
from benchmarks.series import history, reading_at


def half_of(eye):
    return zlib.crc32(eye.row["patient_id"].encode()) % 2


@cache
def noise_without(data, half):
    sources = public_series.real_eyes(data)
    others = {name: [e for e in eyes if half_of(e) != half] for name, eyes in sources.items()}
    with tempfile.TemporaryDirectory() as folder:
        public_series.write(others, Path(folder))
        cases = series.read_repeats(Path(folder), None)
    return training.train("noise", Recipe.NOISE, Options(), cases, None, print)[0]


def readings_of(eye):
    return [reading_at(years, **fields) for years, fields in eye.measurements()]


def analysed(data, eye):
    return history([], readings=readings_of(eye), noise=noise_without(data, half_of(eye)))


def outcome(data, eye):
    found = analysed(data, eye)
    series = found.series[-1].series
    return {
        "status": str(found.progression.status),
        "flagged": found.progression.status.shows_loss,
        "p": found.progression.p_value or 1,
        "poplr": poplr(eye.years, eye.db)[1] if len(set(eye.years)) > 2 else 1,
        "odd": np.mean([s.noisy or s.unconfirmed for s in found.noise_flags.values()]),
        "large_drop": any(each.large_drop for each in found.progression.findings),
        "detectable": series.detectable_per_year or np.nan,
        "events": bool(series.point_events and series.point_events.status),
    }


def each(work, data, eyes):
    """By name, an array with an element an eye."""
    rows = Parallel(n_jobs=-1, batch_size=16)(delayed(work)(data, eye) for eye in eyes)
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def share(values):
    return f"{np.mean(values):.1%}"


def drawn(eyes, visits, rounds, rng):
    """Some of each eye's tests, in a random order and six months apart."""
    picks = ((eye, rng.permutation(len(eye.years))[:visits]) for eye in eyes * rounds)
    return [eye.visits(which, np.arange(visits) / 2) for eye, which in picks]


def cluster(rng):
    """Of radius 9 to 19 degrees, within one hemifield."""
    centre = rng.choice(grids.XY)
    near = np.linalg.norm(grids.XY - centre, axis=1) <= rng.uniform(9, 19)
    return near & (grids.XY[:, 1] * centre[1] > 0)


def retests(data, rng):
    eyes = public_series.eyes_of(data / "fields/retest.csv")
    losses = {f"Stable, {n} tests": [0] * n for n in (2, 3, 4, 6, 8, 12)} | {
        "4 dB in the last two of 4": [0, 0, 4, 4],
        "4 dB in the last two of 6": [0, 0, 0, 0, 4, 4],
        "2 dB a year, 6 tests": np.arange(6),
    }
    yield "Real retests, with simulated loss", "Flagged", "PoPLR", "Event analysis", "Reassured"
    for title, db in losses.items():
        series = [e.losing(np.outer(db, cluster(rng))) for e in drawn(eyes, len(db), 20, rng)]
        found = each(outcome, data, series)
        calm = found["status"] == "no_change_detected"
        yield title, *map(share, (found["flagged"], found["poplr"] <= 0.05, found["events"], calm))


def clinic(data, rng):
    yield "Real clinic series", "Eyes", "Flagged", "On the Octopus's own scale", "PoPLR"
    scales = public_series.grape(data), public_series.grape(data, 0)
    forwards = [each(outcome, data, eyes) for eyes in scales]
    backwards = [each(outcome, data, [eye.backwards() for eye in eyes]) for eyes in scales]
    labelled = np.array(
        [any(e.row[k] == "1" for k in ("plr2", "plr3", "md_slope")) for e in scales[0]]
    )
    fell = np.array([eye.db[0].mean() - eye.db[-1].mean() >= 5 for eye in scales[1]])
    groups = {
        "Labelled as progressing": (forwards, labelled),
        "Fell by 5 dB": (forwards, fell),
        "The other eyes": (forwards, ~labelled),
        "All eyes, backwards in time": (backwards, np.ones_like(fell)),
    }
    for title, (found, which) in groups.items():
        flags = *(on_scale["flagged"] for on_scale in found), found[0]["poplr"] <= 0.05
        yield title, which.sum(), *(share(flagged[which]) for flagged in flags)
    healthy = [e for e in public_series.eyes_of(data / "fields/healthy.csv") if e.years[-1] > 0]
    found = each(outcome, data, healthy)
    yield "Healthy eyes", len(healthy), share(found["flagged"]), "", share(found["poplr"] <= 0.05)


def found_at_95(progressing, stable):
    """At the largest p-value that flags at most 5% of the stable series."""
    return np.mean(progressing < np.sort(stable)[int(0.05 * len(stable))])


def synthetic(data, rng):
    yield "Synthetic tests", "Visits", "Papilla", "PoPLR", "Ratio", "Flagged", "Stable flagged"
    for tests in ("reliable", "unreliable"):
        files = (data / f"series/{label}_{tests}.csv" for label in ("progressing", "stable"))
        both = list(map(public_series.eyes_of, files))
        for count in (5, 7, 10):
            ill, well = (each(outcome, data, [e.visits(slice(count)) for e in g]) for g in both)
            ours, theirs = (found_at_95(ill[k], well[k]) for k in ("p", "poplr"))
            flagged = share(ill["flagged"]), share(well["flagged"])
            yield tests, count, share(ours), share(theirs), f"{ours / theirs:.2f}", *flagged


def forecasts(data, rng):
    """Each visit from the third on forecasts every later one, up to ten years ahead."""
    yield "Real series", "Forecasts", "Papilla", "Last value", "Straight line", "In the interval"
    sources = {
        "Clinic series": public_series.grape(data),
        "Two eyes over 14 years": public_series.eyes_of(data / "fields/long_series.csv"),
    }
    sources = {(title, 0, 5.5): eyes for title, eyes in sources.items()} | {
        ("The same, 5.5 to 10.5 years ahead", 5.5, 10.5): sources["Two eyes over 14 years"]
    }
    for (title, least, most), eyes in sources.items():
        errors = []
        for eye in eyes:
            sd = noise_without(data, half_of(eye)).model.measures[FIELD.name].whole_sd
            years, db = eye.years, eye.db.mean(axis=1)
            for seen, later in zip(*np.triu_indices(len(db)), strict=True):
                if seen >= 3 and least <= (ahead := years[later] - years[seen - 1]) <= most:
                    ours = Filters(years[:seen], db[:seen], sd, FIELD.fast).forecast(ahead)
                    straight = np.polyval(np.polyfit(years[:seen], db[:seen], 1), years[later])
                    misses = np.abs([ours.value, db[seen - 1], straight] - db[later])
                    errors.append([*misses, ours.low <= db[later] <= ours.high])
        *misses, covered = np.mean(errors, axis=0)
        yield title, len(errors), *(f"{miss:.2f} dB" for miss in misses), share(covered)


def risks(data, rng):
    """Simulated eyes that each lose at one steady rate: 0.4 dB a year on average, 7% over 1 dB."""
    yield "Stated risk", "Simulated eyes", "Mean stated", "Reach severe loss"
    stated, reached = [], []
    for _ in range(4000):
        years, age = np.arange(rng.integers(3, 13)) * 0.75, rng.uniform(45, 80)
        md_db, rate = -min(rng.exponential(5), 19), -rng.lognormal(np.log(0.2), 1.1)
        seen = md_db + rate * (years - years[-1]) + rng.normal(0, 0.6 - md_db / 20, len(years))
        ahead = prospects(Filters(years, seen, FIELD.whole_sd, FIELD.fast), date.min, age, -33)
        stated.append(ahead.until(90).risk_of_severe_loss)
        reached.append(md_db + rate * (90 - age) < SEVERE_MD_DB)
    stated, reached = np.array(stated), np.array(reached)
    for low, high in pairwise((0, 0.05, 0.2, 0.5, 0.8, 1)):
        own = (low <= stated) & (stated < high)
        yield (
            f"{low:.0%} to {high:.0%}",
            own.sum(),
            share(stated[own].mean()),
            share(reached[own].mean()),
        )


def with_ageing(eye, rng):
    """At this eye's own rates."""
    um, db = rng.normal(RNFL.ageing, 0.23), rng.normal(0.08, 0.03)
    # Thresholds are whole numbers, so each point takes its next step down at a time of its own.
    lost = np.floor(db * eye.years[:, None] + rng.random(eye.db.shape))
    older = eye.losing(lost * (eye.db > 1))
    return replace(older, rnfl_um=eye.rnfl_um - um * eye.years[:, None])


def stable_eyes(data, visits, count, rng):
    """Real retests beside a synthetic RNFL, both ageing.

    There are only 12 and 10 tests an eye, so longer series use some of them twice.
    """
    fields = public_series.eyes_of(data / "fields/retest.csv")
    scans = public_series.eyes_of(data / "series/stable_reliable.csv")
    for n in range(count):
        picks = [rng.permutation(np.resize(rng.permutation(k), visits)) for k in (12, 10)]
        eye = fields[n % len(fields)].visits(picks[0], np.arange(visits) / 2)
        yield with_ageing(replace(eye, rnfl_um=scans[n % len(scans)].rnfl_um[picks[1]]), rng)


def with_a_stranger(data, job):
    eye, stranger, place = job
    db, um = eye.db.copy(), eye.rnfl_um.copy()
    db[place], um[place] = stranger.db[0], stranger.rnfl_um[0]
    noise_flags = list(analysed(data, replace(eye, db=db, rnfl_um=um)).noise_flags.values())
    field, scan = (s.noisy or s.unconfirmed for s in noise_flags[2 * place :][:2])
    return {"field": field, "scan": scan}


def checks(data, rng):
    yield "Measure", "Result"
    eyes = list(stable_eyes(data, 8, 600, rng))
    fields = [replace(eye, rnfl_um=None) for eye in eyes]
    found = each(outcome, data, fields)
    at_rate = zip(fields, found["detectable"], strict=True)
    falling = [eye.losing(rate * eye.years[:, None]) for eye, rate in at_rate]
    yield (
        "An even loss at `detectable_per_year` is flagged",
        share(each(outcome, data, falling)["flagged"]),
    )
    yield "Real retest fields called noisy or unconfirmed", share(found["odd"])
    jobs = [(eye, eyes[n - 7], rng.integers(8)) for n, eye in enumerate(eyes[:300])]
    found = each(with_a_stranger, data, jobs)
    yield "A stranger's real field called noisy or unconfirmed", share(found["field"])
    yield "A stranger's synthetic RNFL, likewise", share(found["scan"])


PARTS = {part.__name__: part for part in (retests, clinic, synthetic, forecasts, risks, checks)}

if __name__ == "__main__":
    # Workers find the functions by their module's name, and keep the fitted noise between jobs.
    from benchmarks.fields import PARTS

    for name in sys.argv[2:] or PARTS:
        header, *rows = PARTS[name](Path(sys.argv[1]), np.random.default_rng(0))
        print(markdown_table(header, rows), end="\n\n", flush=True)
