"""Memory's percentiles, RSS, throttling, restarts and readiness, from a real Prometheus."""

from dataclasses import replace

import msgspec
import pytest

from extender.clients.metrics.prometheus_api import PrometheusSettings
from extender.snapshot.header import StoredHistory
from extender.snapshot.history.container_reader import read_containers
from extender.snapshot.history.prometheus_reader import HistoryReader
from tests.commands import service
from tests.e2e.prometheus import GIB, line
from tests.world import sized, snapshot_of
from tools.prometheus import find_programs, prometheus

MINUTES, END = 30 * 60, 1_800_000_000
LAST_DAY, EVICTED, ROLLED = MINUTES - 1440, 600, 900
APPS = "spiky", "bursty", "cached", "sick", "evicted", "rolled"


def name(app, suffix="x7k2p"):
    return f"{app}-7d9f5c6b48-{suffix}"


def container(pod, minute, cpu_seconds=None, gib=0.5, container="app"):
    labels = {"namespace": "default", "pod": pod, "container": container, "node": "M1"}
    yield line(
        "container_cpu_usage_seconds_total", 6 * minute if cpu_seconds is None else cpu_seconds, **labels
    )
    yield line("container_memory_working_set_bytes", gib * GIB, **labels)


def samples(minute):
    """Every container requests 1Gi, and uses 100m and half of that memory unless it says otherwise."""

    def of(metric, value, app, container="app", **pod):
        return line(metric, value, namespace="default", pod=name(app, **pod), container=container)

    # These spikes take 0.3% of the time, but are in 2% of the steps.
    yield from container(name("spiky"), minute, gib=8 if minute % 360 == 100 else 0.5)
    # These take a tenth of the time, and no step's mean comes near them.
    yield from container(name("bursty"), minute, gib=2 if minute % 10 == 3 else 0.5)
    yield from container(name("cached"), minute, gib=3)
    yield of("container_memory_rss", GIB / 4, "cached")

    recently = max(minute - LAST_DAY, 0)
    yield from container(name("sick"), minute)
    yield of("container_cpu_cfs_periods_total", 600 * minute, "sick")
    yield of("container_cpu_cfs_throttled_periods_total", 240 * recently, "sick")
    yield of("kube_pod_container_status_ready", int(recently < 360), "sick")
    yield from container(name("sick"), minute, container="sidecar")
    yield of("kube_pod_init_container_status_restarts_total", 500 + recently // 30, "sick", "sidecar")

    yield from container(name("evicted"), minute)
    yield of("kube_pod_container_status_ready", 1, "evicted")
    yield of("kube_pod_container_status_restarts_total", 7, "evicted")
    yield of("kube_pod_container_status_ready", int(minute < EVICTED), "evicted", suffix="b4n8q")
    if minute < EVICTED:
        yield from container(name("evicted", "b4n8q"), minute)

    if minute >= ROLLED:
        age = minute - ROLLED
        for suffix, cores_at_first in ("bbbbb", 3), ("ccccc", 1), ("x7k2p", 1):
            yield from container(name("rolled", suffix), minute, 6 * age + 60 * cores_at_first * min(age, 5))


def test_each_container_has_its_own_evidence_after_it_is_stored(require, tmp_path):
    require(find_programs)
    pods = [service(app, "M1", memory="1Gi")[0] for app in APPS]
    for app, pod in zip(APPS, pods, strict=True):
        pod["metadata"]["name"] = name(app)
        pod["spec"]["containers"][0]["name"] = "app"
    listed = replace(snapshot_of([sized("M1"), *pods]), at=END + 10)
    lines = [
        f"{text} {END - 60 * (MINUTES - minute)}" for minute in range(MINUTES + 1) for text in samples(minute)
    ]
    with prometheus(tmp_path, [], lines) as url:
        reader = HistoryReader(PrometheusSettings(url), listed, 60 * MINUTES)
        history = reader.read()
        history = replace(history, containers=read_containers(reader, history))
    stored = msgspec.json.decode(msgspec.json.encode(StoredHistory.of(history)), type=StoredHistory)
    uses = stored.read().containers.summarize()
    spiky, bursty, cached, sick, evicted, rolled = (uses[f"default/Deployment/{app}", "app"] for app in APPS)

    assert (spiky.memory_percentile(99), spiky.peak_memory) == (GIB / 2, 8 * GIB)
    assert bursty.memory_percentile(99) == bursty.last_day_memory_percentile(99) == 2 * GIB
    assert (cached.memory_percentile(99), cached.peak_rss, bursty.peak_rss) == (3 * GIB, GIB / 4, None)
    assert (sick.throttled_share, sick.not_ready_share) == pytest.approx((0.4, 0.75), abs=0.03)
    assert uses["default/Deployment/sick", "sidecar"].restarts_per_pod_day == pytest.approx(48, rel=0.03)
    assert (evicted.not_ready_share, evicted.restarts_per_pod_day) == (0, 0)
    assert (cached.throttled_share, cached.not_ready_share, cached.restarts_per_pod_day) == (None, None, None)
    assert (rolled.start_up_cpu, cached.start_up_cpu) == (pytest.approx(3100, rel=0.01), None)
