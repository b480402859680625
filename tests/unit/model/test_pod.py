"""New replicas share the reading of their template, which must not show in their records."""

import msgspec
import pytest

from extender.model import api
from extender.model.pod import _read_in_full, read_pod
from tests.world import replica

CREATED, LATER = "2026-01-01T00:00:00Z", "2026-01-01T00:00:07Z"


def new_replica(metadata=None, spec=None, status=None):
    built = replica("web", 1, "1Gi", status={"phase": "Pending", **(status or {})})
    token = {"name": f"kube-api-access-{built['metadata']['name']}", "projected": {"sources": [{}]}}
    built["metadata"] |= {"creationTimestamp": CREATED, **(metadata or {})}
    built["spec"] |= {"volumes": [token], **(spec or {})}
    return msgspec.convert(built, api.Pod)


def test_replicas_share_what_was_read_of_their_template():
    first, second = (read_pod(new_replica(spec={"nodeName": node})) for node in "ab")
    assert first.labels is second.labels
    assert (first.node, second.node) == ("a", "b")
    assert first.uid != second.uid


@pytest.mark.parametrize(
    "difference",
    [
        {},
        {"metadata": {"namespace": "kube-system"}},
        {"metadata": {"namespace": ""}},
        {"metadata": {"creationTimestamp": LATER}},
        {"metadata": {"deletionTimestamp": LATER}},
        {"metadata": {"annotations": {"plimsoll/workload": "shop"}}},
        {"metadata": {"annotations": {"plimsoll/workload": "shop", "long": "x" * 10_000}}},
        {"spec": {"nodeName": "a"}},
        {"spec": {"overhead": {"cpu": "1"}}},
        {"spec": {"volumes": [{"name": "scratch", "emptyDir": {}}]}},
        {"spec": {"volumes": [{"name": "host", "hostPath": {"path": "/data"}}]}},
        {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}},
    ],
)
def test_a_replica_is_read_as_it_would_be_alone(difference):
    read_pod(new_replica())
    for source in (new_replica(**difference), new_replica(**difference)):
        assert read_pod(source) == _read_in_full(source)
