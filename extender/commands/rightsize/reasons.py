"""Why a request is left as it is, and the notes on one that changes.

The values are the wording that users see, in the JSON too: a short phrase, and then the fix if there is one.
"""

from enum import StrEnum


class Exemption(StrEnum):
    """Why a workload, or one request of one container, is left as it is."""

    # The user's choice.
    EXCLUDED = "excluded by --exclude"
    OPTED_OUT = 'annotated plimsoll/rightsize: "false"'
    KUBE_SYSTEM = "in kube-system: use -n kube-system"

    # Its requests do not follow from its use.
    BATCH = "runs to completion, as a Job does"
    NO_CONTROLLER = "no controller"
    PINNED_CORES = "pinned cores"
    BEST_EFFORT = "BestEffort QoS: set requests first"
    POD_LEVEL_RESOURCES = "pod-level resources"
    READS_ITS_REQUESTS = "reads its requests through resourceFieldRef"

    # An autoscaler depends on its requests.
    SET_BY_VPA = "a VPA sets its requests"
    SEVERAL_HPAS = "several HPAs: keep one"
    HPA_HAS_OWNER = "its HPA has an owner, such as KEDA"
    HPA_TARGETS_MEMORY = "its HPA targets memory"
    HPA_LACKS_CPU_REQUEST = "its HPA lacks a CPU request: set one on every container"

    # A change would not take effect.
    PAUSED = "rollout paused: resume it"
    ON_DELETE = "updateStrategy is OnDelete"
    PARTITIONED = "partitioned rolling update: finish it"
    MANAGED_ADD_ON = "an add-on that the provider reconciles"
    REWRITTEN_AT_ADMISSION = "requests rewritten at admission: change the webhook's policy"

    # Its use is no evidence of what it needs.
    SHORT_HISTORY = "under 3 days of data"
    NOT_READY = "pods mostly not Ready"
    RESTARTING = "containers keep restarting"
    UNEVEN_PODS = "one pod uses far more than the others"
    THROTTLED = "CPU throttled: raise its limit"
    OOM_KILLED = "OOMKilled"
    MEMORY_GROWING = "memory still growing"
    DECLARED_HEAP = "declared heap: lower that first"

    # Its limit would have to change too.
    GUARANTEED = "Guaranteed QoS: use --with-limits"
    GUARANTEED_CPU = "Guaranteed QoS: a lower CPU limit could throttle it"
    MEMORY_EQUALS_LIMIT = "memory request equals its limit: use --with-limits"
    HEAP_FOLLOWS_LIMIT = "MaxRAMPercentage sizes its heap from its limit"

    # The new pod would not run.
    QOS_CLASS = "its QoS class would change"
    LIMIT_RANGE = "a LimitRange would refuse the pod"
    QUOTA = "a ResourceQuota would refuse the pod"
    NODE_SIZE = "the pod would fit no node"


class Note(StrEnum):
    """Why a container's new request is not simply its use plus the headroom, or what to watch."""

    START_UP = "CPU kept for start-up"
    NO_START_SEEN = "no start seen: CPU kept at 100m"
    HPA_SCALES_HERE = "CPU kept at the use at which its HPA scales"
    LAST_DAY = "sized for the last day, which was busier"
    DECLARED_HEAP = "memory kept for its declared heap"
    MEMORY_GROWING = "memory still growing"
    OOM_KILLED = "OOMKilled"
    THROTTLED = "CPU throttled: raise its limit"
    AT_ITS_LIMIT = "capped at its limit"
