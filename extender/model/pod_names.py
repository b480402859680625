"""Finding the workload of a deleted pod from its name alone, which is all that Prometheus has of it."""

import re
from collections.abc import Iterable, Iterator

from extender.model.pod import Pod

# A Deployment puts its template's hash between its name and a pod's suffix, and a CronJob puts the minute.
_MIDDLE = "[b-df-hj-np-tv-xz0-9]"
_GENERATED = re.compile(rf"(.+-){_MIDDLE}{{5,10}}-[a-z0-9]{{5}}")
_TRUNCATED_IN_THE_MIDDLE = re.compile(rf"(.+-){_MIDDLE}{{0,10}}")
_ANY_MIDDLE = re.compile(r"(.+-)([a-z0-9]+)-[a-z0-9]+")
# The API server truncates a long generateName, and then adds a random suffix.
_LONGEST_BASE, _SUFFIX_LENGTH = 58, 5

_NamePattern = tuple[str, str, str]
"""A namespace, the prefix of the names, and the kind of ending that they have."""


class WorkloadsByPodName:
    """A lookup from pod name to workload, which learns the naming patterns from the pods that exist now."""

    def __init__(self, pods: Iterable[Pod]) -> None:
        self.of_existing_pods: dict[str, str] = {}
        """The workload's key for each existing pod, by namespace/name."""
        self._by_pattern: dict[_NamePattern, str | None] = {}
        for pod in pods:
            workload = self.of_existing_pods[pod.key] = pod.workload.key if pod.workload else pod.key
            if not pod.workload:
                continue
            for pattern in _patterns_of_replicas(pod):
                # A pattern that two workloads share identifies neither.
                is_shared = self._by_pattern.get(pattern, workload) != workload
                self._by_pattern[pattern] = None if is_shared else workload

    def get(self, key: str) -> str | None:
        """Return the key of the workload for a pod's namespace/name, or None if it cannot be told."""
        if workload := self.of_existing_pods.get(key):
            return workload
        for pattern in _patterns_matching(key):
            if workload := self._by_pattern.get(pattern):
                return workload
        return None


def _patterns_of_replicas(pod: Pod) -> list[_NamePattern]:
    namespace, _, name = pod.key.partition("/")
    if not pod.owner or pod.owner.parent == pod.owner.controller:
        return [_plain_pattern(namespace, name)]
    generated = namespace, f"{pod.owner.parent.split('/', 2)[2]}-"[:_LONGEST_BASE], "generated"
    if generated in _patterns_matching(pod.key):
        return [generated]
    # A name that no built-in controller generated is matched by the length of its middle part.
    return [generated, *_patterns_by_middle_length(namespace, name)]


def _patterns_matching(key: str) -> Iterator[_NamePattern]:
    namespace, _, name = key.partition("/")
    yield _plain_pattern(namespace, name)
    if match := _GENERATED.fullmatch(name):
        yield namespace, match[1], "generated"
    if len(name) == _LONGEST_BASE + _SUFFIX_LENGTH:
        base = name[:_LONGEST_BASE]
        if match := _TRUNCATED_IN_THE_MIDDLE.fullmatch(base):
            yield namespace, match[1], "generated"
        yield namespace, base, "generated"
    yield from _patterns_by_middle_length(namespace, name)


def _plain_pattern(namespace: str, name: str) -> _NamePattern:
    """A StatefulSet's pod ends in its ordinal, and a DaemonSet's or a Job's in a random suffix."""
    stem, dash, ending = name.rpartition("-")
    if len(name) == _LONGEST_BASE + _SUFFIX_LENGTH and not (
        ending.isdigit() and len(ending) < _SUFFIX_LENGTH
    ):
        stem, ending = name[:_LONGEST_BASE].removesuffix("-"), name[_LONGEST_BASE:]
    kind = "ordinal" if ending.isdigit() and len(ending) < _SUFFIX_LENGTH else f"suffix of {len(ending)}"
    return namespace, stem if dash else name, kind


def _patterns_by_middle_length(namespace: str, name: str) -> list[_NamePattern]:
    match = _ANY_MIDDLE.fullmatch(name)
    return [(namespace, match[1], f"middle of {len(match[2])}")] if match else []
