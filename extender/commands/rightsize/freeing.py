"""Which changes to make, and the backtest that says how many nodes they free."""

from dataclasses import dataclass

import numpy as np

from extender.arrays import Flags, Floats
from extender.commands.rightsize.advice import Advice
from extender.commands.rightsize.advisor import Advisor
from extender.commands.rightsize.choosing import (
    fewest_changes,
    first_enough,
    in_order,
    most_cuts,
    nodes_worth_freeing,
)
from extender.scheduler.cache.queries.spare import ScaleDownLimit
from extender.scheduler.pod_info import PodInfo
from extender.scheduler.usage.resources import in_rows
from extender.simulation.backtest.backtest import Backtest
from extender.simulation.backtest.removal import Removal
from extender.simulation.backtest.replay import requests_of

_MORE_TRIES = 2


@dataclass(frozen=True)
class Freeing:
    """The chosen changes, and the simulations that back them."""

    needed: list[tuple[Advice, list[int]]]
    """The chosen changes in order, each with the further nodes that it frees."""
    others: list[Advice]
    more_with_others: int
    """How many more nodes the `others` would free."""
    best: Removal
    """The removal with all the advice, which shows what keeps the rest of the nodes."""
    confirmed: Removal
    """The removal with the chosen changes, as advised from the history's first half alone."""


class _PeerGroup:
    """A group of peer pools: what it would lack without each further node, and what each change saves."""

    def __init__(
        self, backtest: Backtest, group: int, advice: list[Advice], saved: Floats, best: Removal
    ) -> None:
        today, base = backtest.today, backtest.removal
        self.members = today.pools.groups == group
        self._backtest, self._number = backtest, group
        self._size = np.maximum(today.start.allocatable[:, self.members].mean(axis=1), 1)
        self.removable = [node for node in best.gone if self.members[node]]
        # Today's requests have room to lose the nodes that high use kept, so as many others are no gain.
        kept = sum(
            why is ScaleDownLimit.USAGE for node, why in base.unconfirmed.items() if self.members[node]
        )
        if (~backtest.is_spare[self.removable]).sum() <= kept:
            self.removable = [node for node in self.removable if backtest.is_spare[node]]
        self._not_asked_about = sorted(
            {*np.flatnonzero(self.members & ~best.is_present).tolist()} - {*best.gone}
        )
        # What a DaemonSet saves on a node that goes is no help.
        is_per_node = np.array([info.pod.is_per_node for info in today.running], bool)
        helps = saved * (self.members[base.node_of_pod] & ~(is_per_node & ~best.is_present[base.node_of_pod]))
        savings = np.array([helps[:, change.workload.pods].sum(axis=1) for change in advice]).T
        # At the busiest hour there are more replicas than today, and the savings are larger by as much.
        at_peak, total = (
            base.shortfall(group, self.removable) - best.shortfall(group, self.removable),
            savings.sum(axis=1),
        )
        is_comparable = (total > 0) & (at_peak > 0)
        scale = np.where(is_comparable, at_peak / np.maximum(total, 1), 1).clip(0.5, 2)
        self.savings = savings * (scale / self._size)[:, None]

    def shortfall(self, gone: list[int]) -> Floats:
        """What is lacking without the nodes `gone`.

        With none gone, requests need only be no worse than today.
        """
        shortfall: Floats = (
            self._backtest.removal.shortfall(self._number, gone + self._not_asked_about) / self._size
        )
        return shortfall if gone else np.minimum(shortfall, 0)

    def credit(self, chosen: Flags, gone: list[int], by_totals: list[int]) -> dict[int, list[int]]:
        """Put the changes in order, each with the nodes that the totals have room to lose after it.

        Raises count throughout. A node that the totals do not account for goes to the last change.
        """
        order = in_order(self.savings, self.shortfall(gone), chosen & (self.savings > 0).any(axis=0))
        of_raises = np.minimum(self.savings, 0) @ chosen
        so_far = of_raises[:, None] + np.maximum(self.savings[:, order], 0).cumsum(axis=1)
        credited: dict[int, list[int]] = {change: [] for change in order}
        for count, node in enumerate(gone, start=1):
            if order and not self._backtest.is_spare[node]:
                position = first_enough(so_far, self.shortfall(gone[:count])) if node in by_totals else -1
                credited[order[position]].append(node)
        return credited


def free_nodes(backtest: Backtest, advisor: Advisor, nodes: Flags) -> Freeing:
    """Find how many nodes all the advice would free, and then simulate the fewest changes that do so."""
    if not (advice := advisor.from_whole_history()):
        return Freeing([], [], 0, backtest.removal, backtest.removal)
    requests = advisor.requests_with(advice)
    best, saved = backtest.remove_with(requests, nodes), requests_of(backtest.today) - requests
    numbers = np.unique(backtest.today.pools.groups[nodes]).tolist()
    groups = sorted(
        (_PeerGroup(backtest, n, advice, saved, best) for n in numbers),
        key=lambda group: -len(group.removable),
    )
    chosen, targeted = np.array([change.is_a_raise for change in advice]), list[int]()
    for group in groups:
        shortfalls = [
            group.shortfall(group.removable[:count]) for count in range(1, len(group.removable) + 1)
        ]
        most = most_cuts(
            sum(backtest.any_runs_on(workload.pods, group.members) for workload in advisor.workloads)
        )
        target = group.removable[: nodes_worth_freeing(group.savings, shortfalls, chosen, most)]
        # With no node to aim for, cuts only make up for the raises, which all of them together may not do.
        chosen = fewest_changes(group.savings, group.shortfall(target), chosen, None if target else most)
        targeted += target

    def simulate(changes: Flags) -> Removal:
        learned = advisor.from_first_half(advice[change].workload for change in np.flatnonzero(changes))
        return backtest.remove_with(advisor.requests_with(learned), nodes, targeted)

    confirmed = first = (
        simulate(chosen)
        if chosen.any() or len(targeted) > backtest.is_spare[nodes].sum()
        else backtest.removal
    )
    # The totals may have room while a large pod finds none. Then pods that large must be cut too.
    for _ in range(_MORE_TRIES):
        more = chosen | _as_large_as(confirmed.unschedulable, advice, backtest)
        if (
            confirmed is backtest.removal
            or (more == chosen).all()
            or len((again := simulate(more)).gone) <= len(confirmed.gone)
        ):
            break
        chosen, confirmed = more, again
    credited: dict[int, list[int]] = {}
    for group in groups:
        added = group.credit(chosen, [node for node in confirmed.gone if group.members[node]], first.gone)
        credited |= {change: credited.get(change, []) + added_nodes for change, added_nodes in added.items()}
    listed = dict.fromkeys([*credited, *np.flatnonzero(chosen).tolist()])
    by_worth = np.argsort(-sum(group.savings.sum(axis=0) for group in groups), kind="stable").tolist()
    return Freeing(
        [(advice[change], credited.get(change, [])) for change in listed],
        [advice[change] for change in by_worth if not chosen[change]],
        sum(len(group.removable) for group in groups) - len(targeted),
        best,
        confirmed,
    )


def _as_large_as(unschedulable: list[PodInfo], advice: list[Advice], backtest: Backtest) -> Flags:
    """The changes that cut a pod at least as large as an unschedulable one, on its larger resource."""
    node = np.maximum(backtest.today.start.allocatable.mean(axis=1), 1)
    old = np.array([in_rows(change.workload.infos[-1].pod.requests) for change in advice])
    is_cut, picked = np.array([change.pod_requests for change in advice]) < old, np.zeros(len(advice), bool)
    for requests in (np.array(in_rows(info.pod.requests)) for info in unschedulable):
        resource = (requests / node).argmax()
        picked |= is_cut[:, resource] & (old[:, resource] >= requests[resource])
    return picked
