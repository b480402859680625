"""metrics.k8s.io is read as v1beta1 or as v1."""

import json

from extender.clients.api_server.client import Client
from extender.clients.metrics.metrics_server import MetricsApi
from extender.commands.demo.sandbox.kubelet import node_metrics, pod_metrics
from tests.commands import answer, measured, service
from tests.servers import serving, write_kubeconfig
from tests.world import START, sized

USAGE = {"cpu": "250m", "memory": "1Ki"}


def test_usage_goes_on_through_an_upgrade_and_a_downgrade(tmp_path):
    asked, samples = [], {"nodes": node_metrics("a", USAGE, START), "pods": pod_metrics("b", USAGE, START)}

    def reply(call):
        *_, version, plural = call.route.split("/")
        asked.append(version)
        call.reply({"items": [samples[plural]]}, 200 if version == served else 404)

    with serving(reply) as url:
        source = MetricsApi(Client(write_kubeconfig(tmp_path, url)), required=True)
        for served, in_vain in [("v1beta1", []), ("v1", ["v1beta1"]), ("v1", []), ("v1beta1", ["v1"])]:
            asked.clear()
            polled = source.poll()
            assert [*polled.nodes, *polled.pods] == [(key, (250, 1024), START) for key in ("a", "default/b")]
            assert asked == [*in_vain, served, served]


def test_a_snapshot_may_hold_the_raw_lists_of_v1(tmp_path):
    cluster = [sized("M1"), *service("web", "M1")]
    samples = measured(cluster)[len(cluster) :]
    raw_lists = [
        {
            "apiVersion": "metrics.k8s.io/v1",
            "kind": f"{sample['kind']}List",
            "items": [{key: value for key, value in sample.items() if key not in ("apiVersion", "kind")}],
        }
        for sample in samples
    ]
    of_v1 = answer(tmp_path, "\n".join(map(json.dumps, cluster + raw_lists)), "report")
    assert of_v1 == answer(tmp_path, cluster + samples, "report") != answer(tmp_path, cluster, "report")
