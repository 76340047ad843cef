"""How the worklist sorts two real clinics, and how often sound fields look neurological.

python -m benchmarks.triage DATA
"""

import sys
from collections import Counter, defaultdict
from datetime import UTC, datetime
from itertools import product
from pathlib import Path
from uuid import uuid4

import numpy as np

from app.analysis.fields import grids
from app.analysis.fields.midline import steps_of
from app.domain.exam import Kind
from app.domain.eye import Eye
from app.triage import neurological
from app.triage.case import WIDE_FIELD, Care, Case
from app.triage.record import ExamFacts, EyeRecord, FieldFacts
from benchmarks import clinics, service
from benchmarks.load import waiting
from tests import servers

MIDLINE_STEP_DB, FALL_DB = 10, 5


def worklist_after(table):
    """Every entry, in the default order, once the table is imported into a new service."""
    with service.running("Embedded") as running:
        client = servers.api_client(running.api, running.key)
        with client:
            report = client.post("/v1/imports", files={"file": table}, timeout=600).json()
            assert not report["counts"]["refused"]
            servers.eventually(lambda: not waiting(running), 1200)
            entries, wanted = [], {"state": "all", "limit": 200}
            while wanted.get("cursor", True):
                page = client.get("/v1/worklist", params=wanted).json()
                entries, wanted = entries + page["items"], wanted | {"cursor": page["next"]}
    return [each for each in entries if not each["patient_id"].startswith("warm-up")]


def summary(name, entries, fallen):
    listed = {(e["patient_id"], e["eye"]) for e in entries if e["priority"]}
    counts, total = Counter(e["priority"] for e in entries), len(entries)
    shares = ", ".join(f"{k} {counts[k] / total:.1%}" for k in ("urgent", "soon", "routine"))
    print(f"{name}: {total} eyes, {len(listed) / total:.1%} open ({shares}).")
    print(f"  Of {len(fallen)} eyes that fell {FALL_DB} dB, {len(fallen & listed)} are open.")
    first = Counter(e["reasons"][0]["rule"] for e in entries if e["reasons"])
    print("  First rule:", ", ".join(f"{rule} {count}" for rule, count in first.most_common()))


def fallen(rows, names, years):
    """The eyes whose mean of these columns fell from the first visit to the last."""
    means = defaultdict(list)
    for row in sorted(rows, key=lambda row: float(row[years])):
        means[row["patient_id"], row["eye"]].append(np.mean([float(row[k]) for k in names]))
    return {eye for eye, own in means.items() if own[0] - own[-1] >= FALL_DB}


def with_a_step(rows):
    """The patients with a step at the midline of both eyes, by the source's own deviations."""
    column = {place: f"td{name[1:]}" for place, name in zip(grids.PLACES, grids.NAMES, strict=True)}
    visits = defaultdict(list)
    for row in rows:
        halves = ([half * y for y in (3, 9, 15, 21)] for half in (1, -1))
        visits[row["patient_id"], round(float(row["age_years"]), 1)].append([
            np.mean([float(row[column[-3, y]]) - float(row[column[3, y]]) for y in ys])
            for ys in halves
        ])  # fmt: skip
    return {
        patient
        for (patient, _), eyes in visits.items()
        if len(eyes) == 2
        for a, b in zip(*eyes, strict=True)
        if min(abs(a), abs(b)) >= MIDLINE_STEP_DB and max(a, b) > 0
    }


def share_of_pairs_named(rows):
    """Of every pair of these fields, taken as one patient's right and left eye."""
    now = datetime.now(UTC)

    def record(steps):
        field = FieldFacts("24-2", 0, steps)
        exam = uuid4(), Kind.VISUAL_FIELD, now.date(), now, ""
        return EyeRecord((ExamFacts(*exam, parts=(WIDE_FIELD,), visual_field=field),))

    fields = (
        {p: float(row[n]) for p, n in zip(grids.PLACES, grids.NAMES, strict=True)} for row in rows
    )
    counts, named = Counter(map(steps_of, fields)), 0
    for a, b in product(counts, repeat=2):
        cases = (
            Case(Eye.OD, record(x), record(y), Care(), now.date()) for x, y in ((a, b), (b, a))
        )
        named += counts[a] * counts[b] * any(any(neurological.signs(case)) for case in cases)
    return named / len(rows) ** 2


def main(data):
    rows = clinics.rows_of(data / "washington/fields.csv")
    entries = worklist_after(clinics.washington(data))
    summary("Washington", entries, fallen(rows, [f"td{n[1:]}" for n in grids.NAMES], "age_years"))
    named = {e["patient_id"] for e in entries if "neurological_pattern" in e["concerns"]}
    stepped = with_a_step(rows)
    print(f"  Named neurological: {len(named & stepped)} of {len(stepped)} patients with a step,")
    print(f"  and {len(named - stepped)} others: {' '.join(sorted(named - stepped))}")
    rows = clinics.rows_of(data / "fields/grape.csv")
    fell = fallen(rows, [f"s{n}" for n in range(1, 60)], "years")
    summary("GRAPE", worklist_after(clinics.grape(data)), fell)
    for name in ("retest", "healthy"):
        share = share_of_pairs_named(clinics.rows_of(data / f"fields/{name}.csv"))
        print(f"Pairs of fields from {name}.csv that are named neurological: {share:.3%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
