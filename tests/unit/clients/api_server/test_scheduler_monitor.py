"""What Plimsoll reports of the kube-scheduler beside it."""

import socket

import pytest

from extender.clients.api_server.client import Client
from extender.clients.api_server.scheduler_monitor import MonitorSettings, SchedulerMonitor
from extender.commands.demo.sandbox.kubelet import stamp
from tests.servers import serving, write_kubeconfig
from tests.world import START, World, bound, pod, sized


@pytest.mark.parametrize(
    ("holder", "renewed_ago", "version", "active", "skew"),
    [
        (f"{socket.gethostname()}_1f", 2, {"gitVersion": "v1.34.3"}, 1, 0),
        (f"{socket.gethostname()}-2_1f", 2, {"gitVersion": "v1.36.1-eks-abc"}, 0, 2),
        (f"{socket.gethostname()}_1f", 90, {"gitVersion": "v1.33.0+k3s1"}, 0, -1),
        (None, 2, {"gitVersion": "unheard-of"}, 0, 0),
        (None, 2, {"gitVersion": "v1.34.3-gke.1", "emulationMinor": "33"}, 0, -1),
        (None, 2, {"gitVersion": "v1.36.1", "emulationMinor": "35+"}, 0, 1),
        (None, 2, {"gitVersion": "v1.36.1", "emulationMinor": ""}, 0, 2),
    ],
)
def test_the_lease_and_the_version(tmp_path, holder, renewed_ago, version, active, skew):
    lease = {"spec": {"holderIdentity": holder, "renewTime": stamp(START - renewed_ago)}}
    world = World()
    with serving(lambda call: call.reply(version if call.route == "/version" else lease)) as url:
        settings = MonitorSettings(("ours", "plimsoll"), 34)
        world.feed.monitor = SchedulerMonitor(
            Client(write_kubeconfig(tmp_path, url)), settings, lambda: START
        )
        world.feed.monitor.step()
    assert (world.metric("active"), world.metric("scheduler_version_skew")) == (active, skew)


def test_only_pods_that_this_scheduler_could_have_attempted_are_reported():
    def condition(reason):
        return {"conditions": [{"type": "PodScheduled", "status": "False", "reason": reason}]}

    forgotten, released, held = pod(), pod(status=condition("SchedulingGated")), pod()
    gated = pod(status=condition("SchedulingGated"), schedulingGates=[{"name": "quota"}])
    world = World(
        sized("M"), forgotten, held, gated, pod(schedulerName="other"), pod(status=condition("Unschedulable"))
    )
    world.select(held)
    world.now += 400
    world.add(released, forgotten)
    assert (world.metric("unattempted_pods"), world.metric("unattempted_pod_age_seconds")) == (2, 400)
    world.add(bound(forgotten, "M"))
    world.delete(released)
    assert world.metric("unattempted_pods") == 0
