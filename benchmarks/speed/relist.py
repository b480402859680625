"""A relist of the largest cluster under calls: pods left to the default scheduler, lost holds, and memory."""

from benchmarks.reporting import print_table, progress
from benchmarks.speed.server import empty_route, running_server
from benchmarks.speed.traffic import CALL_COLUMNS, call_during_relist, call_for, scraping
from extender.scheduler.cache.holds import HoldOutcome
from extender.scheduler.cache.sync import CUT_OFF_SECONDS

NODES, PODS = 5000, 150_000
# A quick machine would otherwise finish the list before the cut-off, and show nothing.
LEAST_LIST_SECONDS = 1.25 * CUT_OFF_SECONDS
# Long enough for a poll before the relist, and for the watch to catch up after it.
PHASE_SECONDS = 20


def run(prometheus: bool = False) -> None:
    usage = "Prometheus" if prometheus else "metrics-server"
    with (
        running_server(NODES, PODS, prometheus=prometheus, may_fall_back=True) as running,
        empty_route() as empty,
        scraping(running.plimsoll.url),
    ):
        running.cluster.list_seconds.value = LEAST_LIST_SECONDS
        phases = {
            "Before": lambda: call_for(running, empty, PHASE_SECONDS),
            "During": lambda: call_during_relist(running, empty),
            "After": lambda: call_for(running, empty, PHASE_SECONDS),
        }
        rows = [
            [name, *phases[name](), f"{running.mebibytes('VmHWM'):.0f} MiB"]
            for name in progress(list(phases), "Relist")
        ]
        running.catch_up()
        metric = running.plimsoll.metric
        decided = metric("plimsoll_decisions_total", outcome="decided")
        # The fake cluster binds every pod that is scheduled, so a hold that ends otherwise was lost.
        seen_bound = sum(
            metric("plimsoll_holds_ended_total", outcome=ending)
            for ending in (HoldOutcome.LANDED, HoldOutcome.ELSEWHERE)
        )
        pods = running.cluster.replaced.value
    print_table([f"Relist, with {usage}", *CALL_COLUMNS, "Peak memory so far"], rows)
    print_table(
        ["Pods", "Left to the default scheduler", "Holds lost"],
        [[f"{count:,.0f}" for count in (pods, pods - decided, decided - seen_bound)]],
    )
