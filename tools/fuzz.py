"""Fuzz the quantity parser and the request decoder with atheris: `python -m tools.fuzz TARGET [FLAGS]`.

TARGET is quantity, body, fields or sizes, and FLAGS go to libFuzzer.

Input must be answered or refused with a BadInputError, in a time that is in proportion to its size. Anything
else stops the run and saves the input.
"""

import json
import logging
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import atheris
import msgspec

from tools.testbed import preferring

with atheris.instrument_imports(include=["extender"]):
    from extender.clients.api_server.binding import ApiBinder
    from extender.commands.demo.sandbox import objects
    from extender.commands.demo.sandbox.kubelet import running_since
    from extender.model import api
    from extender.model.errors import BadInputError, reading
    from extender.model.node import read_node
    from extender.model.pod import read_pod
    from extender.model.quantity import nano_units
    from extender.scheduler.pinning.core_allocator import CoreAllocator
    from extender.scheduler.pinning.pinner import Pinner
    from extender.scheduler.scheduler import Scheduler
    from extender.scheduler.scoring.policy import Policy
    from extender.scheduler.usage.settings import UsageSettings
    from extender.server.verbs import Verbs
    from extender.snapshot.from_files import load_snapshot

_CACHE = load_snapshot(
    Path(__file__).parent.parent / "examples/cluster.yaml", settings=UsageSettings(), with_usage=True
)
_ROUTES = Verbs(Scheduler(_CACHE, Policy()), Pinner(_CACHE, None, ApiBinder(None))).by_route()
_EDGE_VALUES: list[Any] = [
    None,
    "",
    [],
    {},
    [{}],
    0,
    -1,
    2**63,
    1e308,
    True,
    "\ud800",
    "7Ei",
    "1n",
    "Gt",
    "pack",
]
_EDGE_VALUES += [
    "0001-01-01T00:00:00+23:59",
    "9999-12-31T23:59:59.999999999Z",
    "Always",
    "Failed",
    "StatefulSet",
]

# Seconds of CPU, under the fuzzer's tracing, which makes everything several times slower.
_SECONDS_PER_CALL, _SECONDS_PER_BYTE = 0.25, 4e-6
_NODES = 500


@contextmanager
def _time_limit_for(data: bytes) -> Iterator[None]:
    """Allow a BadInputError, and fail if the block takes too much CPU time for an input of this size."""
    began = time.thread_time()
    with suppress(BadInputError):
        yield
    spent = time.thread_time() - began
    assert spent < _SECONDS_PER_CALL + _SECONDS_PER_BYTE * len(data), (
        f"{len(data):,} bytes took {spent:.2f} s"
    )


def quantity(data: bytes) -> None:
    with _time_limit_for(data):
        amount = nano_units(data.decode(errors="replace"))
        assert amount >= 0
        assert len(str(amount)) > 27 or nano_units(f"{amount}n") == amount


def body(data: bytes) -> None:
    for verb in _ROUTES.values():
        with _time_limit_for(data):
            json.loads(verb(data)[1])


def fields(data: bytes) -> None:
    """Random bytes seldom get past the JSON decoder, so change four values of a valid request."""
    provider = atheris.FuzzedDataProvider(data)
    request = json.loads(_VALID_REQUEST)
    if provider.ConsumeBool():
        del request["NodeNames"]
    for parent, key in [provider.PickValueInList(list(_places(request))) for _ in range(4)]:
        odd = provider.ConsumeBool()
        parent[key] = provider.PickValueInList(_EDGE_VALUES) if odd else provider.ConsumeUnicode(12)
    body(json.dumps(request).encode())


def sizes(data: bytes) -> None:
    """Make a few lists, maps or strings of a valid pod very long, and schedule it on many distinct nodes."""
    provider = atheris.FuzzedDataProvider(data)
    pod = json.loads(_VALID_REQUEST)["Pod"]
    places = [(parent, key) for parent, key in _places(pod) if isinstance(parent[key], list | dict | str)]
    for parent, key in [provider.PickValueInList(places) for _ in range(3)]:
        # The API server takes no object of more than about this size.
        room = max(1, (2**20 - len(json.dumps(pod))) // len(json.dumps(parent[key])))
        times = min(room, provider.PickValueInList([2, 7, 8, 31, 63, 127, 255, 2000, 4000, 8192]))
        parent[key] = _repeated(parent[key], times)
    if len(json.dumps(pod)) > 3 * 2**20:
        return
    body(json.dumps({"Pod": pod, "NodeNames": _many_nodes()}).encode())
    # Time the watch's work too, since it reads every scheduler's pods while holding the same lock.
    bound = json.dumps(pod | {"spec": pod["spec"] | {"nodeName": "large"}}).encode()
    with _time_limit_for(bound), reading("a pod"):
        record = read_pod(msgspec.json.decode(bound, type=api.Pod))
        _CACHE.put_pod(record)
        CoreAllocator(_CACHE, None).free("large")
        _CACHE.remove_pod(record.uid)


def _repeated(value: Any, times: int) -> Any:
    if isinstance(value, dict):
        return value | {f"{key}/{copy}": item for key, item in value.items() for copy in range(times - 1)}
    return ",".join([value] * times) if isinstance(value, str) else value * times


@cache
def _many_nodes() -> list[str]:
    taints = [{"key": "soft", "value": "2", "effect": "PreferNoSchedule"}]
    names = [f"node-{number}" for number in range(_NODES)]
    for name in names:
        source = objects.node(name, 64, "256Gi", labels={"size": name}, taints=taints)
        _CACHE.put_node(read_node(msgspec.convert(source, api.Node)))
    return names


def _places(value: Any) -> Iterator[tuple[Any, Any]]:
    """Every (parent, key or index) in a JSON value, at any depth."""
    if isinstance(value, dict | list):
        keys = value if isinstance(value, dict) else range(len(value))
        for key in keys:
            yield value, key
            yield from _places(value[key])


def _valid_request() -> str:
    requirement = {"key": "size", "operator": "In", "values": ["1"]}
    preference = {
        "weight": 1,
        "preference": {"matchExpressions": [requirement], "matchFields": [requirement]},
    }
    resources = {"requests": {"cpu": "1"}, "limits": {"memory": "1Gi"}}
    pod = objects.pod(
        "web",
        "1500m",
        "1Gi",
        labels={"app": "web", "pod-template-hash": "a"},
        annotations={"plimsoll/strategy": "level", "plimsoll/cpuset": "0-8190", "plimsoll/shared-cpu": "1"},
        devices={"plimsoll/pin-cpu": 1, "nvidia.com/gpu": 1},
        nodeName="",
        overhead={"cpu": "1m"},
        resources=resources,
        initContainers=[
            {"name": "init", "restartPolicy": p, "resources": resources} for p in ("Always", "Never")
        ],
        tolerations=[{"key": "soft", "operator": "Equal", "value": "1"}],
        topologySpreadConstraints=[
            {"topologyKey": "size", "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {}}
        ],
        affinity=preferring("podAntiAffinity", "web")
        | {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [preference]}},
    )
    owner = {"kind": "ReplicaSet", "name": "web-a", "controller": True}
    pod["metadata"] |= {"uid": "1", "creationTimestamp": "2026-01-01T00:00:00Z", "ownerReferences": [owner]}
    pod["status"] = running_since(0) | {"nominatedNodeName": "", "reason": ""}
    taints = [{"key": "soft", "value": "2", "effect": "PreferNoSchedule"}]
    nodes = [objects.node(name, 4, "8Gi", labels={"size": "2"}, taints=taints) for name in ("new", "small")]
    return json.dumps({"Pod": pod, "NodeNames": ["small", "large"], "Nodes": {"items": nodes}})


_VALID_REQUEST = _valid_request()

if __name__ == "__main__":
    warnings.simplefilter("error", RuntimeWarning)
    logging.disable()
    targets = {"quantity": quantity, "body": body, "fields": fields, "sizes": sizes}
    program, target, *flags = sys.argv
    atheris.Setup([program, *flags], targets[target])
    atheris.Fuzz()
