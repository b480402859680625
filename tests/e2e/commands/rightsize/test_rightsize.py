"""`rightsize` on a week in a real Prometheus."""

import time

import numpy as np
import pytest

from extender.commands.demo.sandbox.objects import node
from extender.snapshot.history import cpu_rates
from tests.commands import answer, run
from tests.histories import default_scheduled
from tests.unit.commands.rightsize.clusters import MIB
from tools.prometheus import SCRAPE_SECONDS, Cgroup, Gauge, backfill, find_programs, prometheus

SCRAPES, ROLLED = 7 * 288, 500
CLUSTER = [
    node("m1", 8, "32Gi"),
    *(default_scheduled(app, "m1", cpu=2)[0] for app in ("web", "java", "killed")),
]
for _pod in CLUSTER[1:]:
    _pod["metadata"]["name"] = f"{_pod['metadata']['labels']['app']}-7d9f5c6b48-x7k2p"


def cgroups():
    """Each uses 200m and 300Mi. `web` had 900Mi in one scrape, and `java` took 4 cores to start."""
    for app in ("web", "java", "killed"):
        use = np.tile([[200.0], [300 * MIB]], SCRAPES)
        use[1, 123] = (900 if app == "web" else 300) * MIB
        use[0, ROLLED + 1] = 4000 if app == "java" else 200
        # A spike in every fiftieth rate is under the 95th percentile, though not under that of longer steps.
        use[0, 7::50] = 1500
        labels = {"namespace": "default", "container": "app", "node": "m1"}
        yield Cgroup(labels | {"pod": f"{app}-58c4d7f9bb-b4n8q"}, 0, use[:, :ROLLED])
        yield Cgroup(labels | {"pod": f"{app}-7d9f5c6b48-x7k2p"}, ROLLED, use[:, ROLLED:])


@pytest.fixture(scope="module")
def week(require, tmp_path_factory):
    require(find_programs)
    folder = tmp_path_factory.mktemp("prometheus")
    labels = {
        "namespace": "default",
        "pod": "killed-58c4d7f9bb-b4n8q",
        "container": "app",
        "reason": "OOMKilled",
    }
    killed = Gauge("kube_pod_container_status_last_terminated_reason", labels, range(100, 120), 1)
    backfill(
        folder, list(cgroups()), int(time.time()) - (SCRAPES - 1) * SCRAPE_SECONDS, SCRAPES, gauges=[killed]
    )
    with prometheus(folder, []) as url:
        yield f"--prometheus-url={url}"


@pytest.mark.parametrize("most_rates", [cpu_rates.MAX_RATES, 1], ids=["every rate", "every seventh"])
def test_the_queries_find_a_five_minute_spike_a_start_and_a_kill(tmp_path, week, monkeypatch, most_rates):
    monkeypatch.setattr(cpu_rates, "MAX_RATES", most_rates)
    snapshot = run(tmp_path, CLUSTER, "snapshot", week, "--history=7d").stdout
    for things, flags in (CLUSTER, [week]), (snapshot, []):
        changes = answer(tmp_path, things, "rightsize", "--all", *flags)["changes"]
        assert {
            c["workload"].split("/")[2]: (c["cpu"]["to"], c.get("memory", {}).get("to")) for c in changes
        } == {
            "web": (230, 1035 * MIB),
            "java": (1000, 345 * MIB),
            "killed": (230, None),
        }
