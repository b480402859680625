"""Counting the pods that a new pod should be apart from. Held pods count, and terminating ones do not."""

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
    """A quorum may have a controller for each member. Its members are then those that it keeps apart."""
    owner = pod.owner
    if not (owner and owner.replicated):
        return None
    homes = _homes(state, state.pods.by_controller.columns((owner.parent, owner.controller)))
    if not len(homes) and apart and selects_pod(apart[0].selector, pod.labels):
        homes = _homes_of_selected(state, owner, apart[0])
    if not len(homes):
        return None
    by_zone = _by_domain(state, homes, ZONE, columns)
    on_node = np.bincount(homes, minlength=state.nodes.capacity)[columns]
    zone_has_one = by_zone.count > 0
    old_homes = _homes(state, replaced)
    # An old replica covers its zone for as long as enough new ones are still to come to cover every zone.
    if len(old_homes) - len(homes) > np.count_nonzero(np.bincount(by_zone.domain)):
        zone_has_one |= _by_domain(state, old_homes, ZONE, columns).count > 0
    return Replicas(len(homes) + 1, on_node, by_zone.domain, by_zone.count, zone_has_one)


def neighbours(state: ClusterState, owner: Owner | None, term: SoftAntiAffinity, columns: Ints) -> Neighbours:
    return _by_domain(state, _homes_of_selected(state, owner, term), term.topology_key, columns)


def _homes_of_selected(state: ClusterState, owner: Owner | None, term: SoftAntiAffinity) -> Ints:
    """A Deployment's other ReplicaSets are left out, or the new pods would fill the gaps between the old."""
    pods = state.pods
    selected = pods.selected_by(term.selector)
    if owner and owner.rolls:
        for controller in pods.controllers_of.get(owner.parent, ()):
            if controller != owner.controller:
                selected = selected[
                    ~np.isin(selected, pods.by_controller.columns((owner.parent, controller)))
                ]
    return _homes(state, selected)


def _homes(state: ClusterState, pods: Ints) -> Ints:
    homes: Ints = state.pods.node[pods[~state.pods.is_terminating[pods]]]
    return homes


def _by_domain(state: ClusterState, homes: Ints, topology_key: str, columns: Ints) -> Neighbours:
    domains = state.nodes.domains(topology_key)
    of_candidates = domains[columns]
    return Neighbours(of_candidates, np.bincount(domains[homes], minlength=len(domains))[of_candidates])
