"""kube-scheduler's extender protocol, to and from bytes."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from extender.model import api
from extender.model.errors import BadInputError, reading
from extender.model.node import Node, read_node
from extender.scheduler.extender_args import ExtenderArgs

_T = TypeVar("_T")
# kube-scheduler offers a twentieth of a large cluster, and the largest clusters have 65,000 nodes.
MAX_CANDIDATES = 20_000
# Bounds memory: a JSON value may take a hundred bytes once decoded. A node has a few hundred values.
MAX_VALUES = 1_000_000

_Fields = dict[str, msgspec.Raw]
"""A JSON object whose values have not been decoded yet."""


class Call(msgspec.Struct, frozen=True):
    """A decoded filter or prioritize request."""

    args: ExtenderArgs
    node_items: Mapping[str, msgspec.Raw] | None
    """If the request had `Nodes`: the JSON of each node, by name, to be sent back unchanged."""


class _RawArgs(msgspec.Struct, rename="pascal", forbid_unknown_fields=True):
    pod: api.Pod | None = None
    node_names: list[str] | None = None
    nodes: _Fields | None = None


_decode_exact_keys = msgspec.json.Decoder(_RawArgs).decode


def decode_call(body: bytes) -> Call:
    """Decode the body of a filter or prioritize request, or raise `BadInputError`."""
    with reading("the request"):
        _check_value_count(body)
        raw = _decode_args(body)
        names = raw.node_names
        if raw.pod is None:
            raise BadInputError("Pod is missing")
        _check_candidate_count(names)
        if names is None and raw.nodes is None:
            raise BadInputError("it has neither Nodes nor NodeNames")
        nodes: list[Node] = []
        node_items = None
        if raw.nodes is not None and not names:
            items = _decode_field(_lower_case_keys(raw.nodes), "items", list[msgspec.Raw]) or []
            _check_candidate_count(items)
            nodes = [_decode_node(index, item) for index, item in enumerate(items)]
            names = [node.name for node in nodes]
            node_items = dict(zip(names, items, strict=True))
        if names and not all(names):
            raise BadInputError("NodeNames has an empty name")
        with reading("Pod"):
            return Call(ExtenderArgs.about(raw.pod, names or [], nodes), node_items)


def decode_binding(body: bytes) -> tuple[str, str]:
    """The pod's UID and the node's name, from the body of a bind request."""
    with reading("the request"):
        _check_value_count(body)
        fields = _top_level_fields(body)
        uid = _decode_field(fields, "PodUID", str)
        node = _decode_field(fields, "Node", str)
        if not uid:
            raise BadInputError("PodUID is missing")
        if not node:
            raise BadInputError("Node is missing")
        return uid, node


def encode_filter_reply(call: Call, passed: Sequence[str], refused: Mapping[str, str]) -> bytes:
    """An ExtenderFilterResult. `refused` has the reason for each node that did not pass."""
    # Reply in the form of the request. If it had `Nodes`, a reply with names alone would reject every node.
    items = call.node_items
    passed = list(dict.fromkeys(passed))
    # Events group identical reasons, so the reasons hold no figures. They are sent as unresolvable because
    # preemption cannot help with a node that an extender refused.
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
    """A HostPriorityList in the request's order, which is empty if there are no scores."""
    if not scores:
        return b"[]"
    names = dict.fromkeys(call.args.names)
    return msgspec.json.encode([{"Host": name, "Score": scores[name]} for name in names])


def encode_error(reason: str | None) -> bytes:
    """A reply with only `Error`, which is empty on success. kube-scheduler shows it in the pod's Event."""
    return msgspec.json.encode({"Error": f"Plimsoll: {reason}" if reason else ""})


def _decode_args(body: bytes) -> _RawArgs:
    try:
        return _decode_exact_keys(body)
    except msgspec.DecodeError:
        # The slower way accepts keys in any case, and names the field that is at fault.
        fields = _top_level_fields(body)
        return _RawArgs(
            pod=_decode_field(fields, "Pod", api.Pod),
            node_names=_decode_field(fields, "NodeNames", list[str]),
            nodes=_decode_field(fields, "Nodes", _Fields),
        )


def _check_value_count(body: bytes) -> None:
    if len(body) > MAX_VALUES and body.count(b",") + body.count(b"{") > MAX_VALUES:
        raise BadInputError(f"it has more than {MAX_VALUES:,} values; send node names, with nodeCacheCapable")


def _check_candidate_count(candidates: Sequence[object] | None) -> None:
    if candidates and len(candidates) > MAX_CANDIDATES:
        raise BadInputError(f"it has more than {MAX_CANDIDATES:,} candidates")


def _top_level_fields(body: bytes) -> _Fields:
    return _lower_case_keys(msgspec.json.decode(body.decode(json.detect_encoding(body)), type=_Fields))


def _lower_case_keys(fields: _Fields) -> _Fields:
    # Go matches keys in any case, and old schedulers write them in lower case.
    return {key.lower(): value for key, value in fields.items()}


def _decode_field(fields: _Fields, key: str, kind: type[_T]) -> _T | None:
    nullable: Any = kind | None
    with reading(key):
        value: _T | None = msgspec.json.decode(fields.get(key.lower(), b"null"), type=nullable)
    return value


def _decode_node(index: int, item: msgspec.Raw) -> Node:
    with reading(f"Nodes.items[{index}]"):
        return read_node(msgspec.json.decode(item, type=api.Node))
