"""The floor, when its pool's use is at the edge of calling for another node."""

import pytest

from extender.scheduler.scoring.policy import Policy
from tests.faults.cluster import Cluster
from tests.faults.simulation import Simulation


@pytest.mark.parametrize(("millicores", "replicas"), [(3870, 2), (4000, 3)])
def test_a_wrong_sample_of_a_pod_adds_no_node_and_real_use_does(millicores, replicas):
    """Two nodes hold three pods of 3880m at the target."""
    cluster = Cluster(3, Policy())
    web = cluster.add("web", list(cluster.nodes), millicores)
    floor = cluster.add("floor", list(cluster.nodes)[:2], 0, request=0, is_floor=True)
    with Simulation(cluster) as simulation:
        simulation.faults.distort = lambda nodes, pods: pods.update({web.pods[0].name: 8000})
        simulation.run(minutes=1)
        del simulation.faults.distort
        simulation.run(minutes=12)
    assert floor.replicas == replicas
