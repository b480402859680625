"""The heap sizes that containers declare in their environment, command or arguments.

That text may hold secrets and is large, so `api.Pod` does not decode it. Commands that list pods read it here
instead, and keep only the sizes, in an annotation of the decoded pod. Nothing writes that to a cluster.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from extender.model import api

HEAPS_ANNOTATION = "plimsoll/declared-heaps"

_HINTS = (b"-Xmx", b"MaxHeapSize", b"MaxRAM", b"GOMEMLIMIT", b"old-space-size", b"old_space_size")
_JAVA_SIZE = re.compile(r"(?:-Xmx|-XX:MaxHeapSize=)(\d{1,15})([kmgtKMGT]?)\b", re.ASCII)
_JAVA_PERCENT = re.compile(r"-XX:MaxRAMPercentage=(\d{1,3}(?:\.\d+)?)?", re.ASCII)
_JAVA_FRACTION = re.compile(r"-XX:MaxRAMFraction=([1-9]\d{0,2})\b", re.ASCII)
_GO_SIZE = re.compile(r"\bGOMEMLIMIT=[\"']?(\d{1,15})(?:([KMGT])iB|B)?\b", re.ASCII)
_NODE_MEBIBYTES = re.compile(r"--max[-_]old[-_]space[-_]size[= ](\d{1,9})\b", re.ASCII)
_REFERENCE = re.compile(r"\$[({]?(\w+)[)}]?")
_LONGEST_VALUE_TO_EXPAND = 64
_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
_LARGEST_SIZE = 2**60


class DeclaredHeap(api.Object):
    """The most that a container's runtime may take for its heap. What is not declared is 0."""

    size: Annotated[int, msgspec.Meta(ge=0, le=_LARGEST_SIZE)] = 0
    """In bytes."""
    percent_of_limit: Annotated[float, msgspec.Meta(ge=0, le=100)] = 0


class _Variable(api.Object):
    name: str = ""
    # A file that was written by hand may have a number where Kubernetes has a string.
    value: Any = None


class _Container(api.Object):
    name: str = ""
    env: list[_Variable] | None = None
    command: list[Any] | None = None
    args: list[Any] | None = None


class _Spec(api.Object):
    containers: list[_Container] | None = None
    init_containers: list[_Container] | None = None


class PodText(api.Object):
    """The parts of a Pod in which a heap may be declared."""

    spec: _Spec | None = None


def may_declare_a_heap(pod_json: bytes) -> bool:
    """A quick test, which spares most pods from being decoded as `PodText`."""
    return any(hint in pod_json for hint in _HINTS)


def with_declared_heaps(pod: api.Pod, text: PodText) -> api.Pod:
    """The pod, annotated with the heaps that `text` declares."""
    spec = text.spec or _Spec()
    containers = [*(spec.containers or ()), *(spec.init_containers or ())]
    heaps = {
        container.name: heap for container in containers if (heap := _heap_of(container)) != DeclaredHeap()
    }
    if not (heaps and pod.metadata):
        return pod
    annotations = (pod.metadata.annotations or {}) | as_annotation(heaps)
    return replace(pod, metadata=replace(pod.metadata, annotations=annotations))


def declared_heaps(metadata: api.Metadata) -> dict[str, DeclaredHeap]:
    """By container name. An annotation that cannot be read declares none."""
    text = (metadata.annotations or {}).get(HEAPS_ANNOTATION)
    try:
        return msgspec.json.decode(text, type=dict[str, DeclaredHeap]) if text else {}
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return {}


def as_annotation(heaps: Mapping[str, DeclaredHeap]) -> dict[str, str]:
    return {HEAPS_ANNOTATION: msgspec.json.encode(heaps).decode()} if heaps else {}


def _heap_of(container: _Container) -> DeclaredHeap:
    """Which of several declarations wins depends on the image, so this takes the largest."""
    if not (container.env or container.command or container.args):
        return DeclaredHeap()
    text = _text_of(container)
    # A percentage that comes from a ConfigMap is not known, and may be anything.
    percents = [float(number or 100) for number in _JAVA_PERCENT.findall(text)]
    percents += [100 / int(number) for number in _JAVA_FRACTION.findall(text)]
    return DeclaredHeap(min(max(_sizes(text), default=0), _LARGEST_SIZE), min(max(percents, default=0), 100))


def _sizes(text: str) -> Iterator[int]:
    for number, unit in [*_JAVA_SIZE.findall(text), *_GO_SIZE.findall(text)]:
        yield int(number) * _UNITS[unit.lower()]
    for number in _NODE_MEBIBYTES.findall(text):
        yield int(number) * _UNITS["m"]


def _text_of(container: _Container) -> str:
    """Its variables, command and arguments, with references such as -Xmx$(HEAP) filled in."""
    values = {
        variable.name: str(variable.value) for variable in container.env or () if variable.value is not None
    }
    words = [f"{name}={value}" for name, value in values.items()]
    words += map(str, [*(container.command or ()), *(container.args or ())])
    short = {name: value for name, value in values.items() if len(value) <= _LONGEST_VALUE_TO_EXPAND}
    return _REFERENCE.sub(lambda match: short.get(match[1], match[0]), " ".join(words))
