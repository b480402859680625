"""The clusters, and the ways of sizing their requests and nodes that are compared."""

from dataclasses import dataclass, replace
from enum import Enum

from benchmarks.traces.autoscaled import POOLS
from benchmarks.traces.scenario import SCENARIOS, Fleet

_TYPICAL = replace(POOLS["large"], title="Typical", ratios=SCENARIOS["typical"].ratios)
CLUSTERS = {
    "typical": _TYPICAL,
    # Requests that cover every spike of memory can need several times as many nodes.
    "spiky": replace(
        _TYPICAL,
        title="With Bitbrains' spiky memory",
        dataset="bitbrains",
        cpu_dataset="google",
        fleet=Fleet(2 * _TYPICAL.fleet.shapes),
    ),
}


class SizingMethod(Enum):
    """Where the new requests come from. Each value is the text for the tables."""

    NONE = "no change"
    ADVICE = "the default advice"
    LEAN = "`--memory-percentile 99 --headroom 5%`, renewed daily"
    KRR = "KRR's formula"
    VPA = "VPA's formula"


@dataclass(frozen=True)
class Case:
    """One row of a table."""

    cluster: str
    """A key of `CLUSTERS`."""
    sizing: SizingMethod
    is_on_shape: bool = False
    """Whether the pods move to the node shape that the default advice recommends, if it recommends one."""
    is_plimsoll: bool = False
    """Whether Plimsoll runs, with `shrink`, `--watch` and a floor. Otherwise the default scheduler does."""

    @property
    def name(self) -> str:
        """The name under which its results are saved."""
        scheduler = "plimsoll" if self.is_plimsoll else "default"
        nodes = "shape" if self.is_on_shape else "same"
        return f"{self.cluster}-{self.sizing.name.lower()}-{nodes}-{scheduler}"


def baseline(cluster: str) -> Case:
    return Case(cluster, SizingMethod.NONE)


def with_advice(cluster: str, is_on_shape: bool) -> Case:
    return Case(cluster, SizingMethod.ADVICE, is_on_shape, is_plimsoll=True)


def _under_plimsoll(cluster: str) -> list[Case]:
    return [baseline(cluster), with_advice(cluster, False), with_advice(cluster, True)]


def _under_the_default_scheduler(cluster: str) -> list[Case]:
    return [
        Case(cluster, sizing, is_on_shape)
        for is_on_shape in (False, True)
        for sizing in (SizingMethod.ADVICE, SizingMethod.KRR, SizingMethod.VPA)
    ]


GROUPS = {
    "typical": [*_under_plimsoll("typical"), Case("typical", SizingMethod.LEAN, True, is_plimsoll=True)],
    "typical-others": [*_under_the_default_scheduler("typical"), Case("typical", SizingMethod.LEAN, True)],
    "spiky": _under_plimsoll("spiky"),
    "spiky-others": _under_the_default_scheduler("spiky"),
}
"""Every seed of one group is played before the next group. The cases of a group share a cluster."""
