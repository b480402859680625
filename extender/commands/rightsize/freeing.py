"""Which changes to make, and the backtest that says how many nodes they free."""

from dataclasses import dataclass

import numpy as np

from extender.arrays import Flags, Floats
from extender.commands.rightsize.advice import Advice
from extender.commands.rightsize.advisor import Advisor
from extender.commands.rightsize.choosing import fewest, first_enough, in_order, most_cuts, worthwhile
from extender.scheduler.cache.queries.spare import Limit
from extender.scheduler.pod_info import PodInfo
from extender.scheduler.usage.resources import in_rows
from extender.simulation.backtest.backtest import Backtest
from extender.simulation.backtest.removal import Removal
from extender.simulation.backtest.replay import requests_of

_MORE_TRIES = 2


@dataclass(frozen=True)
class Freeing:
    needed: list[tuple[Advice, list[int]]]
    """These are in order, each with the nodes that it adds to those which could go."""
    others: list[Advice]
    more_with_others: int
    best: Removal
    """This has all the advice, and so shows what keeps the rest of the nodes."""
    proof: Removal
    """Its pods have the requests that the first half alone would have given."""


class _Group:
    """This says how far some peers are from doing without each further node, and what each change gives."""

    def __init__(
        self, backtest: Backtest, group: int, advice: list[Advice], saved: Floats, best: Removal
    ) -> None:
        today, base = backtest.today, backtest.removal
        self.members = today.pools.groups == group
        self._backtest, self._number = backtest, group
        self._size = np.maximum(today.start.allocatable[:, self.members].mean(axis=1), 1)
        self.could_go = [node for node in best.gone if self.members[node]]
        # Today's requests have room to lose the nodes that heat kept, so as many others are no gain.
        kept = sum(why is Limit.USAGE for node, why in base.unconfirmed.items() if self.members[node])
        if (~backtest.is_spare[self.could_go]).sum() <= kept:
            self.could_go = [node for node in self.could_go if backtest.is_spare[node]]
        self._not_asked_about = sorted(
            {*np.flatnonzero(self.members & ~best.is_present).tolist()} - {*best.gone}
        )
        # What a DaemonSet saves on a node that goes is no help.
        is_per_node = np.array([each.pod.is_per_node for each in today.running], bool)
        helps = saved * (self.members[base.homes] & ~(is_per_node & ~best.is_present[base.homes]))
        savings = np.array([helps[:, each.subject.pods].sum(axis=1) for each in advice]).T
        # At the busiest hour there are more replicas than today, and the savings are larger by as much.
        at_peak, total = (
            base.short(group, self.could_go) - best.short(group, self.could_go),
            savings.sum(axis=1),
        )
        is_comparable = (total > 0) & (at_peak > 0)
        scale = np.where(is_comparable, at_peak / np.maximum(total, 1), 1).clip(0.5, 2)
        self.savings = savings * (scale / self._size)[:, None]

    def short(self, gone: list[int]) -> Floats:
        """With no node gone, the requests need only be no worse than today's."""
        short: Floats = self._backtest.removal.short(self._number, gone + self._not_asked_about) / self._size
        return short if gone else np.minimum(short, 0)

    def credit(self, chosen: Flags, gone: list[int], by_totals: list[int]) -> dict[int, list[int]]:
        """Put the changes in order, each with the nodes that the totals have room to lose after it.

        Raises count throughout. A node that the totals do not account for goes to the last change.
        """
        order = in_order(self.savings, self.short(gone), chosen & (self.savings > 0).any(axis=0))
        of_raises = np.minimum(self.savings, 0) @ chosen
        so_far = of_raises[:, None] + np.maximum(self.savings[:, order], 0).cumsum(axis=1)
        credited: dict[int, list[int]] = {change: [] for change in order}
        for count, node in enumerate(gone, start=1):
            if order and not self._backtest.is_spare[node]:
                position = first_enough(so_far, self.short(gone[:count])) if node in by_totals else -1
                credited[order[position]].append(node)
        return credited


def free_nodes(backtest: Backtest, advisor: Advisor, nodes: Flags) -> Freeing:
    """All the advice shows how many could go at best. The fewest changes that get there are then tried."""
    if not (advice := advisor.from_the_whole()):
        return Freeing([], [], 0, backtest.removal, backtest.removal)
    requests = advisor.requests_with(advice)
    best, saved = backtest.remove_with(requests, nodes), requests_of(backtest.today) - requests
    numbers = np.unique(backtest.today.pools.groups[nodes]).tolist()
    groups = sorted(
        (_Group(backtest, n, advice, saved, best) for n in numbers), key=lambda each: -len(each.could_go)
    )
    chosen, aims = np.array([each.is_a_raise for each in advice]), list[int]()
    for group in groups:
        shorts = [group.short(group.could_go[:count]) for count in range(1, len(group.could_go) + 1)]
        most = most_cuts(sum(backtest.any_runs_on(each.pods, group.members) for each in advisor.subjects))
        aim = group.could_go[: worthwhile(group.savings, shorts, chosen, most)]
        # With no node to aim for, cuts only make up for the raises, which all of them together may not do.
        chosen = fewest(group.savings, group.short(aim), chosen, None if aim else most)
        aims += aim

    def tried(changes: Flags) -> Removal:
        learned = advisor.from_the_first_half(advice[change].subject for change in np.flatnonzero(changes))
        return backtest.remove_with(advisor.requests_with(learned), nodes, aims)

    proof = first = (
        tried(chosen) if chosen.any() or len(aims) > backtest.is_spare[nodes].sum() else backtest.removal
    )
    # The totals may have room while a large pod finds none. Then pods that large must be cut too.
    for _ in range(_MORE_TRIES):
        more = chosen | _as_large_as(proof.kept_out, advice, backtest)
        if (
            proof is backtest.removal
            or (more == chosen).all()
            or len((again := tried(more)).gone) <= len(proof.gone)
        ):
            break
        chosen, proof = more, again
    credited: dict[int, list[int]] = {}
    for group in groups:
        added = group.credit(chosen, [node for node in proof.gone if group.members[node]], first.gone)
        credited |= {change: credited.get(change, []) + its for change, its in added.items()}
    listed = dict.fromkeys([*credited, *np.flatnonzero(chosen).tolist()])
    by_worth = np.argsort(-sum(group.savings.sum(axis=0) for group in groups), kind="stable").tolist()
    return Freeing(
        [(advice[change], credited.get(change, [])) for change in listed],
        [advice[change] for change in by_worth if not chosen[change]],
        sum(len(each.could_go) for each in groups) - len(aims),
        best,
        proof,
    )


def _as_large_as(kept_out: list[PodInfo], advice: list[Advice], backtest: Backtest) -> Flags:
    """Pick out the changes that cut a pod as large as one of these, on that one's larger resource."""
    node = np.maximum(backtest.today.start.allocatable.mean(axis=1), 1)
    old = np.array([in_rows(each.subject.infos[-1].pod.requests) for each in advice])
    is_cut, picked = np.array([each.pod_requests for each in advice]) < old, np.zeros(len(advice), bool)
    for requests in (np.array(in_rows(each.pod.requests)) for each in kept_out):
        resource = (requests / node).argmax()
        picked |= is_cut[:, resource] & (old[:, resource] >= requests[resource])
    return picked
