"""Carrying out the moves of a single run."""

import gc
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from msgspec.structs import replace as with_fields

from extender.kube.client import Client
from extender.kube.evicting import GONE
from extender.kube.listing import list_nodes, list_pods
from extender.ledger.inventory import Inventory
from extender.model.errors import PlimsollError
from extender.model.hard_constraints import read_hard_constraints
from extender.placement.policy import Policy
from extender.rebalance.evictor import FAILED, MOVED, Evictor
from extender.rebalance.movable import Eviction
from extender.rebalance.moves import Move
from extender.usage.settings import UsageSettings
from extender.whatif.placing import feasible
from extender.whatif.whatif import WhatIf


def apply(
    client: Client,
    evictor: Evictor,
    policy: Policy,
    moves: list[tuple[Move, Eviction]],
    say: Callable[[Move], None],
) -> None:
    """Fill in each move's result. A replacement that goes wrong raises, and leaves the rest untried."""
    # The plan's ledger is garbage by now, and a check may have to build another as large.
    gc.collect()
    stays_in_use: set[str] = set()
    for move, eviction in moves:
        try:
            if move.empties and move.source in stays_in_use:
                reason: str | None = "its node cannot be emptied after all"
            else:
                reason = evictor.carry_out(eviction, partial(_why_not_there, client, policy))
        except PlimsollError:
            move.result = FAILED
            raise
        finally:
            move.landed_on = eviction.landed_on
        if reason and reason != GONE:
            stays_in_use.add(move.source)
        move.result = f"skipped: {reason}" if reason else MOVED
        say(move)


def _why_not_there(client: Client, policy: Policy, eviction: Eviction) -> str | None:
    each, node = eviction.pod, eviction.to
    what_if = WhatIf(_surroundings(client, eviction), policy, UsageSettings())
    if node not in what_if.column_of:
        return f"{node} has gone"
    if node in what_if.ledger.nodes_where_pods_fail(policy):
        return f"pods do not run on {node}"
    what_if.put(with_fields(each.pod, terminating=True), each)
    fits = feasible(what_if, eviction.replacement)[what_if.column_of[node]]
    what_if.put(each.pod, each)
    is_marked = what_if.ledger.marked_nodes(what_if.filters.everywhere)[what_if.column_of[node]]
    is_safe = fits and not is_marked and not what_if.would_break_a_constraint(each, node)
    return None if is_safe else f"{node} can no longer take it"


def _surroundings(client: Client, eviction: Eviction) -> Inventory:
    """Read the destination with its pods, and the pod's namespace.

    If one of those pods has a constraint about pods on other nodes, the whole cluster is read.
    """
    references, listed = eviction.pod.references, partial(list_pods, client, as_templates=True)
    nodes = list_nodes(client, f"metadata.name={eviction.to}")
    pods = listed(fields=f"spec.nodeName={eviction.to}") + listed(eviction.pod.namespace)
    constraints = (read_hard_constraints(source, references) for source, _ in pods)
    if any(each.affinity or each.anti_affinity or each.spreading for each in constraints):
        nodes, pods = list_nodes(client, as_templates=True), listed()
    return replace(Inventory.of(nodes, pods, time.time()), references=references)
