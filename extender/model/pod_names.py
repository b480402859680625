"""Telling the workload of a pod that has gone, from its name alone."""

import re
from collections.abc import Iterable, Iterator

from extender.model.pod import Pod

# A Deployment puts its template's hash between its name and a pod's suffix, and a CronJob puts the minute.
_MIDDLE = "[b-df-hj-np-tv-xz0-9]"
_GENERATED = re.compile(rf"(.+-){_MIDDLE}{{5,10}}-[a-z0-9]{{5}}")
_CUT_IN_THE_MIDDLE = re.compile(rf"(.+-){_MIDDLE}{{0,10}}")
_ANY_MIDDLE = re.compile(r"(.+-)([a-z0-9]+)-[a-z0-9]+")
# The API server cuts a long name to the first length, and then adds its suffix.
_LONGEST_BASE, _SUFFIX = 58, 5

_Shape = tuple[str, str, str]
"""This has a namespace, how the names begin, and what kind of ending they have."""


class WorkloadsByPodName:
    """It learns how each workload's pods are named from those that run today."""

    def __init__(self, pods: Iterable[Pod]) -> None:
        self.of_todays: dict[str, str] = {}
        self._by_shape: dict[_Shape, str | None] = {}
        for pod in pods:
            workload = self.of_todays[pod.key] = pod.workload.key if pod.workload else pod.key
            for shape in _shapes_of_siblings(pod) if pod.workload else ():
                # A shape that two workloads have tells neither.
                self._by_shape[shape] = workload if self._by_shape.get(shape, workload) == workload else None

    def get(self, key: str) -> str | None:
        """`key` is namespace/name."""
        return self.of_todays.get(key) or next(filter(None, map(self._by_shape.get, _shapes(key))), None)


def _shapes_of_siblings(pod: Pod) -> list[_Shape]:
    namespace, _, name = pod.key.partition("/")
    if not pod.owner or pod.owner.parent == pod.owner.controller:
        return [_plain(namespace, name)]
    generated = namespace, f"{pod.owner.parent.split('/', 2)[2]}-"[:_LONGEST_BASE], "generated"
    # A pod that no controller of Kubernetes' own has named is matched by the length of its middle.
    return [generated, *(() if generated in _shapes(pod.key) else _by_length(namespace, name))]


def _shapes(key: str) -> Iterator[_Shape]:
    namespace, _, name = key.partition("/")
    yield _plain(namespace, name)
    is_cut, base = len(name) == _LONGEST_BASE + _SUFFIX, name[:_LONGEST_BASE]
    for match in filter(None, [_GENERATED.fullmatch(name), _CUT_IN_THE_MIDDLE.fullmatch(base * is_cut)]):
        yield namespace, match[1], "generated"
    if is_cut:
        yield namespace, base, "generated"
    yield from _by_length(namespace, name)


def _plain(namespace: str, name: str) -> _Shape:
    """A StatefulSet's pod ends in its ordinal, and a DaemonSet's or a Job's in a random suffix."""
    stem, dash, ending = name.rpartition("-")
    if len(name) == _LONGEST_BASE + _SUFFIX and not (ending.isdigit() and len(ending) < _SUFFIX):
        stem, ending = name[:_LONGEST_BASE].removesuffix("-"), name[_LONGEST_BASE:]
    kind = "ordinal" if ending.isdigit() and len(ending) < _SUFFIX else f"suffix of {len(ending)}"
    return namespace, stem if dash else name, kind


def _by_length(namespace: str, name: str) -> list[_Shape]:
    match = _ANY_MIDDLE.fullmatch(name)
    return [(namespace, match[1], f"middle of {len(match[2])}")] if match else []
