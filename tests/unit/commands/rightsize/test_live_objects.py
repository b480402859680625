"""What the advice reads from an API server, as opposed to a snapshot."""

from contextlib import contextmanager

import pytest

from extender.commands.rightsize.autoscalers import Autoscalers
from extender.commands.shared.cluster_source import ClusterSource
from extender.model.admission.heaps import DeclaredHeap, declared_heaps
from extender.model.admission.kinds import FOR_ADVICE
from extender.model.admission.pod_autoscalers import HorizontalPodAutoscaler, VerticalPodAutoscaler
from extender.model.errors import NotAllowedError
from tests.commands import service
from tests.servers import server_tls, serving, write_kubeconfig


@contextmanager
def cluster(folder, pods=(), forbidden=None):
    def answer(exchange):
        plural = exchange.route.rpartition("/")[2]
        if plural == forbidden:
            exchange.reply({"kind": "Status", "message": "forbidden"}, 403)
        else:
            exchange.reply({"metadata": {}, "items": pods if plural == "pods" else []})

    with serving(answer, server_tls()) as url:
        yield ClusterSource(write_kubeconfig(folder, url), None, ())


def objects_without(folder, forbidden):
    with cluster(folder, forbidden=forbidden) as source:
        return source.with_objects(source.read(with_samples=False), FOR_ADVICE).objects


def test_an_account_that_may_not_list_hpas_gets_no_advice(tmp_path):
    with pytest.raises(NotAllowedError, match="`list` on `horizontalpodautoscalers`"):
        Autoscalers(objects_without(tmp_path, "horizontalpodautoscalers"))


def test_one_that_may_not_list_vpas_goes_on(tmp_path):
    """RBAC forbids a kind even where it is not installed."""
    objects = objects_without(tmp_path, "verticalpodautoscalers")
    Autoscalers(objects)
    assert (objects.has(HorizontalPodAutoscaler), objects.has(VerticalPodAutoscaler)) == (True, False)


def test_a_listed_pod_has_its_declared_heap(tmp_path):
    (pod,) = service("web", "M1")
    pod["spec"]["containers"][0]["args"] = ["-Xmx1g"]
    with cluster(tmp_path, [pod]) as source:
        (listed,) = source.read(with_samples=False).pod_objects
    assert declared_heaps(listed.metadata) == {"app": DeclaredHeap(2**30)}
