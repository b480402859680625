"""Floors, on a test's clock. Each node has 8 cores, and holds 5.6 at a target of 70%."""

import itertools
from types import SimpleNamespace

import msgspec
import pytest

from extender.model.controllers import ControllerObject
from extender.model.errors import BadInputError, PlimsollError
from extender.model.floor import Floor, parse_floor
from extender.model.node import INSTANCE_TYPE, ZONE
from extender.rebalance.floor_count import Hold
from extender.rebalance.floors import FloorKeeper, Floors
from tests.commands import service
from tests.world import World, pod, record_of, replica, running, sized
from tools.testbed import floor_deployment, requiring


class Pools(World):
    """It has a floor for each pool that is named, with one replica, and no autoscaler."""

    def __init__(self, *things, floors="a", maximum=20, applies=True):
        super().__init__()
        self.events, self.evicted, self.cannot_empty, self.is_measured = [], [], set(), True
        self.extra = []
        self.deployments = {
            name: floor_deployment(1, name, nodeSelector={"plimsoll/pool": name, INSTANCE_TYPE: "M"})
            for name in floors
        }
        calls = {name: getattr(self, name) for name in ("deployment", "scale", "evict", "record")}
        cluster = SimpleNamespace(now=lambda: self.now, **calls)
        self.keepers = [
            FloorKeeper(Floor(n, "default", n, maximum), cluster, self.ledger, 600, applies) for n in floors
        ]
        self.add(*things)

    def load(self, cores, *homes, **settings):
        """Give each of these nodes one pod that uses that much."""
        added = service("web", *homes, cpu=settings.pop("cpu", "100m"), memory="1Mi", **settings)
        self.add(*added)
        self.extra += [(each, f"{cores}", "1Mi") for each in added]
        return self

    def unload(self):
        self.delete(*(each for each, *_ in self.extra))
        self.extra = []
        return self

    def bind_floor_pods(self, *homes):
        for home in homes:
            built = running(replica("a"), home)
            built["metadata"]["labels"]["plimsoll/floor"] = "a"
            self.add(built)

    def run(self, minutes):
        for _ in range(minutes):
            self.now += 60
            if self.is_measured:
                self.sample(*self.extra, **dict.fromkeys(self.names, 0))
            Floors(self.keepers, target=0.7).step(
                self.ledger.pool_loads(self.scheduler.policy), lambda n: n not in self.cannot_empty
            )
        return [each["spec"]["replicas"] for each in self.deployments.values()]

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
    return Pools(*nodes("a", *FIVE), **settings).load(8.5, *FIVE)


def test_it_jumps_after_ten_minutes_and_again_while_its_pods_are_pending():
    world = hot_pool()
    assert (world.run(10), world.run(2), world.keepers[0].pending) == ([1], [8], 8)
    assert world.load(2, *FIVE).run(12) == [10]
    assert [event.reason for event in world.events] == ["FloorRaised"] * 2
    assert "from 1 to 8 nodes" in world.events[0].message


def test_a_short_spike_raises_nothing():
    world = Pools(*nodes("a", *FIVE)).load(1, *FIVE)
    world.run(20)
    world.load(7, *FIVE).run(9)
    assert world.unload().load(1, *FIVE).run(30) == [1]


def test_it_falls_one_node_at_a_time_once_the_hours_peak_allows():
    world = hot_pool()
    world.run(15)
    world.unload().load(3, *FIVE)
    counts = [world.run(1)[0] for _ in range(130)]
    runs = [(count, len(list(minutes))) for count, minutes in itertools.groupby(counts)]
    assert runs == [(8, 60), (7, 10), (6, 10), (5, 10), (4, 10), (3, 30)]


def test_after_a_restart_it_sees_a_whole_hour_before_it_falls():
    world = Pools(*nodes("a", *FIVE)).load(1, *FIVE)
    world.deployments["a"]["spec"]["replicas"] = 5
    assert (world.run(60), world.run(2)) == ([5], [4])


def test_it_never_passes_its_maximum_even_without_metrics():
    world = hot_pool(maximum=6)
    assert (world.run(30), world.keepers[0].wanted) == ([6], 8)
    world.is_measured, world.deployments["a"]["spec"]["replicas"] = False, 30
    assert world.run(5) == [6]


def test_it_holds_still_while_metrics_are_stale_and_for_an_hour_after():
    world = hot_pool()
    world.run(15)
    world.is_measured = False
    assert (world.unload().load(1, *FIVE).run(300), world.keepers[0].hold) == ([8], Hold.STALE_USAGE)
    world.is_measured = True
    assert (world.run(59), world.keepers[0].hold, world.run(3)) == ([8], None, [7])


def test_it_stops_rising_and_says_why_while_a_node_that_it_added_stays_empty():
    world = hot_pool()
    world.run(15)
    world.add(*nodes("a", "M5"))
    world.bind_floor_pods(*FIVE, "M5")
    assert (world.load(2, *FIVE).run(30), world.keepers[0].hold) == ([8], Hold.EMPTY_NODE)
    (warning,) = (event.message for event in world.events if event.is_warning)
    assert "it would rise, but M5 has stayed empty" in warning
    assert world.load(1, "M5").run(1) == [10]


def test_without_apply_it_only_logs(caplog):
    caplog.set_level("INFO", "plimsoll")
    world = hot_pool(applies=False)
    assert (world.run(30), world.events, caplog.messages.count("would scale the floor")) == ([1], [], 1)


def test_the_node_that_it_lets_go_is_the_emptiest_that_can_be_emptied():
    world = Pools(*nodes("a", *FIVE, labels={"plimsoll/strategy": "shrink"}))
    world.load(1, *FIVE, "M0", "M1", "M1", "M3", "M3", "M4", "M4").bind_floor_pods(*FIVE)
    world.deployments["a"]["spec"]["replicas"], world.cannot_empty = 5, {"M2"}
    assert (world.run(62), world.evicted) == ([4], ["M0"])


class TestCount:
    def test_other_nodes_of_the_pool_count_for_their_size(self):
        assert Pools(*nodes("a", *FIVE, "L5")).load(8.5, *FIVE).run(12) == [6]

    def test_daemon_sets_take_from_each_nodes_room(self):
        assert Pools(*nodes("a", *FIVE)).load(7, *FIVE).load(1.6, *FIVE, kind="DaemonSet").run(12) == [9]

    def test_it_goes_by_the_fuller_resource(self):
        world = Pools(*nodes("a", *FIVE)).load(1, *FIVE)
        world.extra = [(each, cpu, "30Gi") for each, cpu, _ in world.extra]
        assert world.run(12) == [7]

    def test_with_no_node_of_its_type_yet_it_asks_for_one(self):
        world = Pools(*nodes("a", "L1")).load(10, *["L1"] * 4)
        world.deployments["a"]["spec"]["replicas"] = 0
        assert world.run(12) == [1]
        world.add(*nodes("a", "M2"))
        assert world.run(12) == [6]

    def test_a_peers_room_counts_once(self):
        things = *nodes("a", "M1", "M2"), *nodes("b", "M3", "M4"), *nodes("c", "M5", "M6")
        assert Pools(*things, floors="ab").load(8.4, "M1", "M2", "M3", "M4").run(12) == [1, 3]

    def test_two_floors_do_not_each_count_on_the_other(self):
        others = [f"M{number}" for number in range(5, 10)]
        world = Pools(*nodes("a", *FIVE), *nodes("b", *others), floors="ab").load(4.48, *FIVE, *others)
        assert sum(world.run(12)) == 8

    @pytest.mark.parametrize("why", ["its pods select the pool", "the peer is full of requests"])
    def test_room_that_the_pods_cannot_use_does_not_count(self, why):
        world = Pools(*nodes("a", *FIVE), *nodes("b", "L1"))
        if "select" in why:
            world.load(8.5, *FIVE, nodeSelector={"plimsoll/pool": "a"})
        else:
            world.load(8.5, *FIVE).load(0, "L1", cpu=16)
        assert world.run(12) == [8]

    @pytest.mark.parametrize(
        ("selector", "cause"),
        [({"plimsoll/pool": "a"}, "several sizes"), ({INSTANCE_TYPE: "M"}, "in the pool b and not in a")],
    )
    def test_a_selector_that_it_cannot_count_by_is_named(self, selector, cause):
        world = Pools(*nodes("a", *FIVE, "L5"), *nodes("b", "M6")).load(30, *FIVE)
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
        world.keepers[0].check()
    assert (world.run(30), world.keepers[0].hold) == ([1], Hold.DEPLOYMENT)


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
        assert (World(waiting).metric("unattempted_pods"), record_of(waiting).awaits) == (0, None)
