"""How full a scheduler left each node."""

from collections import Counter
from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from extender.commands.demo.output import ClusterLoad, NodeLoad
from extender.commands.demo.sandbox.objects import Json
from extender.model import api
from extender.model.node import read_node
from extender.model.pod import read_pod
from extender.model.quantity import CPU, MEMORY, Amounts
from extender.scheduler.usage.spread import Spread, spread_of


def requests_of(pod: Json) -> Amounts:
    return read_pod(msgspec.convert(pod, api.Pod)).requests


def levels(
    nodes: Sequence[Json], bound: Sequence[Json], load_of: Callable[[Json], Amounts] = requests_of
) -> ClusterLoad:
    """Sum `load_of` over the bound pods of each node, as a percentage of the node's allocatable."""
    sizes = {node.name: node.allocatable for node in map(read_node, msgspec.convert(nodes, list[api.Node]))}
    loads = {name: Counter[str]() for name in sizes}
    pods = Counter(pod["spec"]["nodeName"] for pod in bound)
    for pod in bound:
        loads[pod["spec"]["nodeName"]].update(load_of(pod))
    rows = [
        NodeLoad(
            name=name,
            cores=size[CPU] / 1000,
            memory_gib=size[MEMORY] / 2**30,
            pods=pods[name],
            cpu=100 * loads[name][CPU] / size[CPU],
            memory=100 * loads[name][MEMORY] / size[MEMORY],
        )
        for name, size in sizes.items()
    ]
    return ClusterLoad(rows, _spread([row.cpu for row in rows]), _spread([row.memory for row in rows]))


def _spread(percents: list[float]) -> Spread:
    """The spread over all nodes, taken as one pool."""
    return spread_of(np.array(percents) / 100, np.zeros(len(percents), np.intp)) or Spread(0, 0)
