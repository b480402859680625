"""Random nodes and pods, from so few names that constraints often meet."""

from random import Random
from typing import Any

from extender.commands.demo.sandbox import objects
from extender.commands.demo.sandbox.objects import Json
from extender.model.node import CORDON, HOSTNAME, ZONE
from tools.testbed import bound_claim

NAMESPACES = ["default", "default", "default", "other"]
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_POD_LABELS = {"app": ["web", "db", "cache"], "tier": ["front", "back"], "revision": ["1", "2"]}
_NODE_LABELS = {ZONE: ["a", "b", "c"], "rack": ["1", "2", "3", "4"], "disk": ["ssd", "hdd"]}
_GPU = "example.com/gpu"

SHARED_OBJECTS: list[Json] = [
    {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "other"}},
    {
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": "sandboxed"},
        "handler": "sandboxed",
        "overhead": {"podFixed": {"cpu": "1500m"}},
        "scheduling": {"nodeSelector": {"rack": "1"}, "tolerations": [{"key": "team", "operator": "Exists"}]},
    },
    *(
        claim_or_volume
        for namespace in ("default", "other")
        for zone in "abc"
        for claim_or_volume in bound_claim(zone, zone, namespace)
    ),
]


class RandomObjects(Random):
    """A seeded source of random Kubernetes objects."""

    def sometimes(self, chance: float, **fields: Any) -> Json:
        """Return the fields with this probability, and otherwise nothing."""
        return fields if self.random() < chance else {}

    def some_of(self, values_by_key: dict[str, list[str]], chance: float) -> dict[str, str]:
        """Random labels, in which each key appears with this probability."""
        return {key: self.choice(values) for key, values in values_by_key.items() if self.random() < chance}

    def node(self, name: str) -> Json:
        effect = self.choice(["NoSchedule", "NoExecute", "PreferNoSchedule"])
        spec = self.sometimes(0.2, taints=[{"key": "team", "value": self.choice("xy"), "effect": effect}])
        # The node controller, which does not run here, would add this taint to a cordoned node.
        spec |= self.sometimes(
            0.07, unschedulable=True, taints=[{"key": CORDON.key, "effect": CORDON.effect}]
        )
        more = self.sometimes(0.1, pods=3) | self.sometimes(0.3, **{_GPU: 2})
        labels = self.some_of(_NODE_LABELS, 0.9)
        return objects.node(name, self.choice([2, 4, 8]), "16Gi", labels=labels, more=more, **spec)

    def bound_pod(self, name: str, node: str) -> Json:
        """A pod that is already bound to the node."""
        pod = self._pod(name, nodeName=node, affinity=self.sometimes(0.12, podAntiAffinity=self._pod_terms()))
        # A pod with a grace period stays terminating, since no kubelet says that it has stopped.
        pod["spec"] |= self.sometimes(0.15, terminationGracePeriodSeconds=600)
        return pod

    def pending_pod(self, name: str) -> Json:
        """A pod to be scheduled, with random constraints."""
        terms = [{"matchExpressions": self._expressions(_NODE_LABELS)} for _ in range(self.randint(1, 2))]
        affinity = self.sometimes(0.25, nodeAffinity={_REQUIRED: {"nodeSelectorTerms": terms}})
        affinity |= self.sometimes(0.25, podAffinity=self._pod_terms())
        affinity |= self.sometimes(0.3, podAntiAffinity=self._pod_terms())
        keys = self.sample([ZONE, HOSTNAME, "rack"], self.randint(1, 2))
        toleration = self.choice(
            [
                {"operator": "Exists"},
                {"key": "team", "value": "x"},
                {"key": "team", "operator": "Exists", "effect": "NoSchedule"},
            ]
        )
        claim = {"name": "data", "persistentVolumeClaim": {"claimName": self.choice("abc")}}
        return self._pod(
            name,
            affinity=affinity,
            **self.sometimes(0.5, topologySpreadConstraints=list(map(self._spread_constraint, keys))),
            **self.sometimes(0.15, nodeSelector={"disk": "ssd"}),
            **self.sometimes(0.4, tolerations=[toleration]),
            **self.sometimes(0.1, volumes=[claim]),
            **self.sometimes(0.06, runtimeClassName="sandboxed"),
            **self.sometimes(0.06, devices={_GPU: 1}),
        )

    def _pod(self, name: str, **spec: Any) -> Json:
        labels = self.some_of(_POD_LABELS, 0.8)
        pod = objects.pod(name, self.choice(["100m", "250m", "1"]), "1Gi", labels=labels, **spec)
        pod["metadata"]["namespace"] = self.choice(NAMESPACES)
        port = {"containerPort": 80, "protocol": self.choice(["TCP", "TCP", "UDP"])}
        if self.random() < 0.05:
            pod["spec"]["hostNetwork"] = True
        else:
            port |= self.sometimes(
                0.2, hostPort=80, **self.sometimes(0.5, hostIP=self.choice(["10.0.0.1", "10.0.0.2"]))
            )
        pod["spec"]["containers"][0]["ports"] = [port]
        return pod

    def _pod_terms(self) -> Json:
        by_name = {"matchLabels": {"kubernetes.io/metadata.name": "other"}}
        terms = [
            {
                "topologyKey": self.choice([HOSTNAME, HOSTNAME, ZONE, "rack"]),
                "labelSelector": self._selector(),
                **self.choice(
                    [
                        {},
                        {},
                        {},
                        {"namespaces": ["default", "other"]},
                        {"namespaceSelector": {}},
                        {"namespaceSelector": by_name},
                    ]
                ),
                **self.sometimes(0.2, **{self.choice(["matchLabelKeys", "mismatchLabelKeys"]): ["revision"]}),
            }
            for _ in range(self.choice([1, 1, 2]))
        ]
        return {_REQUIRED: terms}

    def _spread_constraint(self, topology_key: str) -> Json:
        is_hard = self.random() < 0.9
        return {
            "topologyKey": topology_key,
            "maxSkew": self.choice([1, 1, 2]),
            "whenUnsatisfiable": "DoNotSchedule" if is_hard else "ScheduleAnyway",
            "labelSelector": self._selector(),
            **self.sometimes(0.25 if is_hard else 0, minDomains=self.randint(2, 5)),
            **self.sometimes(0.25, matchLabelKeys=["revision"]),
            **self.sometimes(0.4, nodeAffinityPolicy=self.choice(["Honor", "Ignore"])),
            **self.sometimes(0.4, nodeTaintsPolicy=self.choice(["Honor", "Ignore"])),
        }

    def _selector(self) -> Json:
        labels = {key: _POD_LABELS[key] for key in ("app", "tier")}
        by_labels = {"matchLabels": {"app": self.choice(labels["app"])}}
        selectors: list[Json] = [by_labels, {"matchExpressions": self._expressions(labels)}, {}]
        return self.choices(selectors, [14, 5, 1])[0]

    def _expressions(self, values_by_key: dict[str, list[str]]) -> list[Json]:
        key = self.choice(list(values_by_key))
        operator = self.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
        values = self.sample(values_by_key[key], self.randint(1, 2)) if operator.endswith("In") else []
        return [{"key": key, "operator": operator, "values": values}]
