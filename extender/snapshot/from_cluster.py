"""A snapshot of a live cluster, for the commands that do not watch it."""

import time
from dataclasses import replace

from extender.clients.api_server.client import Client
from extender.clients.api_server.listing import (
    BUDGETS,
    list_if_allowed,
    list_nodes,
    list_objects,
    list_pods,
)
from extender.model.admission.kinds import REFERENCED_BY_PODS
from extender.model.disruption.budgets import PodDisruptionBudget
from extender.snapshot.snapshot import Snapshot


def list_cluster(client: Client, as_templates: bool = False) -> Snapshot:
    """List nodes, pods, budgets and what pods refer to. For `as_templates`, see `list_pods`."""
    nodes, pods = list_nodes(client, as_templates=as_templates), list_pods(client, as_templates=as_templates)
    snapshot = Snapshot.of(nodes, pods, time.time())
    budgets = list_if_allowed(client, [BUDGETS], PodDisruptionBudget) or ()
    return replace(
        snapshot,
        objects=list_objects(client, REFERENCED_BY_PODS),
        budgets=budgets,
        cluster=client.context or None,
    )
