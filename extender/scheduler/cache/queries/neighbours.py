"""Counts the pods that a new pod should be spread away from. Held pods count, terminating ones do not."""

from collections.abc import Sequence

import numpy as np

from extender.arrays import Ints
from extender.model.constraints.preferences import SoftAntiAffinity
from extender.model.constraints.selectors import selects_pod
from extender.model.node import ZONE
from extender.model.owner import Owner
from extender.model.pod import Pod
from extender.scheduler.cache.state import ClusterState
from extender.scheduler.scoring.candidates import Neighbours, Replicas


def replicas(
    state: ClusterState, pod: Pod, apart: Sequence[SoftAntiAffinity], replaced: Ints, columns: Ints
) -> Replicas | None:
    """Where the pod's other replicas are, or None if it has none.

    `replaced` are the columns of the pods that its rollout replaces, and `columns` those of the candidates.
    In a quorum with a controller for each member, the replicas are the pods that its anti-affinity selects.
    """
    owner = pod.owner
    if not (owner and owner.replicated):
        return None
    node_columns = _nodes_of(state, state.pods.by_controller.columns((owner.parent, owner.controller)))
    if not len(node_columns) and apart and selects_pod(apart[0].selector, pod.labels):
        node_columns = _nodes_of_selected(state, owner, apart[0])
    if not len(node_columns):
        return None
    by_zone = _count_by_domain(state, node_columns, ZONE, columns)
    on_node = np.bincount(node_columns, minlength=state.nodes.capacity)[columns]
    zone_has_one = by_zone.count > 0
    old_node_columns = _nodes_of(state, replaced)
    # An old replica covers its zone for as long as enough new ones are still to come to cover every zone.
    zone_count = np.count_nonzero(np.bincount(by_zone.domain))
    if len(old_node_columns) - len(node_columns) > zone_count:
        zone_has_one |= _count_by_domain(state, old_node_columns, ZONE, columns).count > 0
    return Replicas(len(node_columns) + 1, on_node, by_zone.domain, by_zone.count, zone_has_one)


def neighbours(state: ClusterState, owner: Owner | None, term: SoftAntiAffinity, columns: Ints) -> Neighbours:
    """The number of pods that the term selects, in each candidate's topology domain."""
    return _count_by_domain(state, _nodes_of_selected(state, owner, term), term.topology_key, columns)


def _nodes_of_selected(state: ClusterState, owner: Owner | None, term: SoftAntiAffinity) -> Ints:
    """The node column of each pod that the term selects.

    A Deployment's other ReplicaSets are left out, or the new pods would fill the gaps between the old.
    """
    pods = state.pods
    selected = pods.selected_by(term.selector)
    if owner and owner.is_of_deployment:
        for controller in pods.controllers_of.get(owner.parent, ()):
            if controller != owner.controller:
                other_revision = pods.by_controller.columns((owner.parent, controller))
                selected = selected[~np.isin(selected, other_revision)]
    return _nodes_of(state, selected)


def _nodes_of(state: ClusterState, pods: Ints) -> Ints:
    """The node column of each of the pods that is not terminating."""
    node_columns: Ints = state.pods.node[pods[~state.pods.is_terminating[pods]]]
    return node_columns


def _count_by_domain(state: ClusterState, node_columns: Ints, topology_key: str, columns: Ints) -> Neighbours:
    domains = state.nodes.domains(topology_key)
    candidate_domains = domains[columns]
    pods_by_domain = np.bincount(domains[node_columns], minlength=len(domains))
    return Neighbours(candidate_domains, pods_by_domain[candidate_domains])
