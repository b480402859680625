"""The median time of an answer, beside an empty Flask route that gets the same bodies."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from benchmarks.reporting import print_table, progress
from benchmarks.speed import objects
from benchmarks.speed.fake_cluster import in_rollout
from benchmarks.speed.server import PENDING_POD, Caller, RunningServer, empty_route, running_server

NODES = 5000
_WITH_AFFINITY = objects.pod_template(pending=True, affinity=objects.preferences())


@dataclass(frozen=True)
class LatencyCase:
    """One row of the table: a server, the routes to call, and the pod to send."""

    name: str
    server: RunningServer
    verbs: tuple[str, ...] = ("select",)
    pod: Callable[[dict[bytes, bytes]], bytes] = lambda fields: PENDING_POD % fields
    """Builds the pod's JSON from the fields of `objects.pod_fields`."""


def run(rounds: int = 40, pods: int = 150_000) -> None:
    # Polls are rare here, so that one Plimsoll's does not slow another's turn. `load` measures under them.
    rarely = "--poll-interval=90s"
    with (
        running_server(NODES, pods, rarely) as full,
        running_server(NODES, pods // 10, rarely) as tenth,
        running_server(NODES, pods, rarely, "--mode=advise") as advising,
        empty_route() as empty,
    ):
        cases = [
            LatencyCase(f"`/select`, {pods:,} pods", full),
            LatencyCase(f"`/select`, {pods // 10:,} pods", tenth),
            LatencyCase(
                "`/select`, a 3,000-replica rollout",
                full,
                pod=lambda fields: PENDING_POD % in_rollout(fields, b"new"),
            ),
            LatencyCase(
                "`/select`, node affinity and anti-affinity", full, pod=lambda fields: _WITH_AFFINITY % fields
            ),
            LatencyCase("Advise mode: `/select` + `/prioritize`", advising, ("select", "prioritize")),
            LatencyCase("Plain: `/filter` + `/prioritize`", full, ("filter", "prioritize")),
        ]
        times: dict[str, list[tuple[float, float]]] = {case.name: [] for case in cases}
        for _ in progress(range(rounds), "Latency"):
            for case in cases:
                times[case.name] += _burst(case, empty)

    medians = {
        name: [1000 * median(side) for side in zip(*pairs, strict=True)] for name, pairs in times.items()
    }
    usual = medians[cases[0].name][0]
    print_table(
        ["Call", "Median", "One empty route", "Ratio", "Against the first row"],
        [
            [name, f"{ours:.2f} ms", f"{base:.2f} ms", f"{ours / base:.1f}×", f"{ours / usual:.2f}×"]
            for name, (ours, base) in medians.items()
        ],
    )


def _burst(case: LatencyCase, empty: Caller, calls: int = 100) -> list[tuple[float, float]]:
    """The seconds that each call took: Plimsoll's, and the empty route's for the same body."""
    bodies, ours = [], []
    for _ in range(calls):
        bodies.append(case.server.request_body(case.pod(case.server.cluster.next_pod())))
        ours.append(case.server.place(bodies[-1], case.verbs))
    return list(zip(ours, [empty.seconds_for(("select",), body) for body in bodies], strict=True))
