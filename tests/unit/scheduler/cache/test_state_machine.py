"""Watch events, lost events, relists, samples and decisions, in any order, against a cache built afresh.

A workload's pods always use the same, so smoothing leaves the figures as they are, and the facts that
`rebuilt` is given are enough to say what the cache should hold.
"""

import itertools

import msgspec
import numpy as np
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from extender.clients.api_server.client import Page
from extender.clients.api_server.outage import OutageLog
from extender.clients.api_server.watch import Watch, kinds
from extender.commands.demo.sandbox.kubelet import stamp
from extender.commands.demo.sandbox.objects import node
from extender.scheduler.cache.holds import HOLD_SECONDS
from extender.scheduler.cache.sync import WATCHED_KINDS
from extender.scheduler.usage.samples import Readings, Samples
from tests.world import START, World, bound, record_of, replica, running

NAMES = ["n1", "n2", "n3"]
MILLICORES = {"web": 700, "db": 50}
OUTSIDE_PODS = 300
WARM = START - 301

node_names, apps, picks = st.sampled_from(NAMES), st.sampled_from(list(MILLICORES)), st.integers(0, 20)


def uid_of(thing):
    return thing["metadata"]["uid"]


def use_of(pod):
    return MILLICORES[pod["metadata"]["labels"]["app"]]


def readings(entries):
    return Readings.of((key, (millicores, millicores * 2**20), at) for key, millicores, at in entries)


class Server:
    """An API server for one kind: what is true, and what the watch has been told."""

    def __init__(self, cache, kind, key):
        self.true, self.told, self.connected = {}, {}, True
        self._key, self._events = key, []
        self._watch = Watch(self, cache, kind, OutageLog("back"))
        self._watch.list_all()

    def change(self, thing, deleted=False):
        if deleted:
            del self.true[self._key(thing)]
        else:
            self.true[self._key(thing)] = thing
        if self.connected:
            self._events = [{"type": "DELETED" if deleted else "MODIFIED", "object": thing}]
            self._watch.step()
            self.told = dict(self.true)

    def relist(self):
        self._watch.list_all()
        self.told, self.connected = dict(self.true), True

    def pages(self, _path):
        for items in [[thing] for thing in self.true.values()] + [[]]:
            yield msgspec.json.decode(msgspec.json.encode({"items": items}), type=Page)

    def request(self, *_):
        return b"{}"

    def lines(self, *_):
        return map(msgspec.json.encode, self._events)


class ClusterCacheMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.world = World()
        of_nodes, of_pods, _ = kinds(self.world.cache)
        self.nodes = Server(self.world.cache, of_nodes, lambda thing: thing["metadata"]["name"])
        self.pods = Server(self.world.cache, of_pods, uid_of)
        self.serial = itertools.count()
        self.made = []
        self.holds, self.known_gone, self.ever_told = {}, set(), set()
        self.node_sampled_at, self.pod_sampled_at, self.teachers = {}, {}, []

    def pick(self, index, things):
        things = list(things)
        return things[index % len(things)] if things else None

    def bound_pods(self, view):
        return [p for p in view.values() if p["spec"].get("nodeName") and p["status"]["phase"] != "Succeeded"]

    @initialize()
    def begin_with_something(self):
        for name in NAMES[:2]:
            self.node_comes_or_changes(name, 8, "a", tainted=False, replaced=False)
            self.pod_comes("web", "a1", name, 0, name)
            self.pod_comes_and_is_asked_about("web", f"held-{name}", {name})

    @rule(
        name=node_names,
        cores=st.sampled_from([4, 8]),
        zone=st.sampled_from("ab"),
        tainted=st.booleans(),
        replaced=st.booleans(),
    )
    def node_comes_or_changes(self, name, cores, zone, tainted, replaced):
        if replaced:
            self.node_goes(name)
        taints = [{"key": "leaving", "effect": "PreferNoSchedule"}] * tainted
        new, old = node(name, cores, "32Gi", zone=zone, taints=taints), self.nodes.true.get(name)
        new["metadata"]["uid"] = uid_of(old) if old else f"node-{next(self.serial)}"
        self.nodes.change(new)

    @rule(name=node_names)
    def node_goes(self, name):
        if name in self.nodes.true:
            self.nodes.change(self.nodes.true[name], deleted=True)

    @rule(
        app=apps,
        revision=st.sampled_from(["a1", "b2"]),
        name=st.sampled_from("pqrstu"),
        millicores=st.sampled_from([0, 500]),
        on=st.none() | node_names,
    )
    def pod_comes(self, app, revision, name, millicores, on):
        for namesake in [p for p in self.pods.true.values() if p["metadata"]["name"] == name]:
            self.pods.change(namesake, deleted=True)
        new = replica(app, f"{millicores}m", "1Gi", revision=revision)
        # No two are of one age, and the youngest are recent enough for a rollout to be under way.
        serial = next(self.serial)
        new["metadata"] |= {
            "name": name,
            "uid": f"pod-{serial}",
            "creationTimestamp": stamp(WARM - 99 + serial),
        }
        self.made.append(new)
        self.pods.change(running(new, on, WARM) if on else new)

    @rule(index=picks, on=node_names, where_held=st.booleans())
    def pod_is_bound(self, index, on, where_held):
        if pod := self.pick(index, (p for p in self.pods.true.values() if not p["spec"].get("nodeName"))):
            hold = self.holds.get(uid_of(pod))
            self.pods.change(running(pod, hold[1] if hold and where_held else on, WARM))

    @rule(index=picks, how=st.sampled_from(["resized", "terminating", "finished"]))
    def pod_changes(self, index, how):
        if pod := self.pick(index, self.bound_pods(self.pods.true)):
            pod = bound(pod, pod["spec"]["nodeName"])
            if how == "resized":
                pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = f"{index + 1}00m"
            elif how == "terminating":
                pod["metadata"]["deletionTimestamp"] = "2027-01-01T00:00:00Z"
            else:
                pod["status"]["phase"] = "Succeeded"
            self.pods.change(pod)

    @rule(index=picks)
    def pod_goes(self, index):
        if pod := self.pick(index, self.pods.true.values()):
            self.pods.change(pod, deleted=True)

    @rule(of_pods=st.booleans())
    def watch_is_lost(self, of_pods):
        (self.pods if of_pods else self.nodes).connected = False

    @rule()
    def relist(self):
        self.time_passes(30)
        self.nodes.relist()
        self.pods.relist()
        self.known_gone |= self.holds.keys() - self.pods.true.keys()

    @rule(seconds=st.sampled_from([30, 200, HOLD_SECONDS + 1]))
    def time_passes(self, seconds):
        self.world.now += seconds
        # So that Plimsoll decides on what it has, as it does for the first minute of a lost watch.
        for kind in WATCHED_KINDS:
            self.world.cache.sync.mark_up_to_date(kind)

    @rule()
    def usage_is_polled(self):
        self.time_passes(30)
        now, pods = self.world.now, self.bound_pods(self.pods.told)
        totals = {
            name: OUTSIDE_PODS + sum(use_of(p) for p in pods if p["spec"]["nodeName"] == name)
            for name in NAMES
        }
        of_pods = readings((record_of(pod).key, use_of(pod), now) for pod in pods)
        self.world.cache.record(Samples(readings((*total, now) for total in totals.items()), of_pods))
        self.node_sampled_at |= dict.fromkeys(map(uid_of, self.nodes.told.values()), now)
        self.pod_sampled_at |= dict.fromkeys(map(uid_of, pods), now)
        self.teachers += [
            p for p in pods if "deletionTimestamp" not in p["metadata"] and p not in self.teachers
        ]

    @precondition(lambda self: self.made)
    @rule(index=picks, verb=st.sampled_from(["select", "prioritize"]), names=st.sets(node_names, min_size=1))
    def kube_scheduler_asks(self, index, verb, names):
        """About any pod that ever was: a question may come late."""
        pod, names = self.pick(index, reversed(self.made)), sorted(names)
        if verb == "select":
            winner = self.world.passed(pod, names)[0]
        else:
            scores = self.world.scores(pod, names)
            winner = max(scores, key=scores.get)
        self.holds.pop(uid_of(pod), None)
        if self.nodes.told.keys() & names:
            assert winner in self.nodes.told
            self.holds[uid_of(pod)] = pod, winner, self.world.now

    @rule(app=apps, name=st.sampled_from("vwxyz"), names=st.sets(node_names, min_size=1))
    def pod_comes_and_is_asked_about(self, app, name, names):
        self.pod_comes(app, "b2", name, 500, on=None)
        self.kube_scheduler_asks(0, "select", names)

    def end_holds(self):
        self.ever_told |= self.pods.told.keys()
        self.known_gone |= self.ever_told - self.pods.told.keys()
        settled = self.known_gone | {
            uid for uid, pod in self.pods.told.items() if pod["spec"].get("nodeName")
        }
        self.holds = {
            uid: hold
            for uid, hold in self.holds.items()
            if uid not in settled and hold[2] >= self.world.now - HOLD_SECONDS
        }

    def rebuilt(self):
        world = World(*self.nodes.told.values())

        def sample(at, of_nodes=(), of_pods=()):
            world.now = at
            world.cache.record(Samples(readings(of_nodes), readings(of_pods)))

        for name, told_node in self.nodes.told.items():
            if at := self.node_sampled_at.get(uid_of(told_node)):
                sample(at, of_nodes=[(name, OUTSIDE_PODS, at)])
        # Demand outlives the pods that it was learned from.
        for teacher in self.teachers:
            world.add(teacher)
            sample(world.now, of_pods=[(record_of(teacher).key, use_of(teacher), world.now)])
            world.delete(teacher)
        for pod in self.bound_pods(self.pods.told):
            if at := self.pod_sampled_at.get(uid_of(pod)):
                # Sampled without an owner, since it may have been resized since, and must teach nothing.
                world.add(pod | {"metadata": pod["metadata"] | {"ownerReferences": None}})
                sample(at, of_pods=[(record_of(pod).key, use_of(pod), at)])
            world.add(pod)
        world.now = self.world.now
        for pod, winner, _ in self.holds.values():
            world.cache.hold(record_of(pod), winner, decided=True)
        world.cache.record(Samples())
        return world

    @invariant()
    def equals_a_cache_built_afresh(self):
        self.end_holds()
        worlds = self.world, self.rebuilt()
        if len({world.cache._state.usage._is_guessing for world in worlds}) > 1:
            # That the last measured node has gone is noticed only at the next recount.
            self.world.cache.record(Samples())
        newcomer = replica("web", "500m", "1Gi", revision="b2")
        for names in [*([name] for name in self.nodes.told), list(self.nodes.told)]:
            ours, theirs = (figures(world.candidates(newcomer, names)) for world in worlds)
            for name in ours:
                np.testing.assert_allclose(ours[name], theirs[name], atol=1e-9, err_msg=name)
        assert self.world.cache.node_loads().names == sorted(self.nodes.told)
        assert self.world.cache.hold_counts()[0] == len(self.holds)

    def teardown(self):
        self.nodes.true.clear()
        self.pods.true.clear()
        self.relist()
        cache = self.world.cache
        assert cache.hold_counts()[0] == 0
        assert not cache.unattempted_pod_ages("default-scheduler")
        nodes, pods = cache._state.nodes, cache._state.pods
        for table in (nodes, pods):
            assert not table.column_of
            assert len(table._free) == table._highest
        assert not any([pods.by_controller, pods.controllers_of, pods._bound_by_key, nodes.pod_count.any()])
        assert not any([pods.label_sets, nodes.memory_limits.any(), cache._state.rollouts._outgoing])
        assert nodes.bound_requests.total == nodes.held_requests.total == {}
        assert not cache._state.usage.nodes.bound.any()


def figures(candidates):
    classes = candidates.classes
    soft_taints = (
        classes.per_candidate(lambda example: len(example.soft_taints))
        if classes
        else np.zeros(len(candidates.feasible))
    )
    return {
        **{name: getattr(candidates, name) for name in ("allocatable", "cluster_allocatable", "is_sampled")},
        **{
            name: getattr(candidates.shares, name)
            for name in ("requested", "load", "held_load", "high_estimate", "rate")
        },
        **{name: getattr(candidates.replicas, name, 0) for name in ("total", "on_node", "in_zone")},
        "soft taints": soft_taints - soft_taints[:1],
    }


TestClusterCacheMachine = ClusterCacheMachine.TestCase
# Shrinking a failure takes minutes. Add Phase.shrink once there is one.
TestClusterCacheMachine.settings = settings(max_examples=30, stateful_step_count=40, phases=[Phase.generate])
