"""kube-scheduler's filters, except NodeResourcesFit. `make oracle` checks them against the real ones.

Every array has an entry for each node of the cluster, in order of name.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

import msgspec
import numpy as np

from extender.arrays import Flags, Ints
from extender.model import api
from extender.model.constraints.hard_constraints import HardConstraints, SpreadLimit, TopologyTerm
from extender.model.constraints.node_filters import (
    obstacle,
    required_node_affinity,
    selects_node,
    unselected_by,
    untolerated_taint,
)
from extender.model.constraints.selectors import selects_pod
from extender.model.constraints.storage import Attachment, Storage
from extender.model.node import Node
from extender.model.pod import Pod
from extender.model.pod_labels import NAMESPACE
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.simulation.placed_constraints import PlacedConstraints

RuledOut = tuple[str, Flags]
"""A constraint's description, and the nodes that it rules out."""


class Filters:
    """Decides which nodes a pod's hard constraints allow, given the pods that are placed already."""

    def __init__(self, cache: ClusterCache, nodes: Sequence[Node], storage: Storage) -> None:
        self._cache, self.nodes = cache, sorted(nodes, key=lambda node: node.name)
        self.all_nodes = cache.feasible_nodes([node.name for node in self.nodes])
        self.is_present = np.ones(len(self.nodes), bool)
        """False for a node that the simulation has removed.

        It keeps its column, and no pod is placed on it.
        """
        self.placed_constraints = PlacedConstraints()
        self._volume_limits = {
            driver: np.array([limits.get(node.name, np.inf) for node in self.nodes])
            for driver, limits in storage.limits.items()
        }
        self._cached_refusals: dict[bytes, list[RuledOut]] = {}

    def allowed(self, pod: Pod, constraints: HardConstraints) -> Flags:
        allowed = self.is_present.copy()
        for _, nodes in self.refusals(pod, constraints):
            allowed &= ~nodes
        return allowed

    def refusals(self, pod: Pod, constraints: HardConstraints) -> Iterator[RuledOut]:
        """Each of the pod's constraints, with the nodes that it rules out. A node may be in several."""
        spec = constraints.spec
        yield from self.by_labels_and_taints(spec)
        if constraints.volumes.node_selectors:
            yield "a volume's node affinity", ~self.within_reach(constraints.volumes.node_selectors)
        for driver in self._volume_limits.keys() & {
            volume.driver for volume in constraints.volumes.attachments
        }:
            yield (
                f"the limit on volumes of {driver}",
                self._exceeds_volume_limit(driver, constraints.volumes.attachments),
            )
        for port in constraints.ports:
            for nodes in self.placed_constraints.nodes_using(port):
                yield f"the host port {port.port}", self._as_mask(nodes)
        if spec.node_name:
            return
        for limit in constraints.spreading:
            yield f"spreading by {limit.term.topology_key}", self._exceeds_max_skew(pod, limit, constraints)
        if constraints.affinity:
            yield "pod affinity", ~self._meets_affinity(pod, constraints.affinity)
        for term in constraints.anti_affinity:
            yield "pod anti-affinity", self._in_same_domain(self._selected(term) > 0, term)
        for term, nodes in self.placed_constraints.anti_affinity.about(pod.labels):
            yield "another pod's anti-affinity", self._in_same_domain(self._as_mask(nodes), term)

    def by_labels_and_taints(self, spec: api.PodSpec) -> list[RuledOut]:
        key = spec.node_name, spec.node_selector, spec.tolerations, required_node_affinity(spec)
        return self._node_refusals(key, partial(obstacle, spec))

    def within_reach(self, selectors: list[api.NodeSelector]) -> Flags:
        """The nodes that match every one of these volume node affinities."""
        reached = np.ones(len(self.nodes), bool)
        for selector in selectors:
            for _, nodes in self._node_refusals(selector, partial(_out_of_reach, selector)):
                reached &= ~nodes
        return reached

    def breaches(self, labels: str) -> list[int]:
        """For each affinity or spread constraint that selects these labels, how many pods violate it now."""
        breaches = []
        for term, nodes in self.placed_constraints.affinity.about(labels):
            breaches.append(
                int((self._as_mask(nodes) & ~self._in_same_domain(self._selected(term) > 0, term)).sum())
            )
        for limit, _ in self.placed_constraints.spreading.about(labels):
            counts, least = self._spread(limit, self.placed_constraints.example_of[limit])
            breaches.append(max(0, int(counts.max(initial=0)) - least - limit.max_skew))
        return breaches

    def _exceeds_volume_limit(self, driver: str, attachments: list[Attachment]) -> Flags:
        new = sum(
            ~self._as_mask(self.placed_constraints.nodes_with(volume))
            for volume in attachments
            if volume.driver == driver
        )
        attached, counts = np.zeros(len(self.nodes)), self.placed_constraints.attached(driver)
        attached[list(counts)] = list(counts.values())
        return np.asarray((new > 0) & (attached + new > self._volume_limits[driver]))

    def _meets_affinity(self, pod: Pod, terms: list[TopologyTerm]) -> Flags:
        """Only a pod that matches all the terms counts. If none exists, one that matches itself is let in."""
        of_all = tuple(match for term in terms for match in term.selector)
        has_one = self._selected(TopologyTerm(of_all, "")) > 0
        near = np.array([self._in_same_domain(has_one, term) for term in terms])
        if not near.any() and selects_pod(of_all, pod.labels):
            near = np.array([self._domains(term) > 0 for term in terms])
        return np.asarray(near.all(axis=0))

    def _exceeds_max_skew(self, pod: Pod, limit: SpreadLimit, constraints: HardConstraints) -> Flags:
        counts, least = self._spread(limit, constraints)
        domains = self._domains(limit.term)
        skew = counts[domains] + selects_pod(limit.term.selector, pod.labels) - least
        refused: Flags = (domains == 0) | (skew > limit.max_skew)
        return refused

    def _spread(self, limit: SpreadLimit, constraints: HardConstraints) -> tuple[Ints, int]:
        """Count the pods in each domain, and give the least count that skew is measured from."""
        spec, domains, counted = constraints.spec, self._domains(limit.term), self.is_present.copy()
        for other in constraints.spreading:
            counted &= self._domains(other.term) > 0
        left_out = []
        if limit.honours_node_affinity:
            key = "selected", spec.node_selector, required_node_affinity(spec)
            left_out += self._node_refusals(key, partial(unselected_by, spec))
        if limit.honours_taints:
            left_out += self._node_refusals(("tolerated", spec.tolerations), partial(untolerated_taint, spec))
        for _, nodes in left_out:
            counted &= ~nodes
        # To kube-scheduler an empty selector counts no pod, though it matches the one that is being placed.
        is_empty = all(match.key == NAMESPACE for match in limit.term.selector)
        pods = self._selected(limit.term, with_terminating=False) * counted * (not is_empty)
        counts = np.bincount(domains, pods).astype(np.intp)
        eligible = counts[np.bincount(domains, counted) > 0]
        return counts, int(eligible.min()) if len(eligible) >= limit.min_domains else 0

    def _in_same_domain(self, nodes: Flags, term: TopologyTerm) -> Flags:
        """The nodes that share a topology domain with one of `nodes`.

        A node without the label shares none.
        """
        domains = self._domains(term)
        has_one = np.bincount(domains, nodes & self.is_present, minlength=1) > 0
        has_one[0] = False
        return has_one[domains]

    def _selected(self, term: TopologyTerm, with_terminating: bool = True) -> Ints:
        return self._cache.count_selected_pods(term.selector, self.all_nodes, with_terminating)

    def _domains(self, term: TopologyTerm) -> Ints:
        return self._cache.domains(term.topology_key, self.all_nodes)

    def _as_mask(self, nodes: Collection[int]) -> Flags:
        flags = np.zeros(len(self.nodes), bool)
        flags[np.fromiter(nodes, np.intp, len(nodes))] = True
        return flags

    def _node_refusals(self, depends_on: object, refuses: Callable[[Node], str | None]) -> list[RuledOut]:
        """Group the nodes by why `refuses` rules them out.

        Cached, since many pods have the same constraints.
        """
        key = msgspec.json.encode(depends_on)
        if key not in self._cached_refusals:
            reasons = np.array(list(map(refuses, self.nodes)), object)
            self._cached_refusals[key] = [
                (reason, reasons == reason) for reason in dict.fromkeys(filter(None, reasons))
            ]
        return self._cached_refusals[key]


def _out_of_reach(selector: api.NodeSelector, node: Node) -> str | None:
    return None if selects_node(selector, node) else "out of reach"
