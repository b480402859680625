"""The cache's nodes in their pools."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from extender.arrays import Flags, Ints
from extender.model.node import Node
from extender.model.pod import Pod
from extender.model.pools import STRATEGY_LABEL, PoolName, are_open, may_name_pools, pool_of
from extender.scheduler.scoring.policy import Strategy, strategy_named


@dataclass(frozen=True)
class Pools:
    """Pools are numbered in order of name. Pool 0 is for the columns that hold no known node."""

    names: list[str]
    aliases: list[PoolName]
    strategies: list[Strategy]
    frees_nodes: Flags
    """This and the three before it go by pool. The rest go by the columns of the table of nodes."""
    of_node: Ints
    is_open: Flags
    labels: Sequence[str]
    """The first of these that a node has names its pool."""

    @classmethod
    def of(cls, nodes: Sequence[Node | None], labels: Sequence[str], default: Strategy) -> "Pools":
        """A pool has the strategy that most of its nodes' labels name, so a new node need not have one."""
        members: defaultdict[PoolName, dict[int, Node]] = defaultdict(dict)
        for column, node in enumerate(nodes):
            if node:
                members[pool_of(node, labels)][column] = node
        uses = Counter(each.short for each in members)
        by_name = {"": PoolName("", "")} | {p.short if uses[p.short] == 1 else p.full: p for p in members}
        names, strategies = sorted(by_name), []
        of_node, is_open = np.zeros(len(nodes), np.intp), np.zeros(len(nodes), bool)
        for number, name in enumerate(names):
            own = members[by_name[name]]
            of_node[list(own)], is_open[list(own)] = number, are_open(list(own.values()))
            votes = Counter(
                filter(None, (strategy_named(n.labels.get(STRATEGY_LABEL)) for n in own.values()))
            )
            strategies.append(max(sorted(votes), key=votes.__getitem__, default=default))
        frees_nodes = np.array([strategy.frees_nodes for strategy in strategies])
        return cls(
            names, [by_name[name] for name in names], strategies, frees_nodes, of_node, is_open, labels
        )

    def named(self, name: str) -> list[int]:
        """A short name stands for every pool that has it."""
        return [number for number, aliases in enumerate(self.aliases) if number and name in aliases]

    def strategy_of(self, column: int) -> Strategy:
        strategy: Strategy = self.strategies[self.of_node[column]]
        return strategy

    def strategies_among(self, columns: Ints) -> set[Strategy]:
        present = np.bincount(self.of_node[columns]).nonzero()[0].tolist()
        return {self.strategies[pool] for pool in present if pool} or {self.strategies[0]}


def label_most_selected_by(pods: Sequence[Pod]) -> str | None:
    """Where no provider labels its pools, their users have, and replicas select nodes by that label."""
    replicas = [pod.needs for pod in pods if pod.needs and pod.owner and pod.owner.replicated]
    counts, votes = Counter(needs.digest for needs in replicas), Counter[str]()
    for digest, needs in {needs.digest: needs for needs in replicas}.items():
        votes.update(dict.fromkeys(filter(may_name_pools, needs.labels_selected_by()), counts[digest]))
    return max(sorted(votes), key=votes.__getitem__, default=None)
