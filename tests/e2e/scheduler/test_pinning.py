"""Pinned cores under the real kube-scheduler."""

import json
import os
import re
import socket
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
import urllib3
import yaml

from extender.clients.api_server.client import ClusterError
from extender.commands.demo.sandbox.cluster import DEPLOYMENTS, PODS
from extender.commands.demo.sandbox.objects import deployment, node, pod
from extender.commands.demo.sandbox.process import Process, free_port, wait_until
from extender.commands.demo.sandbox.programs import fetch
from extender.model.pinned_cores import CPUSET, OWN_CPUS, PIN_CPU, SHARED_CPU
from extender.server.scheduler_config import extender_entry, pinning_entry
from tests.e2e.checks import deploy
from tests.e2e.proxy import proxy_to
from tests.servers import write_kubeconfig
from tests.world import EXAMPLES, parse_cpu_list

PINNED = {"devices": {PIN_CPU: 1}}
POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic"


@pytest.fixture
def start_plimsoll(plane, cluster):
    """Starts kube-scheduler too, the first time. Every Plimsoll listens on the same port."""
    address = f"127.0.0.1:{free_port()}"
    with ExitStack() as stack:
        started = []

        def start(*flags):
            started.append(stack.enter_context(plane.start_plimsoll(flags, address=address)))
            if len(started) == 1:
                url = started[0].url
                stack.enter_context(plane.start_scheduler(pinning_entry(url), extender_entry(url)))
            return started[-1]

        yield start


def millicores_given(cluster, fraction):
    """By node and core, from the annotations alone."""
    given = Counter()
    for placed in cluster.bound_pods():
        annotations, name = placed["metadata"]["annotations"], placed["spec"]["nodeName"]
        own, shared = parse_cpu_list(annotations[OWN_CPUS]), parse_cpu_list(annotations[SHARED_CPU])
        assert parse_cpu_list(annotations[CPUSET]) == tuple(sorted(own + shared))
        given.update({(name, core): 1000 for core in own} | {(name, core): fraction for core in shared})
    return given


def reason(cluster, containing):
    def find():
        waiting = cluster.items(PODS, {"fieldSelector": "spec.nodeName="})
        messages = [c.get("message", "") for each in waiting for c in each["status"].get("conditions", ())]
        return next((message for message in messages if containing in message), None)

    return wait_until(f"a pod to wait for {containing}", find)


def test_no_core_is_given_twice_in_a_burst_or_across_a_restart(cluster, start_plimsoll):
    cluster.create(node("large", 16, "64Gi"), node("small", 8, "32Gi"))
    plimsoll = start_plimsoll("--max-shared-cores=1")
    deploy(cluster, deployment("first", 10, "1200m", **PINNED))
    assert plimsoll.metric("plimsoll_requests_total", route="/cores/bind", outcome="bound") == 10
    plimsoll.kill()

    cluster.create(deployment("second", 9, "1200m", **PINNED))
    reason(cluster, "connection refused")
    assert len(cluster.bound_pods()) == 10
    start_plimsoll("--max-shared-cores=1")
    assert cluster.wait_for_placement(19) == {"large": 13, "small": 6}
    given = millicores_given(cluster, 200)
    assert (max(given.values()), sum(given.values())) == (1000, 19 * 1200)

    # 800m is free on `small` by requests, and it is all on one shared core.
    cluster.create(pod("last", "800m", labels={"app": "last"}, **PINNED))
    assert cluster.wait_for_placement(1, "last") == {"small": 1}


def test_a_pod_that_cannot_be_pinned_waits_with_a_reason_until_cores_come_back(cluster, start_plimsoll):
    cluster.create(node("a", 2, "8Gi"))
    start_plimsoll()
    deploy(cluster, deployment("sharing", 2, "600m", **PINNED))
    cluster.create(pod("waiting", "600m", labels={"app": "waiting"}, **PINNED))
    assert "0/1 nodes are available: 1 Plimsoll: too few wholly free cores to pin" in reason(
        cluster, "Plimsoll"
    )
    assert deploy(cluster, deployment("unpinned", 1, "100m")) == {"a": 1}

    cluster.patch(f"{DEPLOYMENTS}/sharing", {"spec": {"replicas": 1}})
    cluster.wait_for_placement(1, "waiting")
    cores = [
        each["metadata"]["annotations"][CPUSET]
        for app in ("sharing", "waiting")
        for each in cluster.bound_pods(app)
    ]
    assert sorted(cores) == ["0", "1"]


def test_a_standby_whose_watch_is_behind_gives_no_core_twice(plane, cluster, tmp_path):
    cluster.create(node("a", 4, "8Gi"))
    admin = json.loads(plane.kubeconfig.read_text())["users"][0]["user"]
    with (
        proxy_to(plane) as proxy,
        plane.start_plimsoll(kubeconfig=write_kubeconfig(tmp_path, proxy.url, user=admin)) as standby,
    ):
        proxy.break_watch("/api/v1/pods", "stall")
        given = {OWN_CPUS: "0-1", CPUSET: "0-1", SHARED_CPU: ""}
        cluster.create(pod("bound-by-the-leader", 2, nodeName="a", annotations=given, **PINNED))
        with plane.start_scheduler(pinning_entry(standby.url), extender_entry(standby.url)):
            cluster.create(pod("next", 2, **PINNED))
            cluster.wait_for_placement(2)
        assert standby.metric("plimsoll_node_requested_ratio", resource="cpu") == 0
    assert millicores_given(cluster, 0) == {("a", core): 1000 for core in range(4)}


def pin_through(plimsoll, cluster, name):
    """Make kube-scheduler's two calls about this pod, and give the error, if any."""
    waiting = cluster.get(f"{PODS}/{name}")
    urllib3.request("POST", f"{plimsoll.url}/cores/filter", json={"Pod": waiting, "NodeNames": ["a"]})
    binding = {"PodUID": waiting["metadata"]["uid"], "Node": "a"}
    return urllib3.request("POST", f"{plimsoll.url}/cores/bind", json=binding, timeout=60).json()["Error"]


def test_an_old_leaders_binding_that_comes_late_is_refused(plane, cluster, tmp_path):
    cluster.create(node("a", 4, "8Gi"), pod("late", 2, **PINNED), pod("next", 2, **PINNED))
    admin = json.loads(plane.kubeconfig.read_text())["users"][0]["user"]
    is_on_its_way, may_arrive = threading.Event(), threading.Event()
    with (
        proxy_to(plane) as proxy,
        plane.start_plimsoll(kubeconfig=write_kubeconfig(tmp_path, proxy.url, user=admin)) as old,
        plane.start_plimsoll() as new,
        ThreadPoolExecutor() as pool,
    ):
        proxy.before_binding = lambda: (is_on_its_way.set(), may_arrive.wait(25))
        late = pool.submit(pin_through, old, cluster, "late")
        assert is_on_its_way.wait(25)
        assert pin_through(new, cluster, "next") == ""
        may_arrive.set()
        assert "answered 409" in late.result()
        assert pin_through(new, cluster, "late") == ""
    assert millicores_given(cluster, 0) == {("a", core): 1000 for core in range(4)}


def test_a_pod_that_was_resized_keeps_its_cores_across_a_restart(cluster, start_plimsoll, needs_kubernetes):
    needs_kubernetes(33, "Resizing a pod in place")
    cluster.create(node("a", 6, "8Gi"))
    plimsoll = start_plimsoll()
    cluster.create(pod("resized", 4, **PINNED))
    cluster.wait_for_placement(1)
    smaller = {"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "2"}}}]}}
    cluster.client.request(
        "PATCH", f"{PODS}/resized/resize", body=smaller, content_type="application/strategic-merge-patch+json"
    )
    plimsoll.kill()
    start_plimsoll()
    cluster.create(pod("next", 2, **PINNED))
    cluster.wait_for_placement(2)
    assert millicores_given(cluster, 0) == {("a", core): 1000 for core in range(6)}


def why_not_bound(cluster, absent_pod):
    with pytest.raises(ClusterError) as refusal:
        cluster.post(
            f"{PODS}/{absent_pod}/binding", {"metadata": {"name": absent_pod}, "target": {"name": "a"}}
        )
    return str(refusal.value)


def test_after_a_failed_bind_the_cores_are_given_once(cluster, start_plimsoll, needs_kubernetes):
    needs_kubernetes(30, "ValidatingAdmissionPolicy")
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods/binding"], "operations": ["CREATE"]}
    refusing = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "!request.name.startsWith('refused')", "message": "not today"}],
    }
    binding = {"policyName": "refuse", "validationActions": ["Deny"]}
    cluster.post(f"{POLICIES}ies", {"metadata": {"name": "refuse"}, "spec": refusing})
    cluster.post(f"{POLICIES}ybindings", {"metadata": {"name": "refuse"}, "spec": binding})
    cluster.create(node("a", 4, "8Gi"))
    start_plimsoll()
    try:
        wait_until("the policy", lambda: "not today" in why_not_bound(cluster, "refused"))
        cluster.create(pod("refused", 2, **PINNED))
        reason(cluster, "not today")
        deploy(cluster, deployment("other", 1, 2, **PINNED))
    finally:
        cluster.delete(f"{POLICIES}ybindings/refuse")
    cluster.wait_for_placement(2)
    assert millicores_given(cluster, 0) == {("a", core): 1000 for core in range(4)}


def allowed_cpus(pid):
    return re.search(r"Cpus_allowed_list:\s*(\S+)", Path(f"/proc/{pid}/status").read_text())[1]


@pytest.mark.skipif(
    not {0, 1} <= getattr(os, "sched_getaffinity", lambda _: set())(0), reason="needs CPUs 0 and 1"
)
def test_the_redis_example_pins_a_real_redis(require, cluster, start_plimsoll, tmp_path):
    programs = require(lambda: fetch("redis", ["redis-server>=7.4"]))
    priority, redis = yaml.safe_load_all((EXAMPLES / "redis.yaml").read_text())
    redis["spec"]["template"]["spec"]["schedulerName"] = "default-scheduler"
    cluster.create(priority, node("a", 2, "8Gi"))
    start_plimsoll()
    deploy(cluster, redis)

    # What the kubelet would do: the downward API into variables, and those into the arguments.
    (placed,) = cluster.bound_pods()
    (container,) = placed["spec"]["containers"]
    keys = {v["name"]: v["valueFrom"]["fieldRef"]["fieldPath"].split("'")[1] for v in container["env"]}
    values = {f"$({name})": placed["metadata"]["annotations"][key] for name, key in keys.items()}
    program, *arguments = (values.get(argument, argument) for argument in container["args"])
    port = free_port()
    local = [
        "--bind",
        "127.0.0.1",
        "--port",
        str(port),
        "--dir",
        tmp_path,
        "--rdb-key-save-delay",
        "30000000",
    ]
    with Process("redis", [programs / program, *arguments, *local], tmp_path) as server:
        server.wait_for(lambda: "Ready to accept" in server.log())
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(b"SET a b\r\nBGSAVE\r\n")
            saver = wait_until("a save", lambda: re.search(r"saving started by pid (\d+)", server.log()))[1]
        assert (values["$(OWN_CPUS)"], values["$(SHARED_CPU)"]) == ("1", "0")
        wait_until("the save to move to the shared core", lambda: allowed_cpus(saver) == "0")
        assert allowed_cpus(server.pid) == "1"
