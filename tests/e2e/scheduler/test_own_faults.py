"""Plimsoll is killed, frozen or crippled, or its choice cannot be bound."""

import json
import os
import signal
import sys
from pathlib import Path

from extender.commands.demo.sandbox.cluster import NODES, PODS
from extender.commands.demo.sandbox.objects import pod
from extender.commands.demo.sandbox.plimsoll import PlimsollProcess
from extender.commands.demo.sandbox.process import wait_until
from extender.server.scheduler_config import extender_entry
from tests.e2e.checks import assert_in_charge, burst
from tests.e2e.scheduler.test_levelling import BIG_AND_SMALL
from tests.servers import serving
from tools.testbed import create_in_any_order

# `plimsoll serve`, with a bug in the watch that a pod of one name sets off.
SERVE_WITH_A_BUG = """
from extender.commands import main
from extender.scheduler.cache.cluster_cache import ClusterCache

put_pod = ClusterCache.put_pod
ClusterCache.put_pod = lambda cache, pod: 1 / 0 if pod.key == "default/poison" else put_pod(cache, pod)
main()
"""


def in_mid_burst(cluster, plimsoll, fault, count=60):
    """The fault comes once Plimsoll has begun on the first half, and before the second is made."""
    pods = burst(count)
    create_in_any_order(cluster, pods[: count // 2])
    wait_until("a decision", lambda: " decided " in plimsoll.log(), every=0.001)
    fault()
    create_in_any_order(cluster, pods[count // 2 :])


def restart(plane, plimsoll):
    """As the kubelet would."""
    plimsoll.kill()
    return plane.start_plimsoll(address=plimsoll.url.removeprefix("http://"))


def test_killed_in_mid_burst(plane, cluster, start):
    cluster.create(*BIG_AND_SMALL)
    plimsoll = start()
    in_mid_burst(cluster, plimsoll, plimsoll.kill)
    cluster.wait_for_placement(60)
    assert plimsoll.log().count(" decided ") <= 30
    with restart(plane, plimsoll) as successor:
        assert_in_charge(successor, cluster)


def test_its_worker_is_killed_in_mid_burst_and_gunicorn_starts_another(cluster, start):
    cluster.create(*BIG_AND_SMALL)
    plimsoll = start()
    worker = int(Path(f"/proc/{plimsoll.pid}/task/{plimsoll.pid}/children").read_text())
    in_mid_burst(cluster, plimsoll, lambda: os.kill(worker, signal.SIGKILL))
    cluster.wait_for_placement(60)
    plimsoll.wait_until_ready()
    assert plimsoll.log().count(" serving ") == 2
    assert_in_charge(plimsoll, cluster)


def test_frozen_in_mid_burst_and_thawed_to_questions_that_are_long_settled(cluster, start):
    cluster.create(*BIG_AND_SMALL)
    plimsoll = start()
    in_mid_burst(cluster, plimsoll, lambda: plimsoll.signal(signal.SIGSTOP))
    # Each of these has waited out two timeouts.
    cluster.wait_for_placement(plimsoll.log().count(" decided ") + 2)
    plimsoll.signal(signal.SIGCONT)
    cluster.wait_for_placement(60)
    assert_in_charge(plimsoll, cluster)


def test_a_background_thread_dies_and_the_probe_asks_for_a_restart(plane, cluster, tmp_path):
    cluster.create(*BIG_AND_SMALL)
    command = [sys.executable, "-c", SERVE_WITH_A_BUG, "serve", f"--kubeconfig={plane.kubeconfig}"]
    with PlimsollProcess(command, tmp_path) as plimsoll, plane.start_scheduler(extender_entry(plimsoll.url)):
        plimsoll.wait_until_ready()
        assert plimsoll.status("/healthz") == 200
        cluster.create(pod("poison", 1), *burst(10))
        wait_until("/healthz to fail", lambda: plimsoll.status("/healthz") == 503)
        assert "a background thread died thread=watch-pods" in plimsoll.log()
        cluster.wait_for_placement(11)
        with restart(plane, plimsoll) as successor:
            assert_in_charge(successor, cluster)


def test_a_pod_whose_binding_fails_and_that_then_fits_nowhere_is_not_held(cluster, start):
    def cordon_and_refuse(call):
        cluster.patch(f"{NODES}/big", {"spec": {"unschedulable": True}})
        call.reply({"Error": "the volume cannot be attached"})

    cluster.create(*BIG_AND_SMALL)
    with serving(cordon_and_refuse) as url:
        plimsoll = start(also=[{"urlPrefix": url, "bindVerb": "bind"}])
        cluster.create(pod("large", 20))
        wait_until("the hold to end", lambda: plimsoll.metric("plimsoll_holds_ended_total", outcome="failed"))
        wait_until("no hold", lambda: plimsoll.metric("plimsoll_holds") == 0)


def test_a_pod_whose_binding_fails_is_sent_elsewhere(cluster, start):
    refused = []

    def bind_unless_big(call):
        asked = json.loads(call.body)
        if asked["Node"] == "big" and asked["PodName"] == "unlucky":
            refused.append(asked)
            call.reply({"Error": "the volume cannot be attached"})
        else:
            binding = {"metadata": {"name": asked["PodName"]}, "target": {"name": asked["Node"]}}
            cluster.post(f"{PODS}/{asked['PodName']}/binding", binding)
            call.reply({})

    cluster.create(*BIG_AND_SMALL)
    with serving(bind_unless_big) as url:
        plimsoll = start(also=[{"urlPrefix": url, "bindVerb": "bind"}])
        cluster.create(pod("unlucky", 1))
        assert cluster.wait_for_placement(1) == {"small": 1}
        assert len(refused) == 1
        assert_in_charge(plimsoll, cluster)
