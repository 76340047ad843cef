"""What the quality gate says of real maps, as they are and with simulated faults.

python -m benchmarks.gate MANIFEST
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

from app.reports.model_cards.evaluation import markdown_table
from benchmarks.folds import out_of_fold
from benchmarks.rescans import rescan
from benchmarks.spoilers import CODES, SPOILERS


def trial(scan, analyse, rng):
    return [
        {"real": analyse(s).quality} | {k: analyse(f(s, rng)).quality for k, f in SPOILERS.items()}
        for s in (scan, rescan(scan, 256, 11.3))
    ]


def share(qualities, verdict):
    return np.mean([quality.verdict == verdict for quality in qualities])


def main(manifest):
    cases, results = out_of_fold(manifest, trial)
    own, narrow = zip(*results, strict=True)
    groups = {
        "All": [r["real"] for r in own],
        "Healthy": [r["real"] for r, c in zip(own, cases, strict=True) if not c.glaucoma],
        "Glaucoma": [r["real"] for r, c in zip(own, cases, strict=True) if c.glaucoma],
        "All, cut to 10 degrees": [r["real"] for r in narrow],
    }
    verdicts = ("good", "suspect", "unusable")
    rows = [(name, *(f"{share(qs, v):.1%}" for v in verdicts)) for name, qs in groups.items()]
    print(markdown_table(("Real maps", "Good", "Suspect", "Unusable"), rows), end="\n\n")
    raised = Counter(finding.code for quality in groups["All"] for finding in quality.findings)
    print(", ".join(f"`{code}` {n / len(own):.1%}" for code, n in raised.most_common()), end="\n\n")

    def columns(fault, field):
        qualities = [result[fault] for result in field]
        named = np.mean([CODES[fault] in {f.code for f in q.findings} for q in qualities])
        return (
            f"{1 - share(qualities, 'good'):.1%}",
            f"{named:.1%}",
            f"{share(qualities, 'unusable'):.1%}",
        )

    rows = [(fault, *columns(fault, own), columns(fault, narrow)[0]) for fault in SPOILERS]
    header = ("Fault", "Flagged", "With its own code", "Unusable", "Flagged at 10 degrees")
    print(markdown_table(header, rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
