"""A ledger that follows the cluster, with as much of each pod as a what-if needs."""

from collections.abc import Iterator
from contextlib import contextmanager

from extender.ledger import Ledger
from extender.ledger.inventory import Inventory
from extender.model import api
from extender.model.hard_constraints import read_hard_constraints
from extender.model.pod import Pod
from extender.model.references import References
from extender.model.templates import Templates
from extender.placement.policy import Policy
from extender.whatif.whatif import WhatIf


class LiveView:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._templates = Templates()
        self._template_of: dict[str, api.Pod] = {}
        self._about_other_pods: set[str] = set()
        """These pods have hard constraints that bear on where others may go."""

    def put_pod(self, source: api.Pod, pod: Pod) -> None:
        template = self._templates.of(source)
        with self.ledger.deciding():
            self.ledger.put_pod(pod)
            if not pod.node or pod.finished:
                self._forget(pod.uid)
            elif self._template_of.get(pod.uid) is not template:
                self._template_of[pod.uid] = template
                if read_hard_constraints(template, References()).is_about_other_pods:
                    self._about_other_pods.add(pod.uid)

    def remove_pod(self, uid: str) -> None:
        with self.ledger.deciding():
            self.ledger.remove_pod(uid)
            self._forget(uid)

    def pods_on(self, node: str) -> list[tuple[api.Pod, Pod]]:
        with self.ledger.deciding():
            return [(self._template_of[pod.uid], pod) for pod in self.ledger.pods_on(node)]

    def pods(self) -> list[tuple[api.Pod, Pod]]:
        with self.ledger.deciding():
            return [(template, self.ledger.pod(uid)) for uid, template in self._template_of.items()]

    @contextmanager
    def what_if(self, node: str, policy: Policy, references: References) -> Iterator[WhatIf]:
        """Give a what-if on the ledger itself. Only this node's pods may be moved, and they are put back."""
        with self.ledger.deciding():
            here = self.pods_on(node)
            inventory = Inventory(
                self.ledger.nodes(),
                [pod for _, pod in here],
                self.ledger.clock(),
                pod_objects=[template for template, _ in here],
                references=references,
            )
            what_if, constraints = WhatIf(inventory, policy, self.ledger), {}
            for uid in self._about_other_pods:
                template, home = self._template_of[uid], self.ledger.pod(uid).node
                if id(template) not in constraints:
                    constraints[id(template)] = read_hard_constraints(template, references)
                if home in what_if.column_of:
                    what_if.filters.residents.put(uid, what_if.column_of[home], constraints[id(template)])
            try:
                yield what_if
            finally:
                for _, pod in here:
                    self.ledger.put_pod(pod)

    def _forget(self, uid: str) -> None:
        self._template_of.pop(uid, None)
        self._about_other_pods.discard(uid)
