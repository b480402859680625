"""Every reason why Plimsoll's own checks refuse to evict a pod, with its wording and its fix.

`scheduler/eviction/eligibility.py` makes the checks. The values appear in JSON, Events and metric labels.
"""

from enum import StrEnum

from extender.model.disruption.eviction import EVICT_ALWAYS, Immovable


class NotEvictable(StrEnum):
    """Why `rebalance` does not evict a pod now. `Immovable` has the subset that waiting never lifts."""

    # What the command was asked to move.
    OUTSIDE_NAMESPACE = "outside --namespace"
    OUTSIDE_SELECTOR = "outside --selector"
    OUTSIDE_POOL = "outside --pool"

    # The pod itself.
    FLOOR_POD = "floor pod"
    NO_REPLICA_SET = "not owned by a ReplicaSet"
    STATEFUL_SET = "StatefulSet pod"
    ANNOTATED = "annotation forbids eviction"
    EXTENDED_RESOURCES = "requests devices or pinned cores"
    SYSTEM_PRIORITY = "system-critical priority"
    HOST_PATH = "hostPath volume"
    EMPTY_DIR = "emptyDir volume on disk"
    READ_WRITE_ONCE = "ReadWriteOnce volume"
    NOT_READY = "not Ready, or still warming up"
    NO_SAMPLE = "no fresh usage sample"

    # Its workload.
    LAST_REPLICA = "no other Ready replica"
    REPLICA_UNAVAILABLE = "a replica is unavailable"
    REPLICA_WARMING_UP = "another replica is still warming up"
    ROLLOUT = "rollout in progress"
    SCALING_DOWN = "workload is scaling down"
    PAUSED = "Deployment is paused"
    OWNER_DELETED = "owner is being deleted"
    OVER_QUOTA = "namespace exceeds a ResourceQuota"
    CANNOT_LIST_STATEFUL_SETS = "cannot list StatefulSets"
    RECENTLY_MOVED = "workload was moved in the last hour"
    BACKING_OFF = "backing off after a failed replacement"

    # Where its replacement would go.
    OTHER_SCHEDULER = "uses another scheduler"
    OTHER_STRATEGY = "strategy is not level or shrink"
    DEFAULT_SCHEDULER_DECIDES = "the default scheduler would choose its node"
    UNCHECKED_CONSTRAINT = "has a constraint that Plimsoll cannot check"
    PINNED_CORES = "pinned cores"
    TEMPLATE_NODE_NAME = "pod template sets nodeName"
    TEMPLATE_SCHEDULING_GATES = "pod template has schedulingGates"
    TEMPLATE_SCHEDULER = "pod template has another schedulerName"
    TEMPLATE_NODE_SELECTOR = "pod template has another nodeSelector"


REASON_OF_IMMOVABLE = {
    Immovable.NO_REPLICA_SET: NotEvictable.NO_REPLICA_SET,
    Immovable.ANNOTATED: NotEvictable.ANNOTATED,
    Immovable.DEVICES: NotEvictable.EXTENDED_RESOURCES,
    Immovable.SYSTEM_PRIORITY: NotEvictable.SYSTEM_PRIORITY,
    Immovable.STATEFUL_SET: NotEvictable.STATEFUL_SET,
    Immovable.HOST_PATH: NotEvictable.HOST_PATH,
    Immovable.EMPTY_DIR: NotEvictable.EMPTY_DIR,
    Immovable.SINGLE_REPLICA: NotEvictable.LAST_REPLICA,
}

LIFTED_BY_ALWAYS = (
    NotEvictable.LAST_REPLICA,
    NotEvictable.STATEFUL_SET,
    NotEvictable.READ_WRITE_ONCE,
    NotEvictable.HOST_PATH,
    NotEvictable.EMPTY_DIR,
)
"""The reasons that do not apply to a pod with the annotation plimsoll/evict: "always"."""

FIXES: dict[str, str] = {
    NotEvictable.STATEFUL_SET: f"to accept downtime, annotate {EVICT_ALWAYS}",
    NotEvictable.READ_WRITE_ONCE: f"to accept downtime, annotate {EVICT_ALWAYS}",
    NotEvictable.HOST_PATH: f"to accept losing its data, annotate {EVICT_ALWAYS}",
    NotEvictable.EMPTY_DIR: "to accept losing its data, use --delete-emptydir-data",
    NotEvictable.LAST_REPLICA: "add a replica",
    NotEvictable.PAUSED: "use kubectl rollout resume",
    NotEvictable.OVER_QUOTA: "raise the quota",
    NotEvictable.CANNOT_LIST_STATEFUL_SETS: "grant list on statefulsets",
    NotEvictable.OTHER_SCHEDULER: "set schedulerName in the pod template",
}
"""By reason, what the user can do about it."""


def with_fix(reason: str) -> str:
    """The reason, followed by what the user can do about it, if there is anything."""
    return f"{reason}: {FIXES[reason]}" if reason in FIXES else str(reason)
