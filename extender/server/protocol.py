"""kube-scheduler's extender protocol, to and from bytes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from extender.model import api
from extender.model.errors import BadInputError, reading
from extender.model.node import Node, read_node
from extender.scheduler.extender_args import ExtenderArgs

_T = TypeVar("_T")
# kube-scheduler offers a twentieth of a large cluster, and the largest clusters have 65,000 nodes.
MAX_CANDIDATES = 20_000
# Each value may take a hundred bytes once it is read. A node has a few hundred of them.
MAX_VALUES = 1_000_000

_Fields = dict[str, msgspec.Raw]


@dataclass(frozen=True)
class Call:
    question: ExtenderArgs
    node_items: Mapping[str, msgspec.Raw] | None
    """If it came with `Nodes`: each one's bytes, to be sent back untouched."""


class _Arguments(msgspec.Struct, rename="pascal", forbid_unknown_fields=True):
    pod: api.Pod | None = None
    node_names: list[str] | None = None
    nodes: _Fields | None = None


_decode_as_kube_scheduler_writes = msgspec.json.Decoder(_Arguments).decode


def decode_call(body: bytes) -> Call:
    with reading("the request"):
        _require_few_values(body)
        pod, names, node_list = msgspec.structs.astuple(_arguments(body))
        if pod is None:
            raise BadInputError("Pod is missing")
        _require_few_enough(names)
        if names is None and node_list is None:
            raise BadInputError("it has neither Nodes nor NodeNames")
        nodes: list[Node] = []
        node_items = None
        if node_list is not None and not names:
            items = _field(_any_case(node_list), "items", list[msgspec.Raw]) or []
            _require_few_enough(items)
            nodes = [_node(index, item) for index, item in enumerate(items)]
            names = [node.name for node in nodes]
            node_items = dict(zip(names, items, strict=True))
        if "" in (names or ()):
            raise BadInputError("NodeNames has an empty name")
        with reading("Pod"):
            return Call(ExtenderArgs.about(pod, names or [], nodes), node_items)


def decode_binding(body: bytes) -> tuple[str, str]:
    """The pod's UID and the node."""
    with reading("the request"):
        _require_few_values(body)
        fields = _top_level(body)
        uid, node = _field(fields, "PodUID", str), _field(fields, "Node", str)
        if not uid or not node:
            raise BadInputError(f"{'Node' if uid else 'PodUID'} is missing")
        return uid, node


def encode_filter_reply(call: Call, passed: Sequence[str], refused: Mapping[str, str]) -> bytes:
    """In the form that we were asked in: names alone, to a `Nodes` request, would reject every node."""
    items, passed = call.node_items, list(dict.fromkeys(passed))
    # Events group identical reasons, so these hold no figures. Preemption cannot help with an extender's.
    reasons = {name: f"Plimsoll: {reason}" for name, reason in refused.items()}
    return msgspec.json.encode(
        {
            "Nodes": None if items is None else {"items": [items[name] for name in passed]},
            "NodeNames": passed if items is None else None,
            "FailedNodes": {},
            "FailedAndUnresolvableNodes": reasons,
            "Error": "",
        }
    )


def encode_scores(call: Call, scores: Mapping[str, int]) -> bytes:
    names = dict.fromkeys(call.question.names if scores else ())
    return msgspec.json.encode([{"Host": name, "Score": scores[name]} for name in names])


def encode_error(reason: str | None) -> bytes:
    """A call that was understood, and failed or did not. kube-scheduler shows this in the pod's event."""
    return msgspec.json.encode({"Error": f"Plimsoll: {reason}" if reason else ""})


def _arguments(body: bytes) -> _Arguments:
    try:
        return _decode_as_kube_scheduler_writes(body)
    except msgspec.DecodeError:
        # Reading it twice over allows keys in any case, and names the one that is at fault.
        fields = _top_level(body)
        pod, names = _field(fields, "Pod", api.Pod), _field(fields, "NodeNames", list[str])
        return _Arguments(pod, names, _field(fields, "Nodes", _Fields))


def _require_few_values(body: bytes) -> None:
    if len(body) > MAX_VALUES and body.count(b",") + body.count(b"{") > MAX_VALUES:
        raise BadInputError(f"it has more than {MAX_VALUES:,} values; send node names, with nodeCacheCapable")


def _require_few_enough(candidates: Sequence[object] | None) -> None:
    if len(candidates or ()) > MAX_CANDIDATES:
        raise BadInputError(f"it has more than {MAX_CANDIDATES:,} candidates")


def _top_level(body: bytes) -> _Fields:
    return _any_case(msgspec.json.decode(body.decode(json.detect_encoding(body)), type=_Fields))


def _any_case(fields: _Fields) -> _Fields:
    """Go matches keys in any case, and old schedulers write them in lower case."""
    return {key.lower(): value for key, value in fields.items()}


def _field(fields: _Fields, key: str, kind: type[_T]) -> _T | None:
    nullable: Any = kind | None
    with reading(key):
        value: _T | None = msgspec.json.decode(fields.get(key.lower(), b"null"), type=nullable)
    return value


def _node(index: int, item: msgspec.Raw) -> Node:
    with reading(f"Nodes.items[{index}]"):
        return read_node(msgspec.json.decode(item, type=api.Node))
