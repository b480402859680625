"""Fuzz the quantity parser and the request decoder with atheris: `python -m tools.fuzz TARGET [FLAGS]`.

Input must be answered or refused with a BadInputError. Anything else stops the run and saves the input.
"""

import json
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import atheris

with atheris.instrument_imports(include=["extender"]):
    from extender.cluster.snapshot import load_snapshot
    from extender.ledger.load import UsageRules
    from extender.model.errors import BadInputError
    from extender.model.quantity import nano_units
    from extender.placement.policy import Policy
    from extender.sandbox import objects
    from extender.sandbox.kubelet import running_since
    from extender.scheduling import Scheduler
    from extender.scheduling.pinning import Pinner
    from extender.web.verbs import Verbs

_LEDGER = load_snapshot(Path(__file__).parent.parent / "examples/cluster.yaml", UsageRules(), True)
_ROUTES = Verbs(Scheduler(_LEDGER, Policy()), Pinner(_LEDGER, None, lambda *_: None)).by_route()
_ODD: list[Any] = [None, "", [], {}, [{}], 0, -1, 2**63, 1e308, True, "\ud800", "7Ei", "1n", "Gt", "pack"]
_ODD += ["0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59.999999999Z", "Always", "Failed", "StatefulSet"]


def quantity(data: bytes) -> None:
    with suppress(BadInputError):
        amount = nano_units(data.decode(errors="replace"))
        assert amount >= 0
        assert len(str(amount)) > 27 or nano_units(f"{amount}n") == amount


def body(data: bytes) -> None:
    for verb in _ROUTES.values():
        with suppress(BadInputError):
            json.loads(verb(data)[1])


def fields(data: bytes) -> None:
    """Random bytes seldom get past the JSON decoder, so this changes the values of a sound request."""
    provider = atheris.FuzzedDataProvider(data)
    request = json.loads(_SOUND)
    if provider.ConsumeBool():
        del request["NodeNames"]
    for holder, key in [provider.PickValueInList(list(_places(request))) for _ in range(4)]:
        odd = provider.ConsumeBool()
        holder[key] = provider.PickValueInList(_ODD) if odd else provider.ConsumeUnicode(12)
    body(json.dumps(request).encode())


def _places(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


def _sound_request() -> str:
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
        annotations={"plimsoll/strategy": "level", "plimsoll/cpuset": "0-1"},
        devices={"plimsoll/pin-cpu": 1, "nvidia.com/gpu": 1},
        nodeName="",
        overhead={"cpu": "1m"},
        resources=resources,
        initContainers=[{"name": "init", "restartPolicy": "Never", "resources": resources}],
        tolerations=[{"key": "soft", "operator": "Equal", "value": "1"}],
        topologySpreadConstraints=[
            {"topologyKey": "size", "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {}}
        ],
        affinity=objects.preferring("podAntiAffinity", "web")
        | {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [preference]}},
    )
    owner = {"kind": "ReplicaSet", "name": "web-a", "controller": True}
    pod["metadata"] |= {"uid": "1", "creationTimestamp": "2026-01-01T00:00:00Z", "ownerReferences": [owner]}
    pod["status"] = running_since(0) | {"nominatedNodeName": "", "reason": ""}
    taints = [{"key": "soft", "value": "2", "effect": "PreferNoSchedule"}]
    nodes = [objects.node(name, 4, "8Gi", labels={"size": "2"}, taints=taints) for name in ("new", "small")]
    return json.dumps({"Pod": pod, "NodeNames": ["small", "large"], "Nodes": {"items": nodes}})


_SOUND = _sound_request()

if __name__ == "__main__":
    warnings.simplefilter("error", RuntimeWarning)
    logging.disable()
    atheris.Setup(
        [sys.argv[0], *sys.argv[2:]], {f.__name__: f for f in (quantity, body, fields)}[sys.argv[1]]
    )
    atheris.Fuzz()
