"""Floors, on a test's clock. Each node has 8 cores, and holds 5.6 at a target of 70%."""

import itertools
from types import SimpleNamespace

import msgspec
import pytest

from extender.commands.rebalance.floor.floor_count import HoldReason
from extender.commands.rebalance.floor.floors import Floors, FloorScaler
from extender.model.admission.controllers import ControllerObject
from extender.model.disruption.floor import Floor, parse_floor
from extender.model.errors import BadInputError, PlimsollError
from extender.model.node import INSTANCE_TYPE, ZONE
from tests.commands import service
from tests.world import SIZES, World, pod, record_of, replica, running, sized, stuck
from tools.testbed import floor_deployment, requiring


class Pools(World):
    """It has a floor for each pool that is named, with one replica, and no autoscaler."""

    def __init__(self, *things, floors="a", maximum=20, applies=True, hot_for=600):
        super().__init__()
        self.events, self.evicted, self.cannot_empty, self.is_measured = [], [], set(), True
        self.extra = []
        self.deployments = {
            name: floor_deployment(1, name, nodeSelector={"plimsoll/pool": name, INSTANCE_TYPE: "M"})
            for name in floors
        }
        calls = {name: getattr(self, name) for name in ("deployment", "scale", "evict", "record")}
        self.cluster = SimpleNamespace(now=lambda: self.now, **calls)
        self.scalers = [
            FloorScaler(Floor(n, "default", n, maximum), self.cluster, self.cache, hot_for, applies)
            for n in floors
        ]
        self.add(*things)

    def load(self, cores, *homes, **settings):
        """Give each of these nodes one pod that uses that much."""
        added = service(
            "web", *homes, cpu=settings.pop("cpu", "100m"), memory=settings.pop("memory", "1Mi"), **settings
        )
        self.add(*added)
        self.extra += [(body, f"{cores}", "1Mi") for body in added]
        return self

    def unload(self):
        self.delete(*(body for body, *_ in self.extra))
        self.extra = []
        return self

    def bind_floor_pods(self, *homes):
        for home in homes:
            built = running(replica("a"), home)
            built["metadata"]["labels"]["plimsoll/floor"] = "a"
            self.add(built)

    def percent_by_node(self):
        """Each node's sample is the sum of its pods', which must fit on it."""
        percents = dict.fromkeys(self.names, (0, 0))
        for built, cores, memory in self.extra:
            name = built["spec"]["nodeName"]
            gibibytes = int(memory.removesuffix("Gi")) if memory.endswith("Gi") else 0
            size, (cpu_percent, memory_percent) = SIZES[name[0]][0], percents[name]
            percents[name] = (
                round(cpu_percent + 100 * float(cores) / size, 4),
                memory_percent + 25 * gibibytes // size,
            )
            assert max(percents[name]) <= 100
        return percents

    def step(self):
        Floors(self.scalers, target=0.7).step(
            self.cache.pool_loads(self.scheduler.policy), lambda n: n not in self.cannot_empty
        )
        return [deployment["spec"]["replicas"] for deployment in self.deployments.values()]

    def run(self, minutes, **wrong_percents):
        for _ in range(minutes):
            self.now += 60
            if self.is_measured:
                self.sample(*self.extra, **self.percent_by_node() | wrong_percents)
            replicas = self.step()
        return replicas

    def run_autoscaled(self, minutes, cores):
        """Add the nodes that the floor asks for, which a minute later use that much. List its counts."""
        counts, added = [], []
        for _ in range(minutes):
            counts += self.run(1)
            self.load(cores, *added)
            added = [f"M{number}" for number in range(len(self.names), counts[-1])]
            self.add(*nodes("a", *added))
        return [(count, len(list(run))) for count, run in itertools.groupby(counts)]

    def deployment(self, namespace, name):
        found = self.deployments.get(name)
        return found and msgspec.convert(found | {"metadata": {"name": name, "uid": name}}, ControllerObject)

    def scale(self, deployment, replicas, dry_run):
        self.deployments[deployment.metadata.name]["spec"]["replicas"] = replicas

    def evict(self, record, dry_run):
        self.evicted.append(record.node)

    def record(self, event):
        self.events.append(event)


def nodes(pool, *names, labels=None, **settings):
    return [
        sized(n, labels={"plimsoll/pool": pool, INSTANCE_TYPE: n[0], **(labels or {})}, **settings)
        for n in names
    ]


FIVE = [f"M{number}" for number in range(5)]


def hot_pool(**settings):
    """Its use calls for 7 nodes."""
    return Pools(*nodes("a", *FIVE), **settings).load(7, *FIVE)


def test_it_jumps_after_ten_minutes_and_again_while_its_pods_are_pending():
    world = hot_pool()
    assert (world.run(10), world.run(2), world.scalers[0].pending) == ([1], [7], 7)
    assert world.load(1, *FIVE).run(12) == [8]
    assert [event.reason for event in world.events] == ["FloorRaised"] * 2
    assert "from 1 to 7 nodes" in world.events[0].message


def test_a_short_spike_raises_nothing():
    world = Pools(*nodes("a", *FIVE)).load(1, *FIVE)
    world.run(20)
    world.load(6.5, *FIVE).run(9)
    assert world.unload().load(1, *FIVE).run(30) == [1]


def test_it_falls_one_node_at_a_time_once_the_hours_peak_allows():
    world = hot_pool()
    world.run(15)
    world.unload().load(3, *FIVE)
    counts = [world.run(1)[0] for _ in range(130)]
    runs = [(count, len(list(minutes))) for count, minutes in itertools.groupby(counts)]
    assert runs == [(7, 60), (6, 10), (5, 10), (4, 10), (3, 40)]


def test_after_a_restart_it_sees_a_whole_hour_before_it_falls():
    world = Pools(*nodes("a", *FIVE)).load(1, *FIVE)
    world.deployments["a"]["spec"]["replicas"] = 5
    assert (world.run(60), world.run(2)) == ([5], [4])


def test_it_never_passes_its_maximum_even_without_metrics():
    world = hot_pool(maximum=6)
    assert (world.run(30), world.scalers[0].wanted) == ([6], 7)
    world.is_measured, world.deployments["a"]["spec"]["replicas"] = False, 30
    assert world.run(5) == [6]


def test_it_holds_still_while_metrics_are_stale_and_for_an_hour_after():
    world = hot_pool()
    world.run(15)
    world.is_measured = False
    assert (world.unload().load(1, *FIVE).run(300), world.scalers[0].hold) == ([7], HoldReason.STALE_USAGE)
    world.is_measured = True
    assert (world.run(59), world.scalers[0].hold, world.run(3)) == ([7], None, [6])


def test_it_stops_rising_and_says_why_while_a_node_that_it_added_stays_empty():
    world = hot_pool()
    world.run(15)
    world.add(*nodes("a", "M5"))
    world.bind_floor_pods(*FIVE, "M5")
    assert (world.load(1, *FIVE).run(30), world.scalers[0].hold) == ([7], HoldReason.EMPTY_NODE)
    (warning,) = (event.message for event in world.events if event.is_warning)
    assert "M5 is still empty" in warning
    assert world.load(1, "M5").run(1) == [8]


def test_without_apply_it_only_logs(caplog):
    caplog.set_level("INFO", "plimsoll")
    world = hot_pool(applies=False)
    assert (world.run(30), world.events, caplog.messages.count("would scale the floor")) == ([1], [], 1)


def test_the_node_that_it_lets_go_is_the_emptiest_that_can_be_emptied():
    world = Pools(*nodes("a", *FIVE, labels={"plimsoll/strategy": "shrink"}))
    world.load(1, *FIVE, "M0", "M1", "M1", "M3", "M3", "M4", "M4").bind_floor_pods(*FIVE)
    world.deployments["a"]["spec"]["replicas"], world.cannot_empty = 5, {"M2"}
    assert (world.run(62), world.evicted) == ([4], ["M0"])


def steady_pool(**settings):
    """Its use calls for the 2 replicas that it has, and a little more would call for 3."""
    world = Pools(*nodes("a", *FIVE), **settings).load(2.1, *FIVE)
    world.deployments["a"]["spec"]["replicas"] = 2
    return world


class TestWhatCounts:
    @pytest.mark.parametrize("state", [stuck, running])
    def test_pods_that_never_start_or_never_have_a_sample_do_not(self, state):
        world = steady_pool()
        world.add(*(state(replica("new", 4), FIVE[number % 5], world.now) for number in range(24)))
        assert (world.run(20), world.events) == ([2], [])

    @pytest.mark.parametrize("hot_for", [1, 600])
    @pytest.mark.parametrize("minutes_before", [0, 3])
    @pytest.mark.parametrize("wrong", ["node", "pod"])
    @pytest.mark.parametrize("cores", [8, 8000])
    def test_one_wrong_sample_does_not(self, cores, wrong, minutes_before, hot_for):
        world = steady_pool(hot_for=hot_for)
        if minutes_before:
            world.run(minutes_before)
        pods, percents = list(world.extra), world.percent_by_node()
        if wrong == "node":
            percents["M0"] = (100 * cores / 8, 0)
        else:
            pods[0] = (pods[0][0], f"{cores}", "1Mi")
        world.now += 60
        world.sample(*pods, **percents)
        for _ in range(3):
            world.now += 10
            world.step()
        assert (world.run(12), world.scalers[0].changes) == ([2], {"up": 0, "down": 0})

    def test_samples_that_vary_around_the_use_of_the_pods_count_in_full(self):
        world = Pools(*nodes("a", *FIVE[:4])).load(5.7, *FIVE[:4])
        high, low = (1.15 * 71.25, 0), (0.85 * 71.25, 0)
        for _ in range(6):
            world.run(1, M0=high, M1=high, M2=low, M3=low)
            world.run(1, M0=low, M1=low, M2=high, M3=high)
        assert world.scalers[0].wanted == 5

    def test_load_outside_pods_does_from_its_second_sample(self):
        world = steady_pool()
        world.run(30)
        world.run(1, M0=(75, 0))
        assert world.scalers[0].wanted == 2
        world.run(1, M0=(75, 0))
        assert world.scalers[0].wanted == 3

    @pytest.mark.parametrize("settings", [{"cpu": None, "memory": None}, {"priority": -1}])
    @pytest.mark.parametrize("kind", ["Job", "DaemonSet"])
    def test_busy_loops_of_the_lowest_priority_do_not(self, kind, settings):
        world = steady_pool().load(1.475, *FIVE * (4 if kind == "Job" else 2), kind=kind, **settings)
        assert (world.run(20), world.scalers[0].wanted) == ([2], 2)

    def test_nor_do_they_before_their_first_sample(self):
        world = steady_pool()
        world.add(*service("loop", *FIVE * 4, cpu=None, memory=None, kind="Job"))
        assert world.run(20, **dict.fromkeys(FIVE, (100, 0))) == [2]

    def test_their_memory_does(self):
        world = Pools(*nodes("a", *FIVE)).load(1, *FIVE, priority=-1)
        world.extra = [(built, cpu, "30Gi") for built, cpu, _ in world.extra]
        assert world.run(12) == [7]


def full_pool(size, **settings):
    names = [f"M{number}" for number in range(size)]
    return Pools(*nodes("a", *names), maximum=100, **settings).load(8, *names)


class TestRises:
    @pytest.mark.parametrize(("size", "replicas"), [(1, 2), (4, 5), (5, 7), (12, 15)])
    def test_one_adds_a_quarter_to_the_nodes_that_exist(self, size, replicas):
        assert full_pool(size).run(20) == [replicas]

    def test_the_nodes_just_added_do_not_widen_the_limit(self):
        assert full_pool(12).run_autoscaled(25, cores=1) == [(1, 10), (15, 10), (18, 5)]

    def test_a_restart_does_not_hasten_the_next(self):
        world, restarted = full_pool(12), full_pool(12)
        (restarted.deployments["a"]["spec"]["replicas"],) = world.run(11)
        assert (restarted.run(10), restarted.run(1)) == ([15], [18])

    @pytest.mark.parametrize(("is_carried_out", "replicas"), [(True, 15), (False, 1)])
    def test_one_whose_call_fails_counts_only_if_it_was_carried_out(self, is_carried_out, replicas):
        world = full_pool(12)

        def fail(*arguments, dry_run):
            if is_carried_out:
                world.scale(*arguments, dry_run)
            raise PlimsollError("the API server answered 500")

        world.cluster.scale = fail
        assert (world.run(11), world.scalers[0].hold) == ([replicas], HoldReason.ERROR)
        world.cluster.scale = world.scale
        assert (world.run(1), world.run(8)) == ([15], [15])

    def test_after_two_whose_nodes_fill_up_they_are_hourly_until_utilization_falls(self):
        world = full_pool(4)
        assert world.run_autoscaled(100, cores=8) == [(1, 10), (5, 10), (6, 2), (7, 60), (9, 18)]
        (warning,) = (event.message for event in world.events if event.is_warning)
        assert "did not lower utilization" in warning
        assert world.scalers[0].hold is HoldReason.INEFFECTIVE
        assert (world.run(1, M0=0), world.run(1), world.scalers[0].hold) == ([9], [9], HoldReason.INEFFECTIVE)
        world.unload().load(7, *world.names)
        assert (world.run(10), world.run(1), world.scalers[0].hold) == ([9], [12], None)

    def test_steady_growth_is_not_slowed(self):
        world = Pools(*nodes("a", *FIVE)).load(5.7, *FIVE)
        assert world.run_autoscaled(60, cores=5.7)[-1][0] == 10
        assert not any(event.is_warning for event in world.events)

    def test_a_clock_that_is_a_day_fast_for_a_moment_neither_ends_a_wait_nor_prolongs_it(self):
        world = full_pool(4)
        world.run_autoscaled(42, cores=8)
        world.now += 86400
        assert world.run(1) == [7]
        world.now -= 86400
        assert (world.run(38), world.run(4)) == ([7], [9])


@pytest.mark.parametrize(("cores", "replicas", "minutes", "then"), [(7, 1, 10, 7), (1, 5, 60, 4)])
def test_after_a_freeze_between_reading_and_scaling_it_reads_again(cores, replicas, minutes, then):
    world = Pools(*nodes("a", *FIVE)).load(cores, *FIVE)
    world.deployments["a"]["spec"]["replicas"] = replicas
    world.run(minutes)

    def freeze(namespace, name):
        world.now += 45
        return world.deployment(namespace, name)

    world.cluster.deployment = freeze
    assert (world.run(1), world.scalers[0].hold) == ([replicas], HoldReason.STALE_USAGE)
    world.cluster.deployment = world.deployment
    assert world.run(1) == [then]


class TestCount:
    def test_other_nodes_of_the_pool_count_for_their_size(self):
        assert Pools(*nodes("a", *FIVE, "L5")).load(8, *FIVE).run(12) == [6]

    def test_daemon_sets_take_from_each_nodes_room(self):
        assert Pools(*nodes("a", *FIVE)).load(5, *FIVE).load(2.8, *FIVE, kind="DaemonSet").run(22) == [9]

    def test_it_goes_by_the_fuller_resource(self):
        world = Pools(*nodes("a", *FIVE)).load(1, *FIVE)
        world.extra = [(body, cpu, "30Gi") for body, cpu, _ in world.extra]
        assert world.run(12) == [7]

    def test_with_no_node_of_its_type_yet_it_asks_for_one(self):
        world = Pools(*nodes("a", "L1", "L2", "L3")).load(16, "L1", "L2", "L3")
        world.deployments["a"]["spec"]["replicas"] = 0
        assert world.run(12) == [1]
        world.add(*nodes("a", "M4"))
        assert world.run(22) == [3]

    def test_a_peers_room_counts_once(self):
        things = *nodes("a", "M1", "M2"), *nodes("b", "M3", "M4"), *nodes("c", "M5", "M6")
        assert Pools(*things, floors="ab").load(8, "M1", "M2", "M3", "M4").run(12) == [1, 3]

    def test_two_floors_do_not_each_count_on_the_other(self):
        others = [f"M{number}" for number in range(5, 10)]
        world = Pools(*nodes("a", *FIVE), *nodes("b", *others), floors="ab").load(4.48, *FIVE, *others)
        assert sum(world.run(12)) == 8

    @pytest.mark.parametrize("why", ["its pods select the pool", "the peer is full of requests"])
    def test_room_that_the_pods_cannot_use_does_not_count(self, why):
        world = Pools(*nodes("a", *FIVE), *nodes("b", "L1"))
        if "select" in why:
            world.load(7, *FIVE, nodeSelector={"plimsoll/pool": "a"})
        else:
            world.load(7, *FIVE).load(0, "L1", cpu=16)
        assert world.run(12) == [7]

    @pytest.mark.parametrize(
        ("selector", "cause"),
        [({"plimsoll/pool": "a"}, "several sizes"), ({INSTANCE_TYPE: "M"}, "in the pool b and not in a")],
    )
    def test_a_selector_that_it_cannot_count_by_is_named(self, selector, cause):
        world = Pools(*nodes("a", *FIVE, "L5"), *nodes("b", "M6")).load(8, *FIVE)
        world.deployments["a"]["spec"]["template"]["spec"]["nodeSelector"] = selector
        assert (world.run(30), cause in world.events[0].message) == ([1], True)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"affinity": None}, "need not each have a node"),
        ({"affinity": requiring("podAntiAffinity", "another")}, "need not each have a node"),
        ({"affinity": requiring("podAntiAffinity", "a", ZONE)}, "need not each have a node"),
        ({"affinity": requiring("podAntiAffinity", "a", namespaces=["other"])}, "need not each have a node"),
        ({"labels": {"app": "a"}}, "lack the label plimsoll/floor"),
    ],
)
def test_any_other_deployment_is_refused_at_the_start_and_later(changes, cause):
    world = hot_pool()
    world.deployments["a"]["spec"]["template"]["metadata" if "labels" in changes else "spec"] |= changes
    with pytest.raises(PlimsollError, match=f"refusing the floor default/a: .*{cause}"):
        world.scalers[0].check()
    assert (world.run(30), world.scalers[0].hold) == ([1], HoldReason.DEPLOYMENT)


@pytest.mark.parametrize("text", ["a=b/c", "a=b/c:0", "a=b/c:-1", "a=c:3", "=b/c:3", "a=B/c:3", "a=b/c:1e3"])
def test_a_floor_needs_a_pool_a_deployment_and_a_maximum(text):
    with pytest.raises(BadInputError, match="is not POOL=NAMESPACE/DEPLOYMENT:MAX"):
        parse_floor(text)


def test_a_pools_name_may_have_an_equals_sign():
    assert parse_floor("tainted/gpu=yes=b/c:3") == Floor("tainted/gpu=yes", "b", "c", 3)


class TestFloorPods:
    def floor_pod(self):
        template = floor_deployment(1)["spec"]["template"]
        built = pod()
        return built | {"metadata": built["metadata"] | template["metadata"]}

    def test_one_takes_the_fullest_node_even_if_that_is_hot(self):
        world = Pools(*nodes("a", "M1", "M2")).load(8, "M1", cpu=6).load(1, "M2", cpu=2)
        world.run(1)
        assert world.select(self.floor_pod()) == "M1"
        assert world.demand(self.floor_pod()) == 0

    def test_one_with_no_sample_is_not_missed(self):
        world = hot_pool()
        world.bind_floor_pods(*FIVE)
        world.run(1)
        assert world.metric("usage_coverage_ratio", kind="pods") == 1

    def test_one_that_waits_is_no_fault_of_the_scheduler(self):
        waiting = self.floor_pod()
        waiting["spec"]["schedulerName"] = "plimsoll"
        assert (World(waiting).metric("unattempted_pods"), record_of(waiting).awaited_scheduler) == (0, None)
