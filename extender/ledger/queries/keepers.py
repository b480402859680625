"""Which nodes their autoscaler would not remove, however empty they were, and what keeps each."""

import numpy as np

from extender.arrays import Flags
from extender.ledger.state import ClusterState
from extender.model.autoscalers import KEEP_NODE_ANNOTATIONS, Cause
from extender.model.node import Node
from extender.model.pod import Pod
from extender.results import Result


class Keeper(Result):
    cause: Cause
    pod: str | None = None
    name: str | None = None
    """This names the budgets, or the node's annotation."""
    freed_by: str | None = None
    """With this annotation, the pod would let the node go."""


def kept_nodes(state: ClusterState, now: float) -> Flags:
    nodes, pods = state.nodes, state.pods
    (blocking,) = pods.blocks_until.max(axis=(0, 1)).nonzero()
    has_budget = np.minimum(pods.budgets.count[pods.label_set[blocking]], 1)
    until = pods.blocks_until[nodes.autoscaler[pods.node[blocking]], has_budget, blocking]
    is_kept: Flags = nodes.is_kept.copy()
    is_kept[pods.node[blocking[until > now]]] = True
    is_kept[
        pods.node[pods.budgets.refuse(pods.label_set, now) & ~(pods.is_per_node | pods.is_terminating)]
    ] = True
    return is_kept


def keeper_of(state: ClusterState, column: int, now: float) -> Keeper | None:
    node: Node = state.nodes.records[column]
    if node.is_kept:
        return Keeper(Cause.NODE_ANNOTATION, name=KEEP_NODE_ANNOTATIONS[node.autoscaler])
    pods = sorted(state.pods.records[state.pods.node == column], key=lambda pod: (not pod.is_floor, pod.key))
    return next(filter(None, (_as_keeper(state, pod, node, now) for pod in pods)), None)


def _as_keeper(state: ClusterState, pod: Pod, node: Node, now: float) -> Keeper | None:
    budgets = state.pods.budgets.selecting(pod.labels)
    for block in pod.blocks:
        if block.autoscaler is node.autoscaler and block.until > now and bool(budgets) in block.has_budget:
            return Keeper(block.cause, pod.key, freed_by=block.cause.lifted_by)
    if pod.is_evictable and (len(budgets) > 1 or (budgets and budgets[0].blocks_from <= now)):
        cause = Cause.SEVERAL_BUDGETS if len(budgets) > 1 else Cause.SPENT_BUDGET
        return Keeper(cause, pod.key, ", ".join(sorted(each.name for each in budgets)))
    return None
