"""Counting the pods that a new pod should be apart from. Held pods count, and terminating ones do not."""

from collections.abc import Sequence

import numpy as np

from extender.arrays import Ints
from extender.ledger.state import Books
from extender.model.node import ZONE
from extender.model.owner import Owner
from extender.model.pod import Pod
from extender.model.pod_labels import is_selected
from extender.model.preferences import Apart
from extender.placement.candidates import Neighbours, Replicas


def replicas(
    books: Books, pod: Pod, apart: Sequence[Apart], replaced: Ints, columns: Ints
) -> Replicas | None:
    """A quorum may have a controller for each member. Its members are then those that it keeps apart."""
    owner = pod.owner
    if not (owner and owner.replicated):
        return None
    homes = _homes(books, books.pods.by_controller.columns((owner.parent, owner.controller)))
    if not len(homes) and apart and is_selected(pod.labels, apart[0].selector):
        homes = _homes_of_selected(books, owner, apart[0])
    if not len(homes):
        return None
    by_zone = _by_domain(books, homes, ZONE, columns)
    on_node = np.bincount(homes, minlength=books.nodes.capacity)[columns]
    zone_has_one = by_zone.count > 0
    old_homes = _homes(books, replaced)
    # An old replica covers its zone for as long as enough new ones are still to come to cover every zone.
    if len(old_homes) - len(homes) > np.count_nonzero(np.bincount(by_zone.domain)):
        zone_has_one |= _by_domain(books, old_homes, ZONE, columns).count > 0
    return Replicas(len(homes) + 1, on_node, by_zone.domain, by_zone.count, zone_has_one)


def neighbours(books: Books, owner: Owner | None, term: Apart, columns: Ints) -> Neighbours:
    return _by_domain(books, _homes_of_selected(books, owner, term), term.topology_key, columns)


def _homes_of_selected(books: Books, owner: Owner | None, term: Apart) -> Ints:
    """A Deployment's other ReplicaSets are left out, or the new pods would fill the gaps between the old."""
    pods = books.pods
    selected = pods.selected_by(term.selector)
    if owner and owner.rolls:
        for controller in pods.controllers_of.get(owner.parent, ()):
            if controller != owner.controller:
                selected = selected[
                    ~np.isin(selected, pods.by_controller.columns((owner.parent, controller)))
                ]
    return _homes(books, selected)


def _homes(books: Books, pods: Ints) -> Ints:
    homes: Ints = books.pods.node[pods[~books.pods.is_terminating[pods]]]
    return homes


def _by_domain(books: Books, homes: Ints, topology_key: str, columns: Ints) -> Neighbours:
    domains = books.nodes.domains(topology_key)
    of_candidates = domains[columns]
    return Neighbours(of_candidates, np.bincount(domains[homes], minlength=len(domains))[of_candidates])
