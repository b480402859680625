"""What a pod and a node count for once there are samples. M is 8 cores, so 800m is 10%."""

import json

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from extender.commands.demo.sandbox import objects
from extender.commands.demo.sandbox.kubelet import node_metrics, pod_metrics, stamp
from extender.model import api
from extender.model.node import read_node
from extender.model.pod import read_pod
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.strategy import Strategy
from extender.scheduler.usage import demand
from extender.scheduler.usage.samples import Readings, Samples
from extender.scheduler.usage.settings import UsageSettings
from extender.snapshot.from_files import load_snapshot
from tests.world import START, World, bound, filler, pod, replica, running, share_of, sized


@pytest.fixture
def world():
    return World(sized("M"), settings=UsageSettings(request_weight=0))


def add(world, source, since=START - 3600):
    started = running(source, "M", since)
    world.add(started)
    return started


class TestAPod:
    def test_it_counts_its_first_sample_at_once_and_then_their_mean(self, world):
        web = add(world, pod(4))
        world.sample((web, "800m", "1Gi"))
        assert world.percent("M") == 10
        world.sample((web, "2400m", "1Gi"), seconds=30)
        assert world.percent("M") == 20

    def test_a_lasting_change_takes_about_one_window(self, world):
        web = add(world, pod(4))
        world.sample((web, "0", "1Gi"), seconds=UsageSettings.pod_smoothing)
        world.sample((web, "8", "1Gi"), seconds=UsageSettings.pod_smoothing)
        assert world.percent("M") == pytest.approx(63, abs=1)

    def test_a_sample_that_is_served_twice_counts_once(self, world):
        web = add(world, pod(4))
        world.sample((web, "800m", "1Gi"))
        world.sample((web, "2400m", "1Gi"), seconds=30)
        world.now += 30
        world.sample((web, "2400m", "1Gi"), age=30)
        assert world.percent("M") == 20

    def test_after_three_minutes_without_a_sample_it_counts_its_demand(self, world):
        one, other, bare = add(world, replica("web", 4)), add(world, replica("web", 4)), add(world, pod(2))
        world.sample((one, "400m", "1Gi"), (other, "1200m", "1Gi"), (bare, "0", "1Gi"))
        world.now += 179
        assert world.percent("M") == 20
        world.now += 31
        assert world.percent("M") == 20 + 25

    def test_while_it_warms_up_it_counts_the_larger_and_its_start_leaves_no_trace(self, world):
        web = add(world, pod(2), since=START)
        world.sample((web, "0", "1Gi"), seconds=60)
        assert world.percent("M") == 25
        world.sample((web, "4", "1Gi"), seconds=210)
        assert world.percent("M") == 50
        world.sample((web, "800m", "1Gi"), seconds=30)
        assert world.percent("M") == 10

    def test_a_job_has_no_warm_up(self, world):
        job = add(world, replica("batch", 2, kind="Job"), since=START)
        world.sample((job, "800m", "1Gi"), seconds=30)
        assert world.percent("M") == 10

    def test_the_sample_of_an_earlier_pod_of_its_name_is_not_its_own(self, world):
        successor = pod(1)
        successor["metadata"]["creationTimestamp"] = stamp(START)
        world.sample((add(world, successor, since=START), "8", "1Gi"), age=20)
        assert world.percent("M") == 12.5

    @pytest.mark.parametrize("value", [float("nan"), float("inf"), -1.0, 1e300])
    def test_a_senseless_reading_is_no_reading(self, world, value):
        key = f"default/{add(world, pod(4))['metadata']['name']}"
        world.cache.record(
            Samples(Readings.of([("M", (0, value), START)]), Readings.of([(key, (value, 0), START)]))
        )
        assert world.percent("M") == 50
        assert world.metric("usage_coverage_ratio") == 0


class TestDemand:
    def test_it_is_the_mean_of_warm_ready_pods(self, world):
        warm = [add(world, replica("web", 4)) for _ in range(2)]
        starting = add(world, replica("web", 4), since=START)
        unready = bound(
            running(replica("web", 4), "M"), "M", conditions=[{"type": "Ready", "status": "False"}]
        )
        world.add(unready)
        assert world.demand(replica("web", 4)) == 4000
        world.sample(
            (warm[0], "1", "1Gi"), (warm[1], "2", "1Gi"), (starting, "8", "1Gi"), (unready, "0", "1Gi")
        )
        assert world.demand(replica("web", 4)) == 1500

    def test_it_survives_a_rollout_even_if_the_requests_change(self, world):
        old = add(world, replica("web", 4))
        world.sample((old, "1", "1Gi"))
        world.delete(old)
        assert world.demand(replica("web", 4, revision="b2")) == 1000
        assert world.demand(replica("web", 3, revision="b2")) == 1000
        assert world.demand(replica("api", 4)) == 2 * 4000

    def test_pods_with_new_requests_borrow_it_only_until_they_have_samples(self, world):
        old = add(world, replica("web", 4))
        new = add(world, replica("web", 3, revision="b2"))
        world.sample((old, "1", "1Gi"), seconds=3600)
        world.delete(old)
        assert world.demand(replica("web", 3, revision="b2")) == 1000
        world.sample((new, "2", "1Gi"), seconds=30)
        assert world.demand(replica("web", 3, revision="b2")) == 2000

    def test_of_a_workload_with_several_roles_the_nearest_requests_lend_it(self, world):
        small, large = add(world, replica("spark", "100m")), add(world, replica("spark", 4))
        world.sample((small, "50m", "1Gi"), (large, "3", "1Gi"))
        assert [world.demand(replica("spark", cpu)) for cpu in ("150m", 5)] == [50, 3000]

    def test_it_survives_from_one_run_of_a_cron_job_to_the_next(self, world):
        for name, cores in [("report-29000000", "1"), ("report-29001440", "3")]:
            run = add(world, replica(name, 4, kind="Job"), since=world.now)
            world.sample((run, cores, "1Gi"), seconds=3600)
            world.delete(run)
            world.now += 24 * 3600
        assert world.demand(replica("report-29002880", 4, kind="Job")) == pytest.approx(2000, rel=0.05)

    def test_only_so_many_workloads_without_pods_are_remembered(self, monkeypatch):
        monkeypatch.setattr(demand, "MAX_IDLE", 2)
        world = World(sized("M"), settings=UsageSettings(request_weight=0))
        for name in "abc":
            gone = add(world, replica(name, 4))
            world.sample((gone, "1", "1Gi"))
            world.delete(gone)
        assert [world.demand(replica(name, 4)) for name in "abc"] == [2 * 4000, 1000, 1000]

    def test_by_default_it_is_blended_with_a_fifth_of_the_requests(self):
        world = World(sized("M"))
        world.sample((add(world, replica("web", 4)), "1", "1Gi"))
        assert world.demand(replica("web", 4)) == 1600

    def test_a_held_pod_counts_it(self, world):
        world.add(sized("M2"))
        world.sample((add(world, replica("hog", "10m", kind="Job")), "3", "1Gi"))
        assert [world.select(replica("hog", "10m", kind="Job")) for _ in range(3)] == ["M2", "M", "M2"]


class TestANode:
    def test_what_pods_and_the_reservation_do_not_explain_is_added(self, world):
        reserving = sized("M")
        reserving["status"]["capacity"] = {"cpu": "8800m", "memory": "32Gi"}
        world.add(reserving)
        measured = add(world, pod(4))
        add(world, pod("800m"))
        world.sample((measured, "1600m", "1Gi"), M=70)
        assert world.percent("M") == 60

    def test_a_pod_that_started_after_the_sample_comes_on_top(self, world):
        add(world, pod(2), since=START)
        world.add(pod(2, on="M", status={"phase": "Pending"}))
        world.sample(age=20, M=30)
        assert world.percent("M") == 80

    def test_a_pod_that_has_left_is_not_taken_for_load_outside_pods(self, world):
        web = add(world, pod(4))
        world.sample((web, "4", "1Gi"), M=60)
        world.now += 20
        world.delete(web)
        world.sample(age=10, M=60)
        assert world.percent("M") == 10

    def test_the_remainder_halves_every_15_minutes_once_it_is_stale(self, world):
        world.sample(M=80)
        for seconds, percent in [(180, 80), (900, 40), (900, 20)]:
            world.now += seconds
            assert world.percent("M") == percent

    def test_a_node_that_comes_back_under_its_name_starts_afresh(self, world):
        add(world, pod("800m"))
        world.sample(M=80)
        world.cache.remove_node("M")
        world.add(sized("M"))
        assert world.percent("M") == 10


class TestOrdering:
    def test_idle_is_not_free(self):
        for weight, winner in [(0, "M1"), (0.2, "M2")]:
            idle, busy = filler("M1", 90), filler("M2", 15)
            world = World(sized("M1"), sized("M2"), idle, busy, settings=UsageSettings(request_weight=weight))
            world.sample((idle, *share_of("M1", 10).values()), (busy, *share_of("M2", 15).values()))
            assert world.select(pod("100m")) == winner

    def test_an_idle_node_keeps_room_for_a_daemon_set(self):
        idle = filler("M1", 94)
        world = World(sized("M1"), sized("M2"), idle, filler("M2", 60))
        world.sample((idle, "10m", "10Mi"))
        assert world.place_all(pod("100m", "10Mi") for _ in range(8)) == {"M1": 3, "M2": 5}

    def test_memory_near_the_top_is_trouble_only_on_a_fresh_sample(self):
        world = World(sized("M1", zone="a"), sized("M2", zone="b"), replica("web", on="M2"))
        world.sample(M1=(5, 94))
        assert world.order(replica("web", "100m", "1Gi"))[0] == "M2"
        world.now += 181
        assert world.order(replica("web", "100m", "1Gi"))[0] == "M1"

    def test_pack_passes_over_a_node_that_is_seen_to_be_hot(self):
        world = World(sized("M1"), sized("M2"), filler("M1", 90), strategy=Strategy.PACK)
        world.sample(M1=80, M2=5)
        assert world.order(pod("500m"))[0] == "M1"
        world.sample(seconds=30, M1=90, M2=5)
        assert world.order(pod("500m"))[0] == "M2"

    @pytest.mark.parametrize("kind", ["StatefulSet", "Rollout"])
    def test_only_a_deployments_old_pods_make_room(self, kind):
        def made(revision, **settings):
            built = replica("web", 2, "8Gi", revision=revision, **settings)
            if kind == "Rollout":
                built["metadata"]["labels"] = {"rollouts-pod-template-hash": revision}
            else:
                built["metadata"]["ownerReferences"][0] |= {"kind": kind, "name": "web"}
            return built

        world = World(sized("M1"), sized("M2"), filler("M2", 30), made("a1", on="M1"), made("a1", on="M1"))
        assert world.select(made("b2")) == "M2"


def test_a_snapshots_clock_stands_at_its_newest_sample(tmp_path):
    long_ago = 1_600_000_000
    hot, stale = pod(1, on="M1"), pod(4, on="M2")
    items = [
        *(sized("M1"), sized("M2"), hot, stale),
        node_metrics("M1", share_of("M1", 80), long_ago),
        pod_metrics(hot["metadata"]["name"], {"cpu": "6000000000n", "memory": "1024Ki"}, long_ago - 30),
        pod_metrics(stale["metadata"]["name"], {"cpu": "1m", "memory": "1Ki"}, long_ago - 600),
    ]
    (tmp_path / "snapshot.json").write_text(json.dumps({"kind": "List", "items": items}))
    world = World(cache=load_snapshot(tmp_path / "snapshot.json"))
    assert (world.percent("M1"), world.percent("M2"), world.select(pod(1))) == (80, 50, "M2")
    assert world.metric("usage_source", source="snapshot") == 1
    assert World(cache=load_snapshot(tmp_path / "snapshot.json", with_usage=False)).select(pod(1)) == "M1"


def test_with_no_running_pod_there_is_no_coverage_of_pods_to_alert_on():
    assert 'coverage_ratio{kind="pods"}' not in World(sized("M")).http.get("/metrics").text


def test_a_pod_that_is_moved_or_terminates_keeps_its_estimate():
    cache = ClusterCache(lambda: 1000.0)
    for name in "ab":
        cache.put_node(read_node(msgspec.convert(objects.node(name, 8, "32Gi"), api.Node)))
    source = api.Pod(api.Metadata(name="web", uid="web"), api.PodSpec(containers=[api.Container()]))
    web = replace(read_pod(source), node="a", started_at=0, ready=True)
    cache.put_pod(web)
    cache.record(Samples(pods=Readings([web.key], np.array([[700.0], [2.0**30]]), np.array([1000.0]))))
    for changed, millicores in [
        (replace(web, terminating=True), [700, 0]),
        (replace(web, node="b"), [0, 700]),
        (web, [700, 0]),
    ]:
        cache.put_pod(changed)
        assert cache.node_loads().typical_use[0].tolist() == millicores
