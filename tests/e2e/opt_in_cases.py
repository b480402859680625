"""Pods, each with the scheduler that the namespace opt-in must leave it with."""

from extender.commands.demo.sandbox.objects import pod

OPTED_IN = {"plimsoll/scheduler": "plimsoll"}
NAMESPACES = {
    "shop": OPTED_IN,
    "kube-system": OPTED_IN,
    "plain": {},
    "elsewhere": {"plimsoll/scheduler": "other"},
}
STOCK = "default-scheduler"


def case(name, expected, namespace="shop", owner=None, **settings):
    built = pod(name, **{"schedulerName": STOCK} | settings)
    built["metadata"] = {key: value for key, value in built["metadata"].items() if value} | {
        "namespace": namespace
    }
    if owner:
        built["metadata"]["ownerReferences"] = [
            {"apiVersion": "apps/v1", "kind": owner, "name": "x", "uid": "1"}
        ]
    return built, expected


CASES = {
    "an ordinary pod": case("ordinary", "plimsoll"),
    "a replica with labels": case(
        "replica", "plimsoll", owner="ReplicaSet", labels={"app.kubernetes.io/name": "web"}
    ),
    "another scheduler's": case("other", "volcano", schedulerName="volcano"),
    "a DaemonSet's": case("daemon", STOCK, owner="DaemonSet"),
    "one that has its node": case("pinned", STOCK, nodeName="a"),
    "Plimsoll's own": case("own", STOCK, labels={"app.kubernetes.io/name": "plimsoll"}),
    "in kube-system": case("system", STOCK, "kube-system"),
    "in a namespace without the label": case("unlabelled", STOCK, "plain"),
    "in one for another release": case("foreign", STOCK, "elsewhere"),
}
