"""Memory while pods come and go, in workloads that do not return."""

from benchmarks.reporting import print_table, progress
from benchmarks.speed.server import running_server

NODES, PODS = 500, 15_000
STEP = 10_000
CALLS_A_STEP = 500


def run(first: int = 100_000, last: int = 1_000_000) -> None:
    """Compare memory after `first` and `last` pods have been replaced.

    The cluster is small, so that a leak stands out. Polls are frequent, so that workloads are learned.
    """
    mebibytes = {}
    with running_server(NODES, PODS, "--poll-interval=1s") as running:
        for gone in progress(range(STEP, last + 1, STEP), "Churn"):
            for _ in range(CALLS_A_STEP):
                running.place()
            running.cluster.replaced.value = gone - 1
            running.catch_up()
            mebibytes[gone] = running.mebibytes("VmRSS")
    print_table(
        ["Pods come and gone", "Resident memory", "Ratio"],
        [
            [f"{n:,}", f"{mebibytes[n]:.0f} MiB", f"{mebibytes[n] / mebibytes[first]:.2f}×"]
            for n in (first, last)
        ],
    )
