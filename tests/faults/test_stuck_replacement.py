"""Relief when the only node with room holds a replacement that never starts."""

from math import inf

import pytest

from extender.scheduler.scoring.policy import Policy
from tests.faults.cluster import Cluster
from tests.faults.simulation import Simulation


@pytest.mark.parametrize(
    ("failing", "evicted"), [({"a"}, ["a", "b", "c"]), ({"a", "b"}, ["a", "b"])], ids=["one", "two"]
)
def test_relief_avoids_a_node_only_once_two_workloads_replacements_are_stuck_there(failing, evicted):
    cluster = Cluster(4, Policy())
    services = [
        cluster.add(name, [node] * 4, 1500, starts_in=inf if name in failing else 2)
        for name, node in zip("abc", cluster.nodes, strict=False)
    ]
    with Simulation(cluster) as simulation:
        # The last wait outlasts the back-off of all evictions that follows two failures.
        for service, minutes in zip(services, [20, 20, 70], strict=True):
            service.millicores = 1800
            simulation.run(minutes)
    assert [eviction.pod.workload.name for eviction in simulation.evictions] == evicted
    assert {pod.node for pod in cluster.pods if pod.replaces} == {"node-03"}
