"""Plimsoll in this process, behind its real routes, with a clock that the test moves."""

import copy
import itertools
from collections import Counter
from pathlib import Path

import msgspec

from extender.commands.demo.sandbox import objects
from extender.commands.demo.sandbox.kubelet import node_metrics, pod_metrics, running_since, unready_since
from extender.commands.demo.sandbox.objects import node
from extender.commands.demo.sandbox.plimsoll import total
from extender.model import api
from extender.model.constraints.preferences import NO_PREFERENCES
from extender.model.disruption.budgets import PodDisruptionBudget, read_budget
from extender.model.node import read_node
from extender.model.pinned_cores import cpu_runs
from extender.model.pod import read_pod
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.extender_args import Mode
from extender.scheduler.scheduler import Scheduler
from extender.scheduler.scoring.policy import ORDERS, Policy
from extender.scheduler.usage.samples import Readings, Samples, read_node_metrics, read_pod_metrics
from extender.server.app import create_app
from extender.server.feed import ServerFeed
from extender.server.metrics import Metrics
from extender.snapshot.from_files import load_snapshot
from extender.snapshot.snapshot import Snapshot

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
GPU = "nvidia.com/gpu"
SIZES = {"S": (4, "16Gi"), "M": (8, "32Gi"), "L": (16, "64Gi")}
START = 1_800_000_000.0
# `make bench-rules` changes these, to see which cases fail without a rule.
DEFAULTS = {"settings": None, "orders": ORDERS}

_serial = itertools.count()


def record_of(pod):
    return read_pod(msgspec.convert(pod, api.Pod))


def parse_cpu_list(text):
    return tuple(itertools.chain(*cpu_runs(text)))


def sized(name, **settings):
    """A node whose size is the first letter of its name."""
    return node(name, *SIZES[name[0]], **settings)


def pod(cpu=None, memory=None, *, on=None, status=None, **settings):
    name = f"pod-{next(_serial)}"
    built = objects.pod(name, cpu, memory, **settings)
    built["metadata"]["uid"] = f"uid-{name}"
    built["status"] = status or {}
    return bound(built, on) if on else built


def replica(app, cpu=None, memory=None, *, revision="a1", kind="ReplicaSet", **settings):
    built = pod(cpu, memory, labels={"app": app, "pod-template-hash": revision}, **settings)
    name = f"{app}-{revision}" if kind == "ReplicaSet" else app
    built["metadata"]["ownerReferences"] = [{"kind": kind, "name": name, "controller": True}]
    return built


def bound(source, node_name, **status):
    built = copy.deepcopy(source)
    built["spec"]["nodeName"] = node_name
    built["status"] |= status
    return built


def limited(built, **limits):
    built["spec"]["containers"][0]["resources"]["limits"] |= limits
    return built


def with_image(built, image):
    built["spec"]["containers"][0]["image"] = image
    return built


def with_images(built_node, **gigabytes):
    images = [{"names": [f"{name}:latest"], "sizeBytes": int(size * 1e9)} for name, size in gigabytes.items()]
    built_node["status"]["images"] = images
    return built_node


def prefers(**weights):
    terms = [
        {"weight": weight, "preference": {"matchExpressions": [{"key": label, "operator": "Exists"}]}}
        for label, weight in weights.items()
    ]
    return {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}}


def share_of(node_name, percent):
    cores, _ = SIZES[node_name[0]]
    cpu, memory = percent if isinstance(percent, tuple) else (percent, percent)
    return {"cpu": f"{10 * cores * cpu}m", "memory": f"{4 * cores * memory * 2**30 // 100}"}


def filler(node_name, percent):
    """A pod that requests this much of an S, M or L node."""
    return pod(**share_of(node_name, percent), on=node_name)


class World:
    def __init__(
        self,
        *things,
        cache=None,
        synced=True,
        settings=None,
        client=None,
        snapshot=None,
        mode=Mode.DECIDE,
        **policy,
    ):
        self.now = START
        self.cache = cache or ClusterCache(lambda: self.now, settings or DEFAULTS["settings"])
        self.names = dict.fromkeys(self.cache.node_loads().names)
        self.scheduler = Scheduler(self.cache, Policy(**{"orders": DEFAULTS["orders"]} | policy), mode)
        self.feed = ServerFeed(self.scheduler, client, snapshot=snapshot)
        self.http = create_app(self.scheduler, self.feed, Metrics(self.scheduler, self.feed)).test_client()
        self.add(*things)
        if synced:
            self.cache.sync.freeze()

    @classmethod
    def of_snapshot(cls, path, **policy):
        return cls(cache=load_snapshot(path), **policy)

    def add(self, *things):
        for thing in things:
            if thing["kind"] == "Node":
                self.cache.put_node(read_node(msgspec.convert(thing, api.Node)))
                self.names[thing["metadata"]["name"]] = None
            elif thing["kind"] == "PodDisruptionBudget":
                self.cache.put_budget(read_budget(msgspec.convert(thing, PodDisruptionBudget)))
            else:
                self.scheduler.note_landing(record_of(thing))
                self.cache.put_pod(record_of(thing))

    def delete(self, *pods):
        for each in pods:
            self.cache.remove_pod(each["metadata"]["uid"])

    def samples(self, pods=(), age=0, **percent_by_node):
        """`pods` has (pod, cpu, memory). An S, M or L node takes a percentage, or one for each resource."""
        at = self.now - age
        nodes = [node_metrics(name, share_of(name, percent), at) for name, percent in percent_by_node.items()]
        pods = [
            pod_metrics(p["metadata"]["name"], {"cpu": cpu, "memory": memory}, at) for p, cpu, memory in pods
        ]
        return Samples(
            Readings.of(map(read_node_metrics, msgspec.convert(nodes, list[api.ResourceMetrics]))),
            Readings.of(map(read_pod_metrics, msgspec.convert(pods, list[api.ResourceMetrics]))),
        )

    def sample(self, *pods, seconds=0, **settings):
        """Record the same samples every 30 s for that long, or once."""
        for _ in range(max(1, seconds // 30)):
            self.now += 30 if seconds else 0
            self.cache.record(self.samples(pods, **settings))

    def percent(self, node_name, resource="cpu"):
        return round(100 * self.metric("node_utilization_ratio", node=node_name, resource=resource), 1)

    def demand(self, waiting):
        """The millicores that the pod counts for in the projection."""
        return round(self.candidates(waiting, []).pod_load[0])

    def candidates(self, waiting, names):
        return self.cache.candidates(
            record_of(waiting), NO_PREFERENCES, self.cache.feasible_nodes(names), ("cpu",), Policy(ceiling=1)
        )

    def free_cores(self, name):
        return self.feed.pinner.allocator.free(name)

    def ask(self, verb, waiting, names=None):
        body = {"Pod": waiting, "Nodes": None, "NodeNames": list(self.names) if names is None else names}
        response = self.http.post(f"/{verb}", json=body)
        assert response.status_code == 200, response.json
        response.close()
        return response.json

    def passed(self, waiting, names=None):
        return self.ask("select", waiting, names)["NodeNames"]

    def select(self, waiting, names=None):
        (winner,) = self.passed(waiting, names)
        return winner

    def scores(self, waiting, names=None):
        return {entry["Host"]: entry["Score"] for entry in self.ask("prioritize", waiting, names)}

    def explain(self, asked):
        return self.http.get(f"/explain?pod={asked['metadata']['name']}").json

    def order(self, waiting, names=None):
        """Up to 11 candidates, best first. It leaves no hold."""
        scores = self.scores(waiting, names)
        self.delete(waiting)
        return sorted(scores, key=lambda name: -scores[name])

    def place(self, waiting, names=None):
        winner = self.select(waiting, names)
        self.add(bound(waiting, winner, phase="Pending"))
        return winner

    def place_all(self, pods):
        return Counter(self.place(waiting) for waiting in pods)

    def metric(self, name, **labels):
        return total(self.http.get("/metrics").text, f"plimsoll_{name}", **labels)


def running(source, node_name, since=START - 3600):
    return bound(source, node_name, **running_since(since))


def stuck(source, node_name, since=START - 1200, phase="Pending"):
    return bound(source, node_name, **unready_since(since) | {"phase": phase})


def snapshot_of(things, samples=None):
    nodes = msgspec.convert([thing for thing in things if thing["kind"] == "Node"], list[api.Node])
    pods = msgspec.convert([thing for thing in things if thing["kind"] == "Pod"], list[api.Pod])
    records = list(map(read_node, nodes)), list(map(read_pod, pods))
    return Snapshot(*records, START, samples or Samples(), node_objects=nodes, pod_objects=pods)
