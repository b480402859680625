"""`make test-faults`: many seeds, on every core. `python -m tests.faults --show SEED` explains one."""

import argparse
import logging
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.faults.scenario import EXPECTED, never_happened, run_seed


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("--seeds", type=int, default=200, help="how many seeds to run, from 0")
    parser.add_argument("--show", type=int, metavar="SEED", help="print what happens under this seed")
    arguments = parser.parse_args()
    if arguments.show is not None:
        logging.disable()
        run = run_seed(arguments.show)
        print(*run.history, sep="\n")
        return bool(run.broken)
    runs = []
    with ProcessPoolExecutor(initializer=logging.disable) as pool:
        for run in pool.map(run_seed, range(arguments.seeds)):
            runs.append(run)
            for how in run.broken.values():
                print(f"seed {run.seed}, at {how}", flush=True)
    counts = sum((run.counts for run in runs), Counter())
    for kind in EXPECTED:
        print(f"{counts[kind]:6} {kind}")
    failed, missing = sum(bool(run.broken) for run in runs), never_happened(runs)
    print(f"{failed} of {len(runs)} seeds broke an invariant.")
    if missing:
        print(f"The runs prove too little, since these never happened: {', '.join(missing)}.")
    return bool(failed or missing)


if __name__ == "__main__":
    sys.exit(main())
