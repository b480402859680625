"""Sandboxed pods and impossible samples, in a real Prometheus."""

import time
from dataclasses import replace

import numpy as np
import pytest

from extender.clients.metrics.prometheus import Prometheus
from extender.clients.metrics.prometheus_api import PrometheusSettings
from extender.scheduler.usage.validation import SampleLimits
from extender.snapshot.history.container_reader import read_containers
from extender.snapshot.history.prometheus_reader import HistoryReader
from tests.commands import service
from tests.e2e.prometheus import GIB, line
from tests.world import sized, snapshot_of
from tools.prometheus import find_programs, prometheus

HOURS = 3
PODS = {app: service(app, "M")[0] for app in ("runc", "gvisor", "no-cgroup", "spiking")}
LISTED = snapshot_of([sized("M"), *PODS.values()])
KEYS = {app: f"default/{built['metadata']['name']}" for app, built in PODS.items()}


def series(app, seconds, is_wrong):
    """Each pod uses a core and 1Gi. Its pause container uses next to nothing."""
    pod = {"namespace": "default", "pod": PODS[app]["metadata"]["name"], "node": "M"}
    cgroups = [
        ({"container": "app", "image": "app"}, 0 if app in ("gvisor", "no-cgroup") else 1),
        ({"image": "pause", "name": "pause"}, 0.001),
    ]
    if app != "no-cgroup":
        cgroups.append(({}, 1))
    for labels, share in cgroups:
        gib = 100 if is_wrong and app == "spiking" else share
        yield line("container_cpu_usage_seconds_total", share * seconds, **pod, **labels)
        yield line("container_memory_working_set_bytes", round(gib * GIB), **pod, **labels)


@pytest.fixture(scope="module")
def settings(require, tmp_path_factory):
    """For 3 minutes of the last 10, one pod's memory reads three times the size of its node."""
    require(find_programs)
    now = int(time.time())
    history = [
        f"{text} {now - ago}"
        for ago in range((HOURS + 1) * 3600, -1, -30)
        for app in PODS
        for text in series(app, 10**5 - ago, is_wrong=360 <= ago < 540)
    ]
    with prometheus(tmp_path_factory.mktemp("prometheus"), [], history) as url:
        yield PrometheusSettings(url)


def test_the_latest_use_and_its_means_are_as_under_runc(settings):
    source, limits = Prometheus(settings, lambda: {"M": "M"}), SampleLimits.of(LISTED.nodes)
    expected = {KEYS[app]: pytest.approx((1000, GIB), rel=0.15) for app in ("runc", "gvisor", "spiking")}
    for readings in (source.poll().pods, source.mean(600, 0, limits).pods, *source.history(limits)):
        assert {key: amounts for key, amounts, _ in readings} == expected


@pytest.fixture(scope="module")
def reader(settings):
    return HistoryReader(settings, replace(LISTED, at=time.time()), HOURS * 3600)


def test_a_sandboxed_pods_history_is_that_of_its_cgroup(reader):
    history = reader.read()
    hours = {name.rpartition("/")[2]: count for name, count in history.hours_of_data().items()}
    assert (hours["runc"], hours["gvisor"], hours["no-cgroup"]) == (HOURS, HOURS, 0)
    runc, gvisor = (history.workloads.index(f"default/Deployment/{app}") for app in ("runc", "gvisor"))
    assert np.array_equal(history.use[:, gvisor], history.use[:, runc])


def test_an_impossible_sample_does_not_become_a_containers_maximum(reader):
    use = read_containers(reader, reader.read()).summarize()
    most = {workload.rpartition("/")[2]: figures.peak_memory for (workload, _), figures in use.items()}
    assert most == {"runc": GIB, "spiking": GIB}
