"""Which changes to make, and the trial that says how many nodes they free."""

from dataclasses import dataclass

import numpy as np

from extender.arrays import Flags, Floats
from extender.rightsize.advice import Advice
from extender.rightsize.advisor import Advisor
from extender.rightsize.choosing import fewest, first_enough, in_order, worthwhile
from extender.trial.removal import Removal
from extender.trial.replay import requests_of
from extender.trial.trial import Trial


@dataclass(frozen=True)
class Freeing:
    needed: list[tuple[Advice, list[int]]]
    """These are in order, each with the nodes that it adds to those which could go."""
    others: list[Advice]
    more_with_others: int
    proof: Removal
    """Its pods have the requests that the first half alone would have given."""


class _Group:
    """This says how far some peers are from doing without each further node, and what each change gives."""

    def __init__(self, trial: Trial, group: int, advice: list[Advice], saved: Floats, best: Removal) -> None:
        today, base = trial.today, trial.removal
        self.members = today.pools.groups == group
        self._trial, self._number = trial, group
        self._size = np.maximum(today.start.allocatable[:, self.members].mean(axis=1), 1)
        self.could_go = [node for node in best.gone if self.members[node]]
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
        short: Floats = self._trial.removal.short(self._number, gone) / self._size
        return short if gone else np.minimum(short, 0)

    def credit(self, order: list[int], chosen: Flags, gone: list[int]) -> dict[int, list[int]]:
        """Credit each node to the first change after which the rest have room. Raises count throughout."""
        so_far = (np.minimum(self.savings, 0) @ chosen)[:, None] + np.maximum(
            self.savings[:, order], 0
        ).cumsum(axis=1)
        credited: dict[int, list[int]] = {}
        for count, node in enumerate(gone, start=1):
            if order and not self._trial.is_spare[node]:
                credited.setdefault(order[first_enough(so_far, self.short(gone[:count]))], []).append(node)
        return credited


def free_nodes(trial: Trial, advisor: Advisor, nodes: Flags) -> Freeing:
    """All the advice shows how many could go at best. The fewest changes that get there are then tried."""
    if not (advice := advisor.from_the_whole()):
        return Freeing([], [], 0, trial.removal)
    requests = advisor.requests_with(advice)
    best, saved = trial.remove_with(requests, nodes), requests_of(trial.today) - requests
    numbers = np.unique(trial.today.pools.groups[nodes]).tolist()
    groups = sorted(
        (_Group(trial, n, advice, saved, best) for n in numbers), key=lambda each: -len(each.could_go)
    )
    chosen = np.array([each.is_a_raise for each in advice])
    aims: list[int] = []
    for group in groups:
        shorts = [group.short(group.could_go[:count]) for count in range(1, len(group.could_go) + 1)]
        aim = group.could_go[: worthwhile(group.savings, shorts, chosen)]
        chosen = fewest(group.savings, group.short(aim), chosen)
        aims += aim

    subjects = (advice[change].subject for change in np.flatnonzero(chosen))
    learned = advisor.requests_with(advisor.from_the_first_half(subjects))
    proof = trial.remove_with(learned, nodes, aims) if chosen.any() else trial.removal
    credited: dict[int, list[int]] = {}
    for group in groups:
        gone = [node for node in proof.gone if group.members[node]]
        order = in_order(group.savings, group.short(gone), chosen & (group.savings > 0).any(axis=0))
        added = group.credit(order, chosen, gone)
        credited |= {change: credited.get(change, []) + added.get(change, []) for change in order}
    listed = dict.fromkeys([*credited, *np.flatnonzero(chosen).tolist()])
    by_worth = np.argsort(-sum(group.savings.sum(axis=0) for group in groups), kind="stable").tolist()
    return Freeing(
        [(advice[change], credited.get(change, [])) for change in listed],
        [advice[change] for change in by_worth if not chosen[change]],
        len(best.gone) - len(aims),
        proof,
    )
