"""Dividing pods or nodes among queries, so that each query stays within a store's limits."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from math import ceil
from string import ascii_lowercase, digits
from typing import TypeVar

from extender.clients.metrics.prometheus_api import QueryLimitError
from extender.clients.metrics.promql import any_of

PODS_PER_QUERY = 1500
# The most that a query over nodes should read. Prometheus does that in under a minute.
SERIES_PER_QUERY, SAMPLES_PER_QUERY = 40_000, 200_000_000
SHORTEST_SCRAPE_SECONDS = 15
# A pod's name ends in one of these.
_LAST_CHARACTERS = digits + ascii_lowercase

_T = TypeVar("_T")


@dataclass(frozen=True)
class Subset:
    """The series in which a label has one of some values."""

    label: str
    values: tuple[str, ...]
    by_last_character: bool = False
    """Whether the values are only the label's last character, which also selects pods that are gone."""

    @property
    def matcher(self) -> str:
        """The PromQL label matcher, which is empty for all pods."""
        if not self.by_last_character:
            return f"{self.label}=~{any_of(self.values)}"
        if len(self.values) == len(_LAST_CHARACTERS):
            return ""
        return f'{self.label}=~".*[{"".join(self.values)}]"'

    def read(self, query: Callable[[str], Iterable[_T]]) -> list[_T]:
        """Call `query` with the matcher. If that hits a limit, even on its length, read each half."""
        try:
            return list(query(self.matcher))
        except QueryLimitError:
            if len(self.values) == 1:
                raise
        halves = (replace(self, values=self.values[first::2]) for first in (0, 1))
        return [series for half in halves for series in half.read(query)]


ALL_PODS = Subset("pod", tuple(_LAST_CHARACTERS), by_last_character=True)


def pod_subsets(names: Collection[str]) -> list[Subset]:
    """Subsets that hold every possible pod once, and about PODS_PER_QUERY of these pods each."""
    pods_ending_in = Counter(name[-1] for name in names)
    count = min(max(ceil(len(names) / PODS_PER_QUERY), 1), len(_LAST_CHARACTERS))
    groups: list[list[str]] = [[] for _ in range(count)]
    for character in sorted(_LAST_CHARACTERS, key=lambda character: -pods_ending_in[character]):
        smallest = min(groups, key=lambda group: (sum(pods_ending_in[last] for last in group), len(group)))
        smallest.append(character)
    return [replace(ALL_PODS, values=tuple(sorted(group))) for group in groups]


def named_subsets(label: str, values: Iterable[str], size: int) -> Sequence[Subset]:
    """Subsets of at most `size` of the values each."""
    ordered = tuple(sorted(set(values)))
    return [Subset(label, ordered[first : first + size]) for first in range(0, len(ordered), size)]


def nodes_per_query(series_per_node: int, seconds: float) -> int:
    """How many nodes a query may read `seconds` of samples from."""
    series = min(SERIES_PER_QUERY, SAMPLES_PER_QUERY * SHORTEST_SCRAPE_SECONDS / seconds)
    return max(int(series / series_per_node), 1)
