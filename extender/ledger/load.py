"""What a pod counts for on its node. This is the one place that would take measured usage."""

import numpy as np

from extender.ledger.nodes import NodeTable
from extender.ledger.pods import PodTable
from extender.placement.candidates import Floats, Ints


def counted(pods: PodTable, columns: Ints) -> Floats:
    return pods.assumed[:, columns]


def sum_by(groups: Ints, amounts: Floats, length: int) -> Floats:
    return np.array([np.bincount(groups, row, length) for row in amounts], dtype=float)


def recount(nodes: NodeTable, pods: PodTable, node_columns: list[int]) -> None:
    """Sum these nodes afresh from their pods, so that no error can build up."""
    columns = pods.on_nodes(node_columns)
    place = np.searchsorted(node_columns, pods.node[columns])
    load, held = counted(pods, columns), pods.held[columns]
    nodes.usage[:, node_columns] = sum_by(place, load * ~held, len(node_columns))
    nodes.held[:, node_columns] = sum_by(place, load * held, len(node_columns))
