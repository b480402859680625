"""Which pool each node is in, and the strategy of each pool."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from extender.arrays import Flags, Ints
from extender.model.node import Node
from extender.model.pod import Pod
from extender.model.pools import STRATEGY_LABEL, PoolName, are_open, may_name_pools, pool_of
from extender.scheduler.scoring.policy import strategy_named
from extender.scheduler.strategy import Strategy


@dataclass(frozen=True)
class Pools:
    """The cluster's pools, numbered in order of name. Pool 0 is for the columns that have no known node."""

    names: list[str]
    """Indexed by pool."""
    aliases: list[PoolName]
    """Indexed by pool: its short and its full name."""
    strategies: list[Strategy]
    """Indexed by pool."""
    frees_nodes: Flags
    """Indexed by pool: whether its strategy tries to empty nodes."""
    pool_by_column: Ints
    """Indexed by node column: the number of the node's pool."""
    accepts_pods: Flags
    """Indexed by node column: whether it accepts the pods that its pool does. A cordoned node does not."""
    labels: Sequence[str]
    """The first of these labels that a node has names its pool."""

    @classmethod
    def of(cls, nodes: Sequence[Node | None], labels: Sequence[str], default: Strategy) -> "Pools":
        """Group the nodes into pools. `nodes` is indexed by column, and `default` is the default strategy."""
        members: defaultdict[PoolName, dict[int, Node]] = defaultdict(dict)
        for column, node in enumerate(nodes):
            if node:
                members[pool_of(node, labels)][column] = node
        short_name_counts = Counter(pool.short for pool in members)
        by_name = {"": PoolName("", "")}
        for pool in members:
            is_unique = short_name_counts[pool.short] == 1
            by_name[pool.short if is_unique else pool.full] = pool

        names = sorted(by_name)
        strategies = []
        pool_by_column = np.zeros(len(nodes), np.intp)
        accepts_pods = np.zeros(len(nodes), bool)
        for number, name in enumerate(names):
            node_by_column = members[by_name[name]]
            columns, pool_nodes = list(node_by_column), list(node_by_column.values())
            pool_by_column[columns] = number
            accepts_pods[columns] = are_open(pool_nodes)
            strategies.append(_majority_strategy(pool_nodes, default))
        aliases = [by_name[name] for name in names]
        frees_nodes = np.array([strategy.frees_nodes for strategy in strategies])
        return cls(names, aliases, strategies, frees_nodes, pool_by_column, accepts_pods, labels)

    def named(self, name: str) -> list[int]:
        """The numbers of the pools with this name. A short name stands for every pool that has it."""
        return [number for number, aliases in enumerate(self.aliases) if number and name in aliases]

    def strategy_of(self, column: int) -> Strategy:
        """The strategy of the pool of the node in this column."""
        strategy: Strategy = self.strategies[self.pool_by_column[column]]
        return strategy

    def strategies_among(self, columns: Ints) -> set[Strategy]:
        """The strategies of the nodes' pools, or the default if none of the nodes is known."""
        present = np.bincount(self.pool_by_column[columns]).nonzero()[0].tolist()
        return {self.strategies[pool] for pool in present if pool} or {self.strategies[0]}


def _majority_strategy(nodes: Sequence[Node], default: Strategy) -> Strategy:
    """The strategy that most of the labelled nodes name, so that a new node need not have the label."""
    labelled = [strategy_named(node.labels.get(STRATEGY_LABEL)) for node in nodes]
    counts = Counter(strategy for strategy in labelled if strategy)
    return max(sorted(counts), key=counts.__getitem__, default=default)


def most_selected_label(pods: Sequence[Pod]) -> str | None:
    """The node label that the most replicas select nodes by, if there is one.

    Where the provider does not label its pools, users do, and their workloads select nodes by that label.
    """
    replica_needs = [pod.needs for pod in pods if pod.needs and pod.owner and pod.owner.replicated]
    replicas_by_digest = Counter(needs.digest for needs in replica_needs)
    distinct_needs = {needs.digest: needs for needs in replica_needs}
    replicas_by_label = Counter[str]()
    for digest, needs in distinct_needs.items():
        for label in set(needs.labels_selected_by()):
            if may_name_pools(label):
                replicas_by_label[label] += replicas_by_digest[digest]
    return max(sorted(replicas_by_label), key=replicas_by_label.__getitem__, default=None)
