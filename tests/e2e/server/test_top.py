"""`top NODE`, of a Plimsoll that watches the real API server."""

import json

from click.testing import CliRunner

from extender.commands import main
from extender.commands.demo.sandbox.kubelet import starting_pods
from extender.commands.demo.sandbox.objects import deployment, node
from extender.commands.demo.sandbox.process import wait_until
from extender.model.disruption.not_evictable import NotEvictable


def test_a_nodes_pods_are_read_in_full_to_say_whether_they_could_move(cluster, start):
    cluster.create(node("only", 8, "32Gi"))
    plimsoll = start()

    def reasons():
        pods = json.loads(
            CliRunner().invoke(main, ["top", "only", f"--url={plimsoll.url}", "-o", "json"]).stdout
        )["pods"]
        return [(pod["workload"].rpartition("/")[2], pod["staysBecause"]) for pod in pods]

    with starting_pods(cluster, seconds_ago=3600):
        scratch = [{"name": "scratch", "emptyDir": {}}]
        cluster.create(deployment("web", 2, 2), deployment("cache", 2, 1, volumes=scratch))
        expected = [("web", None)] * 2 + [("cache", NotEvictable.EMPTY_DIR)] * 2
        wait_until("each pod to be listed with its reason", lambda: reasons() == expected)
    assert reasons() == expected
