"""The long run of faults: 2,000 exams and 50 kills in each mode. It raises if anything is lost.

python -m benchmarks.faults [SEED]
"""

import sys

from app.reports.model_cards.evaluation import markdown_table
from benchmarks.yardstick import mahotas_seconds
from tests import faults


def main(seed):
    m, rows = mahotas_seconds(), []
    for mode in faults.KILLS:
        found = faults.run(mode, exams=2000, kills=50, seed=seed)
        rows.append(
            (mode, found["events"], found["deliveries"], f"M/{m / found['slowest_503_s']:.0f}")
        )
        print(*rows[-1], file=sys.stderr)
    print(markdown_table(("Mode", "Events", "Deliveries heard", "Slowest 503"), rows))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 0)
